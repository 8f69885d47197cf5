// Permutations of axes.
#pragma once

#include "base/tensor.h"

// Axis i of a transpose's result is axis of[i] of its operand.
typedef struct {
    int rank, of[MAX_RANK];
} axis_order;

// From and to a transpose's attribute, which has a digit for each axis.
axis_order unpack_order(int32_t digits);
int32_t pack_order(axis_order order);
axis_order invert_order(axis_order order);
// As torch.movedim does.
axis_order moving_axis(int rank, int axis, int place);
