// CLIP's tokenizer as the files that transformers reads.
#pragma once

#include "models/documents.h"

// Adds to a tokenizer's folder whichever of them it lacks.
bool add_clip_tokenizer(document_set *documents, const char *tokenizer, int positions, gesso_error *err);
