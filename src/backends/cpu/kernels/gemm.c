// Linear layers and general convolutions, as one matrix product: pixels x (channels and taps) x outputs.
//
// A piece takes some rows and some columns. For each chunk of the depth it packs its rows for the level 2 cache, then
// widens one strip of weights at a time and runs the rows past it.
#include "backends/cpu/kernels/dense.h"

#include <math.h>

enum { MAX_CHUNK_BLOCKS = 20 };

typedef struct {
    const op_call *call;
    dense_input input;
    dense_weights weights;
    const float *factors;
    int64_t rows, columns, strips;
    int halves; // two with a gate: each strip of values has a strip of gates
    int64_t chunk, row_pieces, column_pieces;
    int64_t packed_floats, sum_floats, scratch_floats;
    float *scratch;
    float pairing_size;
} gemm;

// Weighs what is done twice over, packing for each cut between columns and widening for each cut between rows,
// against threads that finish unevenly. Costs are in multiply-adds per unit of depth.
static void cut_into_pieces(gemm *g, int threads, int64_t l2_bytes) {
    const double packing = 12, widening = 4;
    const int64_t tiles = ceil_div(g->rows, TILE_ROWS), tile_bytes = TILE_ROWS * g->chunk * PANEL * 4;
    const int64_t fewest_rows = ceil_div(tiles, max64(1, l2_bytes / 3 / tile_bytes));
    const int64_t sum_bytes = ceil_div(tiles, fewest_rows) * TILE_ROWS * g->strips * g->halves * TILE_COLUMNS * 4;
    const int64_t fewest_columns = g->chunk < g->weights.blocks ? min64(g->strips, ceil_div(sum_bytes, l2_bytes)) : 1;
    double best = INFINITY;
    g->row_pieces = g->column_pieces = 1;
    for (int64_t across = fewest_columns; across <= min64(g->strips, fewest_columns + 8 * threads); across++) {
        const int64_t whole_rounds = round_up(fewest_rows * across, threads) / across;
        for (int64_t down = fewest_rows; down <= min64(tiles, whole_rounds); down = max64(down + 1, whole_rounds)) {
            const double rows = (double)(ceil_div(tiles, down) * TILE_ROWS);
            const double columns = (double)(ceil_div(g->strips, across) * g->halves * TILE_COLUMNS);
            const double rounds = (double)ceil_div(down * across, threads) + (threads > 1 ? 0.25 : 0);
            const double cost = rounds * (rows * columns + packing * rows + widening * columns);
            if (cost >= best) continue;
            best = cost;
            g->row_pieces = down;
            g->column_pieces = across;
        }
    }
}

static gemm plan_gemm(const target *t, const step *s) {
    const op_call *call = &s->call;
    gemm g = {.call = call,
              .input = dense_input_of(call),
              .weights = dense_weights_of(call),
              .factors = dense_factors(call),
              .rows = row_count(&call->out),
              .columns = extent(&call->out, -1),
              .halves = call->attrs.dense.gated ? 2 : 1};
    g.strips = ceil_div(g.columns, TILE_COLUMNS);
    g.chunk = chunk_blocks(g.weights.blocks, MAX_CHUNK_BLOCKS);
    cut_into_pieces(&g, t->threads, cache_budget(t->l2_bytes, s));
    const int64_t rows = ceil_div(ceil_div(g.rows, TILE_ROWS), g.row_pieces) * TILE_ROWS;
    const int64_t live_strips = g.chunk < g.weights.blocks ? ceil_div(g.strips, g.column_pieces) : 1;
    g.packed_floats = packed_row_floats(rows, g.chunk);
    g.sum_floats = rows * TILE_COLUMNS;
    g.scratch_floats = packed_column_floats(g.chunk) + g.packed_floats + live_strips * g.halves * g.sum_floats;
    return g;
}

static void pack_linear_row(const gemm *g, int64_t row, int64_t first, int64_t blocks, float *to, int64_t stride) {
    const dense_input *in = &g->input;
    const int64_t picture = row / in->pixels, pixel = row % in->pixels;
    for (int64_t i = 0; i < blocks;) {
        const channel_block block = channel_block_at(in, picture, (first + i) * PANEL);
        const float *from = block.origin + pixel * block.stride;
        const float *factor = in->affine ? in->affine + 2 * picture * in->channels + (first + i) * PANEL : NULL;
        const int64_t run = block.act == ACT_NONE ? min64(block.channels / PANEL, blocks - i) : 0;
        for (int64_t at = 0; at < run * PANEL; at += PANEL, i++) {
            prefetch_far(from + at + TILE_ROWS * block.stride);
            UNROLL
            for (int v = 0; v < PANEL; v += LANES) {
                const vec x = vload(from + at + v);
                vstore(to + i * stride + v,
                       factor ? vfma(x, vload(factor + at + v), vload(factor + in->channels + at + v)) : x);
            }
        }
        if (!run) read_pixel(&block, from, to + i++ * stride);
    }
}

