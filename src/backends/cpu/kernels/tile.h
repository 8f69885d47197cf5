// The register tile under every matrix product.
#pragma once

#include "backends/cpu/simd/vector.h"

enum {
    TILE_VECS = TILE_COLUMNS / LANES,
    TILE_PANELS = TILE_COLUMNS / PANEL,
    TILE_BLOCK = PANEL * TILE_COLUMNS, // floats of b for each block of 16 along the depth
    TILE_PREFETCH = 512,               // floats ahead in a
};

// c[rows][TILE_COLUMNS] (+)= a[blocks][rows][16] * b[blocks * 16][TILE_COLUMNS]
INLINE void multiply_rows(const int rows, int64_t blocks, const float *a, const float *b, float *c, bool accumulate) {
    vec sums[TILE_ROWS * TILE_VECS];
    UNROLL
    for (int i = 0; i < rows * TILE_VECS; i++) sums[i] = vsplat(0);
    for (int i = 0; i < rows * TILE_COLUMNS; i += PANEL) prefetch_near(c + i);
    for (; blocks; blocks--, a += rows * PANEL, b += TILE_BLOCK) {
        UNROLL
        for (int k = 0; k < PANEL; k++) {
            if (k < rows) prefetch_near(a + TILE_PREFETCH + k * PANEL);
            UNROLL
            for (int row = 0; row < rows; row++) {
                const vec x = vsplat(a[row * PANEL + k]);
                UNROLL
                for (int v = 0; v < TILE_VECS; v++) {
                    vec *sum = &sums[row * TILE_VECS + v];
                    *sum = vfma(x, vload(b + k * TILE_COLUMNS + v * LANES), *sum);
                }
            }
        }
    }
    if (accumulate) {
        UNROLL
        for (int i = 0; i < rows * TILE_VECS; i++) sums[i] += vload(c + i * LANES);
    }
    UNROLL
    for (int i = 0; i < rows * TILE_VECS; i++) vstore(c + i * LANES, sums[i]);
}

static __attribute__((noinline, unused)) void multiply_tile(int rows, int64_t blocks, const float *a, const float *b,
                                                            float *c, bool accumulate) {
    UNROLL
    for (int fixed = TILE_ROWS; fixed > 0; fixed--) {
        if (rows == fixed) multiply_rows(fixed, blocks, a, b, c, accumulate);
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

// The depth is summed in chunks that keep b in the level 1 cache. They set the order of summation, so they depend on
// the layer alone.
INLINE int64_t chunk_blocks(int64_t blocks, int64_t limit) {
    return ceil_div(blocks, ceil_div(blocks, limit));
}

// Memory that will soon be needed, fetched a few lines at a time between tiles.
typedef struct {
    const char *next, *end;
    int64_t bytes_per_turn;
} lookahead;

INLINE lookahead look_ahead(const void *start, int64_t size, int64_t turns) {
    return (lookahead){start, (const char *)start + size, ceil_div(size, turns)};
}

INLINE void fetch_some(lookahead *ahead) {
    for (int64_t done = 0; done < ahead->bytes_per_turn && ahead->next < ahead->end; done += CACHE_LINE) {
        prefetch_far(ahead->next);
        ahead->next += CACHE_LINE;
    }
}
