// Changes to a weight that are stored in factors, as a LoRA's are, and merging them into it.
#pragma once

#include "backends/cpu/cpu.h"

// The matrix up . down, or up . core . down. Without `down`, `up` is the matrix itself.
typedef struct {
    tensor_view up;   // [rows, rank]
    tensor_view down; // [rank, inputs, taps...]; with a core, [inner rank, inputs]
    tensor_view core; // [rank, inner rank, taps...]
} factors;

typedef enum {
    PATCH_PRODUCT,   // terms[0], which is in factors
    PATCH_HADAMARD,  // terms[0] times terms[1], element by element; both are in factors
    PATCH_KRONECKER, // terms[1] times each element of terms[0], which stands for 1 if it is absent
} patch_kind;

// With D = scale * the change, the weight W gains strength * D. With a magnitude, it gains
// strength * (magnitude * (W + D) / |W + D| - W), where the norm is that of one output's weights, or one input's.
typedef struct weight_patch {
    patch_kind kind;
    factors terms[2];
    tensor_view magnitude;
    bool by_input;
    float scale, strength;
    const char *origin; // for messages
    const struct weight_patch *next;
} weight_patch;

// Whether the factors fit each other and a weight of this shape. Only a patch that does may be merged.
bool patch_fits(const weight_patch *p, const shape *weight);

typedef struct {
    const instruction_set *isa;
    pool *threads;
} merger;

// Writes `from`, which has the type of `to` and may be the same memory, plus a list of patches. Each of those acts on
// `from` alone. They are summed in fp32 and rounded once. Their views are of mapped files, and are evicted.
bool patches_merge(const weight_patch *list, const tensor_view *to, const void *from, const char *name, merger m,
                   gesso_error *err);
