// Chooses the scheme and the blocking, and shares the work among threads.
#include "backends/cpu/kernels/winograd.h"

#include <math.h>
#include <stdlib.h>
static int64_t knob(const char *name, int64_t fallback) {
    const char *v = getenv(name);
    return v ? atoll(v) : fallback;
}

enum {
    MAX_CHUNK_BLOCKS = 20,
    FILTER_COST = 4, // transforming the filters takes as long as multiplying this many tiles
};

typedef struct {
    winograd w;
    int64_t tiles, blocks, strips;
    int64_t strips_at_once;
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
        if (s->pairs > knob("PAIRS", 3)) continue;
        const int64_t cost = (tiles_in_picture(call, s) + FILTER_COST) * tile_positions(s) * tile_positions(s);
        if (cost < least && (repeats_pixels || !s->upsampled)) least = cost, best = stages;
    }
    return best;
}

static int64_t odd_lines(int64_t floats) {
    return (floats / PANEL | 1) * PANEL;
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
    w->chunk = chunk_blocks(w->channel_blocks, knob("KC", MAX_CHUNK_BLOCKS));
    j.tiles = w->tiles_per_picture * extent(&call->out, 0);
    j.strips = ceil_div(w->outputs, TILE_COLUMNS);

    j.blocks = ceil_div(j.tiles, knob("T", 128));
    j.alone = j.blocks >= knob("ALONE", 8) * t->threads;
    if (j.alone) j.blocks = round_up(j.blocks, t->threads);
    j.strips_at_once = min64(j.strips, knob("S", 2));
    j.wave_blocks = j.alone ? t->threads : clamp64(ceil_div(4 * t->threads * j.strips_at_once, j.strips), 1, j.blocks);

    const int64_t block_tiles = ceil_div(j.tiles, j.blocks);
    j.groups = ceil_div(block_tiles, TILE_ROWS);
    j.channel_pieces = clamp64(ceil_div(8 * t->threads, j.wave_blocks * j.groups), 1, w->channel_blocks);
    w->input_stride = odd_lines(block_tiles * w->chunk * PANEL);
    w->filter_stride = odd_lines(w->chunk * TILE_BLOCK);
    w->product_stride = odd_lines(block_tiles * TILE_COLUMNS);
    j.input_floats = ceil_div(w->channel_blocks, w->chunk) * positions * w->input_stride;
    j.scratch_floats = across * w->filter_stride + j.strips_at_once * positions * w->product_stride;
    return j;
}

static tile_block block_at(const winograd_job *j, int64_t index, int64_t slot) {
    const int64_t first = share_start(j->tiles, j->blocks, index);
    const int64_t count = share_start(j->tiles, j->blocks, index + 1) - first;
    return (tile_block){first, count, deal_rows(count), j->inputs + slot * j->input_floats};
}

// Takes a block's transformed inputs to the results, for a few strips of outputs.
static void multiply_block(const winograd_job *j, const tile_block *block, int64_t first_strip, int thread) {
    const winograd *w = &j->w;
    const int across = tile_positions(w->stages->scheme);
    const int64_t strips = min64(j->strips_at_once, j->strips - first_strip);
    const int64_t strip_floats = w->product_stride * across * across;
    float *filters = j->scratch + thread * j->scratch_floats, *products = filters + across * w->filter_stride;
    const float *inputs = block->inputs;

    for (int64_t first = 0; first < w->channel_blocks; first += w->chunk) {
        const int64_t blocks = min64(w->chunk, w->channel_blocks - first);
        const bool last = first + blocks == w->channel_blocks;
        for (int row = 0; row < across; row++, inputs += across * w->input_stride) {
            for (int64_t strip = 0; strip < strips; strip++) {
                // Each row of positions fetches its share of the taps that come next.
                const int64_t panel = (first_strip + strip + (last ? j->strips_at_once : 0)) * TILE_PANELS;
                const int64_t share = ceil_div(w->chunk * 9 * w->weights.block_bytes, across);
                lookahead ahead[TILE_PANELS];
                for (int p = 0; p < TILE_PANELS; p++)
                    ahead[p] =
                        look_ahead(weight_block(&w->weights, panel + p, last ? 0 : (first + blocks) * 9) + row * share,
                                   share, (int64_t)across * block->groups.count);
                w->stages->filters(w, row, first_strip + strip, first, blocks, filters);
                for (int column = 0; column < across; column++) {
                    float *sums = products + strip * strip_floats + (row * across + column) * w->product_stride;
                    for (int group = 0; group < block->groups.count; group++) {
                        const int64_t start = tile_start(block->groups, group);
                        for (int p = 0; p < TILE_PANELS; p++) fetch_some(&ahead[p]);
                        multiply_tile(tile_height(block->groups, group), blocks,
                                      inputs + column * w->input_stride + start * blocks * PANEL,
                                      filters + column * w->filter_stride, sums + start * TILE_COLUMNS, first > 0);
                    }
                }
            }
        }
    }
    for (int64_t strip = 0; strip < strips; strip++)
        w->stages->outputs(w, block, first_strip + strip, products + strip * strip_floats);
}

static void whole_block(void *job, int64_t piece, int thread) {
    const winograd_job *j = job;
    const tile_block block = block_at(j, piece, thread);
    for (int group = 0; group < block.groups.count; group++)
        j->w.stages->inputs(&j->w, &block, group, 0, j->w.channel_blocks);
    for (int64_t strip = 0; strip < j->strips; strip += j->strips_at_once) multiply_block(j, &block, strip, thread);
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
    const int64_t pieces = ceil_div(j->strips, j->strips_at_once), slot = piece / pieces;
    const tile_block block = block_at(j, j->wave_start + slot, slot);
    multiply_block(j, &block, piece % pieces * j->strips_at_once, thread);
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
    if (j.alone) pool_run(d->threads, j.blocks, whole_block, &j);
    for (; !j.alone && j.wave_start < j.blocks; j.wave_start += j.wave_blocks) {
        const int64_t blocks = min64(j.wave_blocks, j.blocks - j.wave_start);
        pool_run(d->threads, blocks * j.groups * j.channel_pieces, shared_inputs, &j);
        pool_run(d->threads, blocks * ceil_div(j.strips, j.strips_at_once), shared_outputs, &j);
    }
}

KERNEL(winograd) = {OP_CONV, "winograd", accepts, workspace, flops, run, .has_variants = true};
