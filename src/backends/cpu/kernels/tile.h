// The register tile under every matrix product.
#pragma once

#include "backends/cpu/kernels/pairing.h"

enum {
    TILE_VECS = TILE_COLUMNS / LANES,
    TILE_PANELS = TILE_COLUMNS / PANEL,
    TILE_BLOCK = PANEL * TILE_COLUMNS, // floats of b for each block of 16 along the depth
    TILE_PREFETCH = 512,               // floats ahead in a
};

INLINE void add_products(const int rows, const int k, const float *a, const float *b, vec *sums) {
    UNROLL
    for (int i = 0; i < rows * TILE_VECS; i++) {
        const int row = i / TILE_VECS, at = k * TILE_COLUMNS + i % TILE_VECS * LANES;
        sums[i] = vfma(vsplat(a[row * PANEL + k]), vload(b + at), sums[i]);
    }
}

INLINE void add_block(const int rows, const float *a, const float *b, vec *sums) {
    UNROLL
    for (int k = 0; k < PANEL; k++) {
        if (k < rows) prefetch_near(a + TILE_PREFETCH + k * PANEL);
        add_products(rows, k, a, b, sums);
    }
}

// A plain product goes with each paired one, so that neither kind of unit waits for the other.
INLINE void add_paired_block(const int rows, const float *a, const float *b, vec *sums) {
    UNROLL
    for (int pair = 0; pair < PAIRS; pair++) {
        UNROLL
        for (int i = 0; i < rows * TILE_VECS; i++) {
            const float *row = a + i / TILE_VECS * PANEL, *column = b + i % TILE_VECS * LANES;
            if (i % (TILE_VECS * PAIRS) == pair * TILE_VECS) prefetch_near(row + TILE_PREFETCH);
            sums[i] = vfma(vsplat(row[unpaired(pair)]), vload(column + unpaired(pair) * TILE_COLUMNS), sums[i]);
            sums[i] =
                add_pair(pair, vsplat(row[pair]), vsplat(row[pair + PARTNER]), vload(column + pair * TILE_COLUMNS),
                         vload(column + (pair + PARTNER) * TILE_COLUMNS), sums[i]);
        }
    }
    add_products(rows, PANEL - 1, a, b, sums);
}

INLINE void undo_pairing(const int rows, const row_notes *notes, const float *column_excess, vec *sums) {
    UNROLL
    for (int i = 0; i < rows * TILE_VECS; i++) {
        const vec excess = vsplat(notes->excess[i / TILE_VECS]) + vload(column_excess + i % TILE_VECS * LANES);
        sums[i] = (sums[i] - excess) * vsplat(notes->unscale[i / TILE_VECS]);
    }
}

// c[rows][TILE_COLUMNS] (+)= a[blocks][rows][16] * b[blocks * 16][TILE_COLUMNS]
INLINE void multiply_rows(const int rows, const bool paired, int64_t blocks, const float *a, const float *b, float *c,
                          bool accumulate) {
    vec sums[TILE_ROWS * TILE_VECS];
    UNROLL
    for (int i = 0; i < rows * TILE_VECS; i++) sums[i] = vsplat(0);
    for (int i = 0; i < rows * TILE_COLUMNS; i += PANEL) prefetch_near(c + i);
    for (; blocks; blocks--, a += rows * PANEL, b += TILE_BLOCK) {
        if (paired)
            add_paired_block(rows, a, b, sums);
        else
            add_block(rows, a, b, sums);
    }
    if (paired) undo_pairing(rows, (const row_notes *)a, b, sums);
    if (accumulate) {
        UNROLL
        for (int i = 0; i < rows * TILE_VECS; i++) sums[i] += vload(c + i * LANES);
    }
    UNROLL
    for (int i = 0; i < rows * TILE_VECS; i++) vstore(c + i * LANES, sums[i]);
}

// With `paired`, a and b have been through pair_rows and pair_columns.
static __attribute__((noinline, unused)) void multiply_tile(int rows, bool paired, int64_t blocks, const float *a,
                                                            const float *b, float *c, bool accumulate) {
    UNROLL
    for (int fixed = TILE_ROWS; fixed > 0; fixed--) {
        if (rows == fixed && HAS_SPARE_ADDERS && paired)
            multiply_rows(fixed, true, blocks, a, b, c, accumulate);
        else if (rows == fixed)
            multiply_rows(fixed, false, blocks, a, b, c, accumulate);
    }
}

// Rows are dealt evenly into tiles, since a very short one could not keep the multipliers busy.
typedef struct {
    int count, rows, taller; // the first `taller` tiles have one row more
} row_tiles;

INLINE row_tiles deal_rows(int64_t rows) {
    const int count = (int)ceil_div(rows, TILE_ROWS);
    return (row_tiles){count, (int)rows / count, (int)rows % count};
}

INLINE int tile_start(row_tiles tiles, int index) {
    return index * tiles.rows + (index < tiles.taller ? index : tiles.taller);
}

INLINE int tile_height(row_tiles tiles, int index) {
    return tiles.rows + (index < tiles.taller);
}

// Where a tile's packed rows start.
INLINE int64_t tile_offset(row_tiles tiles, int index, int64_t blocks) {
    return tile_start(tiles, index) * blocks * PANEL + index * ROW_NOTE_FLOATS;
}

INLINE int64_t packed_row_floats(int64_t rows, int64_t blocks) {
    return rows * blocks * PANEL + ceil_div(rows, TILE_ROWS) * ROW_NOTE_FLOATS;
}

INLINE int64_t packed_column_floats(int64_t blocks) {
    return blocks * TILE_BLOCK + COLUMN_NOTE_FLOATS;
}

// The depth is summed in chunks that keep b close at hand. They set the order of summation, so they depend on the
// layer alone.
INLINE int64_t chunk_blocks(int64_t blocks, int64_t limit) {
    return ceil_div(blocks, ceil_div(blocks, limit));
}
