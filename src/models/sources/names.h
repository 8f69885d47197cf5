// Weights' names, and asking a checkpoint about them.
#pragma once

#include "formats/checkpoint.h"

typedef struct {
    char chars[256];
} weight_name;

weight_name name_weight(const char *format, ...) PRINTF_LIKE(1);
// NULL if there is none of that name.
const tensor_view *find_weight(const checkpoint *c, const char *format, ...) PRINTF_LIKE(2);
// The first whose name holds `piece` and ends with `ending`, or NULL.
const named_tensor *find_weight_like(const checkpoint *c, const char *piece, const char *ending);
// How many of PREFIX0SUFFIX, PREFIX1SUFFIX and so on there are, up to `limit`.
int count_numbered(const checkpoint *c, const char *prefix, const char *suffix, int limit);
// The size of one axis, or 0 for an absent weight.
int weight_size(const tensor_view *weight, int axis);
