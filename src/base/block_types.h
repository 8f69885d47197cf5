// GGUF's block types: small integers that share a scale, and sometimes an offset.
#pragma once

#include "base/tensor.h"

// In every type, a group of this many neighbours has one scale, and its integers lie in neighbouring bytes.
enum { BLOCK_GROUP = 16 };

void dequantise(dtype type, const void *blocks, int64_t first_group, int64_t groups, float *out);
