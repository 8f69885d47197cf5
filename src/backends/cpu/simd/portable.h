// The compiler's generic vectors, for any processor. It also defines what the other instruction sets must provide.
#pragma once

typedef float vec __attribute__((vector_size(16)));
typedef int32_t lane_mask __attribute__((vector_size(16)));

// The tiles are as large as the registers allow: TILE_ROWS x TILE_COLUMNS sums in a matrix product, where the columns
// are whole panels, and ATTENTION_ROWS (4 or 8) x three vectors in attention.
enum { LANES = 4, TILE_ROWS = 2, TILE_COLUMNS = 16, ATTENTION_ROWS = 4 };

INLINE vec vsplat(float x) {
    return (vec){x, x, x, x};
}

INLINE vec vfma(vec a, vec b, vec c) {
    return a * b + c;
}

INLINE vec vselect(lane_mask mask, vec yes, vec no) {
    return (vec)(((lane_mask)yes & mask) | ((lane_mask)no & ~mask));
}

// vmax and vmin keep a NaN in x.
INLINE vec vmax(vec bound, vec x) {
    return vselect(bound > x, bound, x);
}

INLINE vec vmin(vec bound, vec x) {
    return vselect(bound < x, bound, x);
}

INLINE vec vload_half(const half *from) {
    return (vec){half_to_float(from[0]), half_to_float(from[1]), half_to_float(from[2]), half_to_float(from[3])};
}

INLINE void vstore_half(half *to, vec x) {
    for (int i = 0; i < LANES; i++) to[i] = half_from_float(x[i]);
}
