// Winograd's inner product, which trades one multiplication for two additions:
//
//     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
//
// The last two terms belong to a row and to a column alone, so they are summed once, as each is packed. Where adders
// would stand idle, five pairs and six plain products in every 16 keep all units busy, for 11 multiplications.
//
// The sums a + b round the smaller term away, so each row is first brought to the weights' size by a power of two.
// Every other pair is taken as (a0 - b1) (b0 - a1) + a0 a1 + b0 b1, so that a row's mean cancels as it goes.
#pragma once

#include "backends/cpu/simd/vector.h"

#ifndef HAS_SPARE_ADDERS
#define HAS_SPARE_ADDERS 0
#endif

// Of a block of 16, element p pairs with p + PARTNER.
enum { PAIRS = 5, PARTNER = PANEL / 2 };
_Static_assert(!HAS_SPARE_ADDERS || (int)LANES == PANEL, "pair_rows takes a block as one vector");

// What follows a tile's packed rows. A strip of packed columns is followed by one more row, of their excess.
typedef struct {
    float excess[PANEL], unscale[PANEL];
} row_notes;

enum {
    ROW_NOTE_FLOATS = HAS_SPARE_ADDERS * sizeof(row_notes) / sizeof(float),
    COLUMN_NOTE_FLOATS = HAS_SPARE_ADDERS * TILE_COLUMNS,
};

INLINE vec add_pair(int pair, vec a0, vec a1, vec b0, vec b1, vec sum) {
    return pair % 2 ? vfma(a0 - b1, b0 - a1, sum) : vfma(a0 + b1, a1 + b0, sum);
}

// The elements of a block that are left over, in order.
INLINE int unpaired(int index) {
    return PAIRS + index + (index < PARTNER - PAIRS ? 0 : PAIRS);
}

// The power of two that takes a sum of squares closest to `wanted`, within a range that cannot overflow.
INLINE float balancing_scale(float squares, float wanted) {
    const int64_t doublings = ((int64_t)float_bits(wanted) - float_bits(squares) + (1 << 23)) >> 24;
    return float_from_bits((uint32_t)(127 + clamp64(doublings, -40, 40)) << 23);
}

// Scales a[blocks][rows][16] to weights of this mean square, and writes its notes.
static inline void pair_rows(int rows, int64_t blocks, float *a, float mean_square) {
    static const float signs[PANEL] = {1, -1, 1, -1, 1};
    const int64_t stride = rows * PANEL, end = blocks * stride;
    row_notes *notes = (row_notes *)(a + end);
    for (int row = 0; row < rows; row++, a += PANEL) {
        vec squares = vsplat(0), products = vsplat(0);
        for (int64_t at = 0; at < end; at += stride) {
            const vec x = vload(a + at);
            squares = vfma(x, x, squares);
            products = vfma(x, vexchange(x, LANES / 2), products);
        }
        const float size = vsum(squares), scale = balancing_scale(size, mean_square * (float)(blocks * PANEL));
        for (int64_t at = 0; at < end; at += stride) vstore(a + at, vload(a + at) * vsplat(scale));
        notes->excess[row] = vsum(products * vload(signs)) * scale * scale;
        notes->unscale[row] = size == 0 ? 0 : 1 / scale;
    }
}

// Writes the notes of b[blocks * 16][TILE_COLUMNS].
static inline void pair_columns(int64_t blocks, float *b) {
    vec products[PAIRS][TILE_COLUMNS / LANES] = {0};
    for (; blocks; blocks--, b += PANEL * TILE_COLUMNS) {
        UNROLL
        for (int at = 0; at < PAIRS * TILE_COLUMNS; at += LANES) {
            vec *sum = &products[at / TILE_COLUMNS][at % TILE_COLUMNS / LANES];
            *sum = vfma(vload(b + at), vload(b + at + PARTNER * TILE_COLUMNS), *sum);
        }
    }
    UNROLL
    for (int v = 0; v < TILE_COLUMNS / LANES; v++)
        vstore(b + v * LANES, products[0][v] - products[1][v] + products[2][v] - products[3][v] + products[4][v]);
}
