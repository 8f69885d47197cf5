// Safetensors: a JSON header that names and places the tensors, and then their values.
#pragma once

#include "base/observer.h"
#include "formats/checkpoint.h"

// Checks every tensor's extent against the file before adding it.
bool safetensors_read(checkpoint *c, bytes file, gesso_error *err);

// Writes one tensor at a time, and evicts each once read: a plain view must lie in a mapped file. Floats become
// `floats_as`, F32 or F16, and must fit it; integers keep their type. The notes become the file's metadata.
bool safetensors_write(const char *path, const checkpoint *tensors, dtype floats_as, const observer *o,
                       gesso_error *err);
