// A single weight file as a pipeline: its components' tensors, and the documents that a diffusers folder would have.
#pragma once

#include "models/sources/source.h"

// Takes a source whose `file` is mapped.
bool single_file_open(model_source *s, const source_options *o, gesso_error *err);
