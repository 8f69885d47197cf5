// NumPy's .npy files.
#pragma once

#include "base/tensor.h"

// Gives a copy for free(), in C order and this machine's byte order.
bool npy_read(const char *path, tensor_view *array, gesso_error *err);
// From the header alone.
bool npy_describe(bytes file, tensor_type *type, gesso_error *err);
bool npy_write(const char *path, const tensor_view *array, gesso_error *err);