static void pack_conv_row(const gemm *g, int64_t row, int64_t first, int64_t blocks, float *to, int64_t stride) {
    const op_call *call = g->call;
    const dense_attrs *a = &call->attrs.dense;
    const int64_t height = extent(&call->out, 1), width = extent(&call->out, 2), picture = row / width / height;
    const int64_t top = row / width % height * a->stride - a->pad_before,
                  left = row % width * a->stride - a->pad_before;
    const uint64_t input_height = conv_input_extent(call, 1), input_width = conv_input_extent(call, 2);
    const int taps_down = (int)extent(&call->in[DENSE_KERNEL], 2),
              taps_across = (int)extent(&call->in[DENSE_KERNEL], 3);
    const int taps = taps_down * taps_across;
    for (int64_t i = 0, index = first / taps, tap = first % taps; i < blocks; index++, tap = 0) {
        const channel_block block = channel_block_at(&g->input, picture, index * PANEL);
        for (; tap < taps && i < blocks; tap++, i++) {
            const uint64_t y = top + (int)tap / taps_across, x = left + (int)tap % taps_across;
            const uint64_t pixel = (y >> a->upsample) * extent(&call->in[DENSE_X], 2) + (x >> a->upsample);
            if (y < input_height && x < input_width)
                read_pixel(&block, block.origin + pixel * block.stride, to + i * stride);
            else
                clear_pixel(to + i * stride);
        }
    }
}

INLINE void widen_as(const dense_weights *w, int64_t panel, int64_t first, int64_t blocks, float *to, bool is_half) {
    for (int p = 0; p < TILE_PANELS; p++) {
        const void *from = weight_block(w, panel + p, first);
        for (int64_t k = 0; k < blocks * PANEL; k++) {
            UNROLL
            for (int v = 0; v < PANEL; v += LANES)
                vstore(to + k * TILE_COLUMNS + p * PANEL + v, vload_weights(from, k * PANEL + v, is_half));
        }
    }
}

static void widen(const dense_weights *w, int64_t panel, int64_t first, int64_t blocks, float *to) {
    if (w->is_half)
        widen_as(w, panel, first, blocks, to, true);
    else
        widen_as(w, panel, first, blocks, to, false);
}

// The rows of one piece, and where their results go.
typedef struct {
    int64_t first, count;
    row_tiles tiles;
    float *y;
    const float *addend;
    int64_t rows_per_addend;
} piece_rows;

INLINE const float *addend_row(const gemm *g, const piece_rows *r, int64_t row) {
    return r->addend + (r->rows_per_addend == 1 ? row : row / r->rows_per_addend) * g->columns;
}

INLINE void prefetch_results(const gemm *g, const piece_rows *r, int start, int height, int64_t column) {
    for (int64_t row = r->first + start; row < r->first + start + height; row++) {
        UNROLL
        for (int p = 0; p < TILE_COLUMNS; p += PANEL) {
            prefetch_near(r->y + row * g->columns + column + p);
            if (r->addend && r->addend != r->y) prefetch_near(addend_row(g, r, row) + column + p);
        }
    }
}

INLINE void finish_tile(const gemm *g, const piece_rows *r, int start, int height, int64_t column, const float *sums,
                        const int64_t count) {
    const float *bias = g->call->in[DENSE_BIAS].data, *factors = g->factors;
    vec factor[TILE_VECS], value_bias[TILE_VECS], gate_bias[TILE_VECS];
    UNROLL
    for (int v = 0; v < TILE_VECS; v++) {
        const int64_t at = column + v * LANES, left = count - v * LANES;
        factor[v] = factors ? vload_some(factors + at, left) : vsplat(1);
        value_bias[v] = bias ? vload_some(bias + at, left) : vsplat(0);
        gate_bias[v] = bias && g->halves == 2 ? vload_some(bias + g->columns + at, left) : vsplat(0);
    }
    for (int64_t row = r->first + start; row < r->first + start + height; row++, sums += TILE_COLUMNS) {
        const float *addend = r->addend ? addend_row(g, r, row) + column : NULL;
        UNROLL
        for (int v = 0; v < TILE_VECS; v++) {
            vec y = vfma(vload(sums + v * LANES), factor[v], value_bias[v]);
            if (g->halves == 2) y *= vgelu(vload(sums + g->sum_floats + v * LANES) + gate_bias[v]);
            if (addend) y += vload_some(addend + v * LANES, count - v * LANES);
            vstore_some(r->y + row * g->columns + column + v * LANES, count - v * LANES, y);
        }
    }
}

INLINE int64_t first_panel(const gemm *g, int64_t strip, int half_index) {
    return strip * TILE_PANELS + half_index * (g->columns / PANEL);
}

