// What the convolution and linear kernels share: reading the input, with its prologue, 16 channels at a time.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/tile.h"

enum { PANEL_VECS = PANEL / LANES };

static inline bool tail_is_aligned(const op_call *call) {
    return !present(&call->in[DENSE_TAIL]) || extent(&call->in[DENSE_X], -1) % PANEL == 0;
}

static inline bool dense_is_packed(const op_call *call) {
    return call->in[DENSE_KERNEL].type.layout == LAYOUT_PANELS && tail_is_aligned(call);
}

// One block of channels in one picture.
typedef struct {
    const float *origin;
    int64_t stride, channels; // from pixel to pixel; left in this operand from here on
    bool plain;               // has no prologue
    activation act;
    vec factor[PANEL_VECS], offset[PANEL_VECS];
} channel_block;

typedef struct {
    const float *x, *tail, *affine;
    int64_t x_channels, channels, pixels; // in x alone; with the tail; of one picture
    activation act;
} dense_input;

static inline dense_input dense_input_of(const op_call *call) {
    const tensor_view *x = &call->in[DENSE_X];
    return (dense_input){
        x->data,          call->in[DENSE_TAIL].data, call->in[DENSE_AFFINE].data, extent(x, -1), joined_channels(call),
        rows_per_item(x), call->attrs.dense.act};
}

INLINE channel_block channel_block_at(const dense_input *in, int64_t picture, int64_t channel) {
    const bool in_tail = channel >= in->x_channels;
    const int64_t stride = in_tail ? in->channels - in->x_channels : in->x_channels;
    const int64_t within = in_tail ? channel - in->x_channels : channel;
    channel_block block = {.origin = (in_tail ? in->tail : in->x) + picture * in->pixels * stride + within,
                           .stride = stride,
                           .channels = stride - within,
                           .plain = !in->affine && in->act == ACT_NONE,
                           .act = in->act};
    UNROLL
    for (int v = 0; v < PANEL_VECS; v++) {
        const int64_t at = 2 * picture * in->channels + channel + v * LANES, count = block.channels - v * LANES;
        block.factor[v] = in->affine ? vload_some(in->affine + at, count) : vsplat(1);
        block.offset[v] = in->affine ? vload_some(in->affine + at + in->channels, count) : vsplat(0);
    }
    return block;
}

// Channels past the last come out as zero, since every activation keeps zero.
INLINE void read_pixel(const channel_block *block, const float *from, float *to) {
    UNROLL
    for (int v = 0; v < PANEL_VECS; v++) {
        const vec x = vload_some(from + v * LANES, block->channels - v * LANES);
        vstore(to + v * LANES, block->plain ? x : vactivate(block->act, vfma(x, block->factor[v], block->offset[v])));
    }
}

INLINE void clear_pixel(float *to) {
    UNROLL
    for (int v = 0; v < PANEL_VECS; v++) vstore(to + v * LANES, vsplat(0));
}

typedef struct {
    const char *data;
    bool is_half;
    int64_t panels, blocks, block_bytes; // a panel is `blocks` blocks of 16 inputs by 16 outputs
} dense_weights;

static inline dense_weights dense_weights_of(const op_call *call) {
    const tensor_view *w = &call->in[DENSE_KERNEL];
    return (dense_weights){w->data, w->type.dtype == DTYPE_F16, ceil_div(extent(w, 0), PANEL),
                           ceil_div(extent(w, 1), PANEL) * kernel_taps(&w->type.shape),
                           (int64_t)PANEL_BLOCK * dtype_size(w->type.dtype)};
}

// A tile that is wider than the panels left takes the last one again, and its results are dropped.
INLINE const char *weight_block(const dense_weights *w, int64_t panel, int64_t block) {
    return w->data + (min64(panel, w->panels - 1) * w->blocks + block) * w->block_bytes;
}

// The weights' mean square by a sample, for pair_rows; or 0 for a layer whose products are to be plain. Those are the
// narrow layers, which would not repay the packing, and those in fp32, where accuracy was asked for.
static inline float pairing_size(const dense_weights *w) {
    enum { SAMPLES = 61, LEAST_PANELS = 4 };
    if (!HAS_SPARE_ADDERS || !w->is_half || w->panels < LEAST_PANELS) return 0;
    vec squares = vsplat(0);
    for (int i = 0; i < SAMPLES; i++) {
        const vec x =
            vload_half((const half *)w->data + share_start(w->panels * w->blocks * PANEL, SAMPLES, i) * PANEL);
        squares = vfma(x, x, squares);
    }
    return vsum(squares) / (SAMPLES * LANES);
}

// Weights that will soon be needed, fetched into the level 2 cache a few lines at a time between tiles.
typedef struct {
    const char *next, *end; // in the strip's first panel
    int64_t panel_bytes, bytes_per_turn;
} lookahead;

INLINE lookahead look_ahead(const dense_weights *w, int64_t panel, int64_t first, int64_t blocks, int64_t turns) {
    const char *start = weight_block(w, panel, first);
    const int64_t size = blocks * w->block_bytes;
    return (lookahead){start, start + size, w->blocks * w->block_bytes, ceil_div(size, turns)};
}

INLINE void fetch_some(lookahead *ahead) {
    for (int64_t done = 0; done < ahead->bytes_per_turn && ahead->next < ahead->end; done += CACHE_LINE) {
        UNROLL
        for (int p = 0; p < TILE_PANELS; p++) prefetch_far(ahead->next + p * ahead->panel_bytes);
        ahead->next += CACHE_LINE;
    }
}
