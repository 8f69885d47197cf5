// Winograd's minimal filtering F(m, 3) along one axis, derived at compile time from its points.
//
// The points are 0, infinity, and m / 2 pairs +p and -p, in that order. Every scale factor sits in the output
// transform, where it is free.
//
// An input that was upsampled by repeating pixels is a polynomial with a root at -1. So when 1 is the last pair's
// point, the last position is always zero, and is left out.
#pragma once

#include "backends/cpu/simd/vector.h"

enum { MAX_PAIRS = 3, MAX_SPAN = 2 * MAX_PAIRS + 2, NO_PAIR = -1 };

typedef struct {
    int pairs;
    double point[MAX_PAIRS];
    bool upsampled;
} scheme;

// Outputs, inputs and products for one tile.
INLINE int tile_side(const scheme *s) {
    return 2 * s->pairs;
}

INLINE int tile_span(const scheme *s) {
    return tile_side(s) + 2;
}

INLINE int tile_positions(const scheme *s) {
    return tile_span(s) - s->upsampled;
}

// Weighs d[0], d[2], d[4]... by the coefficients of the product of (x^2 - p^2) over every pair but one.
INLINE vec weigh_by_roots(const scheme *s, int omitted, const vec *d) {
    double coefficients[MAX_PAIRS + 1] = {1};
    UNROLL
    for (int j = 0; j < s->pairs; j++) {
        UNROLL
        for (int k = MAX_PAIRS; k > 0; k--) {
            if (j != omitted) coefficients[k] -= s->point[j] * s->point[j] * coefficients[k - 1];
        }
    }
    const int degree = s->pairs - (omitted != NO_PAIR);
    vec sum = d[2 * degree];
    UNROLL
    for (int k = 1; k <= degree; k++) sum = vmadd(coefficients[k], d[2 * (degree - k)], sum);
    return sum;
}

// The same product's value at x.
INLINE double value_of_roots(const scheme *s, int omitted, double x) {
    double product = 1;
    UNROLL
    for (int j = 0; j < s->pairs; j++) product *= j == omitted ? 1 : x * x - s->point[j] * s->point[j];
    return product;
}

INLINE void transform_input(const scheme *s, const float *from, int64_t from_stride, float *to, int64_t to_stride) {
    vec d[MAX_SPAN], v[MAX_SPAN];
    UNROLL
    for (int i = 0; i < tile_span(s); i++) d[i] = vload(from + i * from_stride);
    v[0] = weigh_by_roots(s, NO_PAIR, d);
    v[1] = weigh_by_roots(s, NO_PAIR, d + 1);
    UNROLL
    for (int j = 0; j < s->pairs; j++) {
        const vec even = weigh_by_roots(s, j, d + 2), odd = weigh_by_roots(s, j, d + 1);
        v[2 + 2 * j] = vmadd(s->point[j], odd, even);
        v[3 + 2 * j] = vmadd(-s->point[j], odd, even);
    }
    UNROLL
    for (int i = 0; i < tile_positions(s); i++) vstore(to + i * to_stride, v[i]);
}

// The three taps, as a polynomial, at every point.
INLINE void transform_filter(const scheme *s, const vec taps[3], float *to, int64_t to_stride) {
    vec u[MAX_SPAN] = {taps[0], taps[2]};
    UNROLL
    for (int j = 0; j < s->pairs; j++) {
        const vec even = vmadd(s->point[j] * s->point[j], taps[2], taps[0]);
        u[2 + 2 * j] = vmadd(s->point[j], taps[1], even);
        u[3 + 2 * j] = vmadd(-s->point[j], taps[1], even);
    }
    UNROLL
    for (int i = 0; i < tile_positions(s); i++) vstore(to + i * to_stride, u[i]);
}

INLINE void transform_output(const scheme *s, const float *from, int64_t from_stride, vec *y) {
    y[0] = vload(from) * vsplat((float)(1 / value_of_roots(s, NO_PAIR, 0)));
    UNROLL
    for (int j = 0; j < s->pairs; j++) {
        const bool alone = 3 + 2 * j == tile_positions(s);
        const vec plus = vload(from + (2 + 2 * j) * from_stride);
        const vec minus = alone ? plus : vload(from + (3 + 2 * j) * from_stride);
        const vec even = alone ? plus : plus + minus, odd = alone ? plus : plus - minus;
        double factor = 1 / (2 * s->point[j] * s->point[j] * value_of_roots(s, j, s->point[j]));
        UNROLL
        for (int i = 0; i < tile_side(s); i++, factor *= s->point[j]) {
            const vec term = i % 2 ? odd : even;
            y[i] = i > 0 && j == 0 ? term * vsplat((float)factor) : vmadd(factor, term, y[i]);
        }
    }
    y[tile_side(s) - 1] += vload(from + from_stride);
}