// Runs the packed rows past one chunk of one strip's weights, and finishes them if that was the last.
static void multiply_strip(const gemm *g, const piece_rows *r, int64_t strip, int64_t first, int64_t blocks,
                           float *wide, const float *packed, float *sums) {
    const int64_t column = strip * TILE_COLUMNS;
    const bool paired = g->pairing_size > 0;
    for (int h = 0; h < g->halves; h++) {
        const bool finishing = h == g->halves - 1 && first + blocks == g->weights.blocks;
        const int64_t next = first_panel(g, strip + (h + 1) / g->halves, (h + 1) % g->halves);
        lookahead ahead = look_ahead(&g->weights, next, first, blocks, r->tiles.count);
        widen(&g->weights, first_panel(g, strip, h), first, blocks, wide);
        if (paired) pair_columns(blocks, wide);

        for (int i = 0; i < r->tiles.count; i++) {
            const int start = tile_start(r->tiles, i), height = tile_height(r->tiles, i);
            float *tile = sums + (int64_t)start * TILE_COLUMNS;
            fetch_some(&ahead);
            if (finishing) prefetch_results(g, r, start, height, column);
            multiply_tile(height, paired, blocks, packed + tile_offset(r->tiles, i, blocks), wide,
                          tile + h * g->sum_floats, first > 0);
            if (finishing && column + TILE_COLUMNS <= g->columns)
                finish_tile(g, r, start, height, column, tile, TILE_COLUMNS);
            else if (finishing)
                finish_tile(g, r, start, height, column, tile, g->columns - column);
        }
    }
}

static void pack_rows(const gemm *g, const piece_rows *r, int64_t first, int64_t blocks, float *packed) {
    for (int i = 0; i < r->tiles.count; i++) {
        const int start = tile_start(r->tiles, i), height = tile_height(r->tiles, i);
        float *tile = packed + tile_offset(r->tiles, i, blocks);
        for (int row = 0; row < height; row++)
            (g->call->op == OP_CONV ? pack_conv_row : pack_linear_row)(g, r->first + start + row, first, blocks,
                                                                       tile + row * PANEL, height * PANEL);
        if (g->pairing_size > 0) pair_rows(height, blocks, tile, g->pairing_size);
    }
}

static piece_rows rows_of(const gemm *g, int64_t piece) {
    const int64_t down = piece % g->row_pieces, tiles = ceil_div(g->rows, TILE_ROWS);
    piece_rows r = {.first = share_start(tiles, g->row_pieces, down) * TILE_ROWS,
                    .y = g->call->out.data,
                    .addend = g->call->in[DENSE_ADDEND].data,
                    .rows_per_addend = rows_per_addend(g->call)};
    r.count = min64(g->rows, share_start(tiles, g->row_pieces, down + 1) * TILE_ROWS) - r.first;
    r.tiles = deal_rows(r.count);
    return r;
}

static void run_piece(void *job, int64_t piece, int thread) {
    const gemm *g = job;
    const piece_rows r = rows_of(g, piece);
    const int64_t across = piece / g->row_pieces;
    const int64_t first_strip = share_start(g->strips, g->column_pieces, across);
    const int64_t end_strip = share_start(g->strips, g->column_pieces, across + 1);
    const int64_t sums_per_strip = g->chunk < g->weights.blocks ? g->halves * g->sum_floats : 0;
    float *wide = g->scratch + thread * g->scratch_floats, *packed = wide + packed_column_floats(g->chunk);
    float *sums = packed + g->packed_floats;

    for (int64_t first = 0; first < g->weights.blocks; first += g->chunk) {
        const int64_t blocks = min64(g->chunk, g->weights.blocks - first);
        pack_rows(g, &r, first, blocks, packed);
        for (int64_t strip = first_strip; strip < end_strip; strip++)
            multiply_strip(g, &r, strip, first, blocks, wide, packed, sums + (strip - first_strip) * sums_per_strip);
    }
}

static bool accepts(const op_call *call) {
    return dense_is_packed(call) && (!call->attrs.dense.gated || extent(&call->out, -1) % PANEL == 0);
}

static size_t workspace(const target *t, const step *s) {
    return plan_gemm(t, s).scratch_floats * t->threads * sizeof(float);
}

static void run(const device *d, const step *s, void *scratch) {
    gemm g = plan_gemm(&d->target, s);
    g.scratch = scratch;
    g.pairing_size = pairing_size(&g.weights);
    pool_run(d->threads, g.row_pieces * g.column_pieces, run_piece, &g);
}

KERNEL(conv_gemm) = {OP_CONV, "gemm", accepts, workspace, .run = run, .has_variants = true};
KERNEL(linear_gemm) = {OP_LINEAR, "gemm", accepts, workspace, .run = run, .has_variants = true};
