// Brings a weight from a file's number type and order into the stored ones.
#pragma once

#include "base/pool.h"
#include "base/tensor.h"

// Writes every byte of `to`. Fails if a value does not fit its type.
bool pack_weight(const tensor_view *to, const tensor_view *from, const char *name, pool *threads, gesso_error *err);
