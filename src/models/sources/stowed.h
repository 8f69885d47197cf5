// A single file has no place for documents, so gesso stows in its metadata whatever the shapes of the weights do not
// tell. Nothing about structure goes there, since tools that merge models copy metadata along.
#pragma once

#include "formats/checkpoint.h"
#include "models/family.h"

// A tokenizer's vocabulary is large, and goes in only if `with_vocabulary`.
bool stow_documents(const document_set *documents, const family *f, bool with_vocabulary, checkpoint *file,
                    gesso_error *err);
// NULL for a file that gesso did not write.
const family *stowed_family(const checkpoint *file);
// Amends the documents that were made from the file's tensors.
bool unstow_documents(const checkpoint *file, document_set *documents, gesso_error *err);
