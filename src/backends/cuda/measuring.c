// The ops that measure a row or a whole item first: the norms, and the cures for strong guidance.
#include "backends/cuda/card.h"

enum { LEAST_CHUNK_ROWS = 128, MOST_CHUNKS = 256, MOST_ITEMS = 65535 };

// The chunks depend on one item's shape alone, and so its sums do not depend on the batch.
static norm_args chunked(const tensor_view *x) {
    norm_args a = {numbers_of(x), .rows = rows_per_item(x), .channels = extent(x, -1)};
    a.chunk_rows = max64(LEAST_CHUNK_ROWS, ceil_div(a.rows, MOST_CHUNKS));
    a.chunks = ceil_div(a.rows, a.chunk_rows);
    return a;
}

static const tensor_view *measured(const op_call *call) {
    return &call->in[present(&call->in[NORM_LIKE]) ? NORM_LIKE : NORM_X];
}

static size_t factor_bytes(const tensor_view *x) {
    return round_up(extent(x, 0) * 2 * extent(x, -1) * (int64_t)sizeof(float), CARD_ALIGNMENT);
}

static size_t sums_workspace(const target *t, const step *s) {
    return factor_bytes(s->call.in) * (1 + chunked(measured(&s->call)).chunks);
}

static bool fits_grid(const op_call *call) {
    return extent(call->in, 0) <= MOST_ITEMS && extent(call->in, -1) <= MOST_ITEMS;
}

static norm_args launch_sums(card *c, const tensor_view *x, void *workspace) {
    norm_args a = chunked(x);
    const int width = a.channels % VECTOR ? 1 : VECTOR;
    a.factors = workspace;
    a.sums = (float *)((char *)workspace + factor_bytes(x));
    launch_kernel(c, width == 1 ? KERNEL_channel_sums_1 : KERNEL_channel_sums_8,
                  (grid){a.chunks, ceil_div(a.channels, SUM_COLUMNS * width), extent(x, 0)}, &a);
    return a;
}

static void run_group_norm(const device *d, const step *s, void *workspace) {
    const op_call *call = &s->call;
    norm_args a = launch_sums((card *)d, measured(call), workspace);
    a.scale = numbers_of(&call->in[NORM_SCALE]);
    a.shift = numbers_of(&call->in[NORM_SHIFT]);
    a.groups = call->attrs.norm.groups;
    a.epsilon = call->attrs.norm.epsilon;
    const int64_t items = extent(call->in, 0), size = element_count(call->in) / items;
    launch_kernel((card *)d, KERNEL_group_factors, (grid){a.groups, items, 1}, &a);
    const strided factors = {{a.factors, NUMBER_FP32}, {2 * a.channels, 0, 1}};
    const strided tensors[] = {{numbers_of(call->in), {size, a.channels, 1}},
                               factors,
                               shifted(factors, a.channels),
                               {numbers_of(&call->out), {size, a.channels, 1}}};
    launch_map((card *)d, &SHAPE(items, size / a.channels, a.channels), tensors, JOIN_PRODUCT, call->attrs.norm.act);
}

static void run_average(const device *d, const step *s, void *workspace) {
    norm_args a = launch_sums((card *)d, s->call.in, workspace);
    a.y = numbers_of(&s->call.out);
    launch_kernel((card *)d, KERNEL_average, (grid){grid_for(a.channels).x, extent(s->call.in, 0), 1}, &a);
}

static void run_layer_norm(const device *d, const step *s, void *workspace) {
    const tensor_view *in = s->call.in;
    const norm_args a = {numbers_of(in),
                         numbers_of(in + NORM_SCALE),
                         numbers_of(in + NORM_SHIFT),
                         numbers_of(&s->call.out),
                         .rows = row_count(in),
                         .channels = extent(in, -1),
                         .epsilon = s->call.attrs.norm.epsilon};
    launch_kernel((card *)d, a.channels % VECTOR ? KERNEL_layer_norm_1 : KERNEL_layer_norm_8,
                  grid_for((int64_t)a.rows * WARP), &a);
}

static void run_guidance(const device *d, const step *s, void *workspace) {
    const tensor_view *in = s->call.in;
    const bool rescales = s->call.op == OP_RESCALE_GUIDANCE;
    const guidance_args a = {numbers_of(in), numbers_of(in + 1), numbers_of(in + 1 + rescales),
                             numbers_of(&s->call.out), element_count(in) / extent(in, 0)};
    launch_kernel((card *)d, rescales ? KERNEL_rescale_guidance : KERNEL_threshold, (grid){extent(in, 0), 1, 1}, &a);
}

const kernel MEASURING_KERNELS[] = {
    {OP_GROUP_NORM, "group_norm", fits_grid, sums_workspace, .run = run_group_norm},
    {OP_AVERAGE, "average", fits_grid, sums_workspace, .run = run_average},
    {OP_LAYER_NORM, "layer_norm", .run = run_layer_norm},
    {OP_THRESHOLD, "threshold", .run = run_guidance},
    {OP_RESCALE_GUIDANCE, "rescale", .run = run_guidance},
    {0},
};
