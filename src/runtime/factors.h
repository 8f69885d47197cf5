// A patch's factors in fp32, in the orders in which merging reads them.
#pragma once

#include "base/arena.h"
#include "runtime/patch.h"

// How many values one row of the matrix has.
int64_t factors_length(const factors *f);
// Whether they can be multiplied.
bool factors_fit(const factors *f);
bool factors_fetch(const factors *f, gesso_error *err);
void factors_evict(const factors *f);

// The whole matrix, transposed.
float *factors_expand(const factors *f, arena *a, pool *threads, gesso_error *err);

// A sum of products, as one product of their joint rank. Set the count, and each term's factors and scale.
typedef struct {
    struct product_term {
        const factors *factors;
        float scale;
    } * terms;
    int count;
    int64_t rank;
    float *down; // as panel_update has it
} product;

// Lays out `down` for a kernel of this shape.
bool product_prepare(product *p, const shape *kernel, arena *a, pool *threads, gesso_error *err);
// Writes `up` for one panel, as panel_update has it.
void product_up(const product *p, int64_t panel, float *up);
