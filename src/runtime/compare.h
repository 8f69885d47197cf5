// Checks a layer against its scalar reference, on a sample of its rows. For layers in host memory.
#pragma once

#include "base/pool.h"
#include "ir/op.h"

typedef struct {
    op_call call; // with the reference's result in place of the kernel's
    int64_t units, samples;
} comparison;

// Before the kernel runs, since it may overwrite an operand.
bool comparison_begin(comparison *c, const op_call *call, pool *threads, gesso_error *err);
// The relative L2 error.
double comparison_end(comparison *c, const op_call *call);
