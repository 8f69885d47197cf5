// Chooses the scheme and the blocking, and shares the work among threads.
#include "backends/cpu/kernels/winograd.h"

enum {
    MAX_CHUNK_BLOCKS = 320 / TILE_COLUMNS, // one position's filters then take 20 KiB of the level 1 cache
    FILTER_COST = 4,                       // transforming the filters takes as long as multiplying this many tiles
    FEWEST_TILES = 8 * FILTER_COST,        // in a block, whatever the caches
    CORES_PER_L3 = 8,
};

typedef struct {
    winograd w;
    int64_t tiles, blocks, strips;
    // With blocks enough, each thread takes one through every stage. Otherwise all share the inputs of a wave of
    // blocks.
    bool alone;
    int64_t wave_blocks, wave_start, channel_pieces, groups;
    int64_t input_floats, scratch_floats;
    float *scratch, *inputs;
} winograd_job;

static int64_t tiles_in_picture(const op_call *call, const scheme *s) {
    return ceil_div(extent(&call->out, 1), tile_side(s)) * ceil_div(extent(&call->out, 2), tile_side(s));
}

// The scheme sets the rounding, so it depends on one picture's shape and on nothing else.
static const winograd_stages *choose_scheme(const op_call *call) {
    const dense_attrs *a = &call->attrs.dense;
    const bool repeats_pixels = a->upsample && !a->crop_height && !a->crop_width;
    const winograd_stages *all = PER_ISA(winograd_schemes), *best = all;
    int64_t least = INT64_MAX;
    for (const winograd_stages *stages = all; stages < all + WINOGRAD_SCHEMES; stages++) {
        const scheme *s = stages->scheme;
        const int64_t cost = (tiles_in_picture(call, s) + FILTER_COST) * tile_positions(s) * tile_positions(s);
        if (cost >= least || (s->upsampled && !repeats_pixels)) continue;
        least = cost;
        best = stages;
    }
    return best;
}

static int64_t odd_lines(int64_t floats) {
    return (floats / PANEL | 1) * PANEL;
}

// A block's products for one strip belong in the level 2 cache, and its transformed inputs in the level 3.
static void cut_into_blocks(winograd_job *j, int64_t positions, int threads, int64_t l2_bytes, int64_t l3_bytes) {
    const int64_t product_bytes = positions * TILE_COLUMNS * 4,
                  input_bytes = positions * j->w.channel_blocks * PANEL * 4;
    const int64_t tiles = max64(FEWEST_TILES, min64(l2_bytes * 5 / 8 / product_bytes, l3_bytes / 2 / input_bytes));
    j->blocks = ceil_div(j->tiles, tiles);
    j->alone = j->blocks >= 4 * threads && tiles * input_bytes * min64(threads, CORES_PER_L3) <= l3_bytes;
    const int64_t for_every_thread = min64(ceil_div(threads, j->strips), ceil_div(j->tiles, FILTER_COST));
    j->blocks = j->alone ? min64(round_up(j->blocks, threads), j->tiles) : max64(j->blocks, for_every_thread);
    j->wave_blocks = j->alone ? threads : min64(ceil_div(4 * threads, j->strips), j->blocks);
}

static winograd_job plan_winograd(const target *t, const step *s) {
    const op_call *call = &s->call;
    winograd_job j = {.w = {.call = call,
                            .stages = choose_scheme(call),
                            .input = dense_input_of(call),
                            .weights = dense_weights_of(call),
                            .height = extent(&call->out, 1),
                            .width = extent(&call->out, 2),
                            .outputs = extent(&call->out, 3)}};
    winograd *w = &j.w;
    const int64_t across = tile_positions(w->stages->scheme), positions = across * across;
    w->tiles_across = ceil_div(w->width, tile_side(w->stages->scheme));
    w->tiles_per_picture = tiles_in_picture(call, w->stages->scheme);
    w->channel_blocks = w->weights.blocks / 9;
    w->chunk = chunk_blocks(w->channel_blocks, MAX_CHUNK_BLOCKS);
    j.tiles = w->tiles_per_picture * extent(&call->out, 0);
    j.strips = ceil_div(w->outputs, TILE_COLUMNS);
    cut_into_blocks(&j, positions, t->threads, cache_budget(t->l2_bytes, s), cache_budget(t->l3_bytes, s));

    const int64_t block_tiles = ceil_div(j.tiles, j.blocks);
    j.groups = ceil_div(block_tiles, TILE_ROWS);
    j.channel_pieces = clamp64(ceil_div(8 * t->threads, j.wave_blocks * j.groups), 1, w->channel_blocks);
    w->input_stride = odd_lines(block_tiles * w->chunk * PANEL);
    w->filter_stride = odd_lines(w->chunk * TILE_BLOCK);
    w->product_stride = odd_lines(block_tiles * TILE_COLUMNS);
    j.input_floats = ceil_div(w->channel_blocks, w->chunk) * positions * w->input_stride;
    j.scratch_floats = across * w->filter_stride + positions * w->product_stride;
    return j;
}

