// 3x3 convolution by Winograd's method. Each tile of the picture becomes a grid of positions, and the convolution
// becomes one matrix product for each position:
//
//     products[position][tile][output] = inputs[position][tile][channel] * filters[position][channel][output]
//
// Filters stay as nine taps, and are transformed just before use. Tiles go through in blocks that fit the cache.
#pragma once

#include "backends/cpu/kernels/dense.h"
#include "backends/cpu/kernels/winograd_transforms.h"

typedef struct winograd winograd;

// Consecutive tiles, counted through the whole batch.
typedef struct {
    int64_t first, count;
    row_tiles groups;
    float *inputs; // [chunk][position][group][channel block][tile][16]
} tile_block;

// The stages that are compiled for each scheme.
typedef struct {
    const scheme *scheme;
    // One group of a block's tiles, for a range of channel blocks.
    void (*inputs)(const winograd *w, const tile_block *block, int group, int64_t first, int64_t end);
    // One row of positions, for one strip of outputs and one chunk of channel blocks.
    void (*filters)(const winograd *w, int row, int64_t strip, int64_t first, int64_t blocks, float *filters);
    void (*outputs)(const winograd *w, const tile_block *block, int64_t strip, const float *products);
} winograd_stages;

enum { WINOGRAD_SCHEMES = 4 };
extern const winograd_stages PER_ISA(winograd_schemes)[WINOGRAD_SCHEMES];

struct winograd {
    const op_call *call;
    const winograd_stages *stages;
    dense_input input;
    dense_weights weights;
    int64_t height, width, outputs; // of the result
    int64_t tiles_across, tiles_per_picture;
    int64_t channel_blocks, chunk;
    // Floats from one position to the next: an odd number of cache lines, which spreads them over the cache's sets.
    int64_t input_stride, filter_stride, product_stride;
};