static tile_block block_at(const winograd_job *j, int64_t index, int64_t slot) {
    const int64_t first = share_start(j->tiles, j->blocks, index);
    const int64_t count = share_start(j->tiles, j->blocks, index + 1) - first;
    return (tile_block){first, count, deal_rows(count), j->inputs + slot * j->input_floats};
}

// Takes a block's transformed inputs to the results, for one strip of outputs.
static void multiply_block(const winograd_job *j, const tile_block *block, int64_t strip, int thread) {
    const winograd *w = &j->w;
    const int across = tile_positions(w->stages->scheme);
    float *filters = j->scratch + thread * j->scratch_floats, *products = filters + across * w->filter_stride;
    const float *inputs = block->inputs;

    for (int64_t first = 0; first < w->channel_blocks; first += w->chunk) {
        const int64_t blocks = min64(w->chunk, w->channel_blocks - first);
        const bool last = first + blocks == w->channel_blocks;
        lookahead ahead = look_ahead(&w->weights, (strip + last) * TILE_PANELS, last ? 0 : (first + blocks) * 9,
                                     w->chunk * 9, (int64_t)across * across * block->groups.count);
        float *sums = products;
        for (int row = 0; row < across; row++) {
            w->stages->filters(w, row, strip, first, blocks, filters);
            for (int column = 0; column < across; column++, inputs += w->input_stride, sums += w->product_stride) {
                for (int group = 0; group < block->groups.count; group++) {
                    const int64_t start = tile_start(block->groups, group);
                    fetch_some(&ahead);
                    multiply_tile(tile_height(block->groups, group), false, blocks, inputs + start * blocks * PANEL,
                                  filters + column * w->filter_stride, sums + start * TILE_COLUMNS, first > 0);
                }
            }
        }
    }
    w->stages->outputs(w, block, strip, products);
}

static void whole_block(void *job, int64_t piece, int thread) {
    const winograd_job *j = job;
    const tile_block block = block_at(j, piece, thread);
    for (int group = 0; group < block.groups.count; group++)
        j->w.stages->inputs(&j->w, &block, group, 0, j->w.channel_blocks);
    for (int64_t strip = 0; strip < j->strips; strip++) multiply_block(j, &block, strip, thread);
}

static void shared_inputs(void *job, int64_t piece, int thread) {
    const winograd_job *j = job;
    const int64_t part = piece % j->channel_pieces, group = piece / j->channel_pieces % j->groups;
    const int64_t slot = piece / j->channel_pieces / j->groups, blocks = j->w.channel_blocks;
    const tile_block block = block_at(j, j->wave_start + slot, slot);
    if (group < block.groups.count)
        j->w.stages->inputs(&j->w, &block, (int)group, share_start(blocks, j->channel_pieces, part),
                            share_start(blocks, j->channel_pieces, part + 1));
}

static void shared_outputs(void *job, int64_t piece, int thread) {
    const winograd_job *j = job;
    const int64_t slot = piece / j->strips;
    const tile_block block = block_at(j, j->wave_start + slot, slot);
    multiply_block(j, &block, piece % j->strips, thread);
}

static bool accepts(const op_call *call) {
    const tensor_view *filters = &call->in[DENSE_KERNEL];
    const dense_attrs *a = &call->attrs.dense;
    return dense_is_packed(call) && extent(filters, 2) == 3 && extent(filters, 3) == 3 && a->stride == 1 &&
           a->pad_before == 1 && a->pad_after == 1;
}

static size_t workspace(const target *t, const step *s) {
    const winograd_job j = plan_winograd(t, s);
    return (j.scratch_floats * t->threads + j.input_floats * j.wave_blocks) * sizeof(float);
}

static double flops(const op_call *call) {
    const scheme *s = choose_scheme(call)->scheme;
    const int64_t products = extent(&call->out, 0) * tiles_in_picture(call, s) * tile_positions(s) * tile_positions(s);
    return 2 * (double)products * (double)(joined_channels(call) * extent(&call->out, 3));
}

static void run(const device *d, const step *s, void *scratch) {
    winograd_job j = plan_winograd(&d->target, s);
    j.scratch = scratch;
    j.inputs = j.scratch + d->target.threads * j.scratch_floats;
    if (j.alone) {
        pool_run(d->threads, j.blocks, whole_block, &j);
        return;
    }
    for (; j.wave_start < j.blocks; j.wave_start += j.wave_blocks) {
        const int64_t blocks = min64(j.wave_blocks, j.blocks - j.wave_start);
        pool_run(d->threads, blocks * j.groups * j.channel_pieces, shared_inputs, &j);
        pool_run(d->threads, blocks * j.strips, shared_outputs, &j);
    }
}

KERNEL(winograd) = {OP_CONV, "winograd", accepts, workspace, flops, run, .has_variants = true};
