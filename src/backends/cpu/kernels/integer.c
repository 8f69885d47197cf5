// Linear layers in int8: first each row is rounded to a range of its own, and then all are multiplied.
//
// A few elements that dwarf the rest of their row would leave it no levels. They are taken out, and multiplied in fp32.
#include "backends/cpu/kernels/dense.h"

#include "base/quads.h"

#include <math.h>

enum { MAX_OUTLIERS = 24, ROWS_PER_PIECE = 32 };
static const float OUTLIER = 12; // times the row's mean size

// An element is origin + step * level.
typedef struct {
    float origin, step;
    int outliers;
    uint16_t channels[MAX_OUTLIERS];
    float values[MAX_OUTLIERS];
} row_note;

typedef struct {
    const op_call *call;
    const tensor_view *kernel;
    int64_t rows, columns, depth, strips, row_pieces, column_pieces, rows_per_addend;
    uint8_t *levels; // [rows][depth]
    row_note *notes;
    float *lines; // a row for each thread
} product;

static product plan_product(const target *t, const step *s, char *workspace) {
    const op_call *call = &s->call;
    product p = {call,
                 &call->in[DENSE_KERNEL],
                 row_count(&call->out),
                 extent(&call->out, -1),
                 round_up(joined_channels(call), PANEL),
                 .rows_per_addend = rows_per_addend(call)};
    p.strips = ceil_div(p.columns, TILE_COLUMNS);
    p.row_pieces = min64(ceil_div(p.rows * p.depth, cache_budget(t->l2_bytes, s) / 3), ceil_div(p.rows, INTEGER_ROWS));
    p.column_pieces = t->threads == 1 ? 1 : min64(p.strips, ceil_div(12 * t->threads, p.row_pieces));
    if (!workspace) return p;
    p.lines = (float *)workspace;
    p.levels = (uint8_t *)(p.lines + t->threads * p.depth);
    p.notes = (row_note *)(p.levels + p.rows * p.depth);
    return p;
}

// ---- Rounding the rows ----

typedef struct {
    float least, most, mean_size;
} row_range;

INLINE row_range measure(const float *line, int64_t depth) {
    vec least = vsplat(0), most = least, sizes = least;
    for (int64_t i = 0; i < depth; i += LANES) {
        const vec x = vload(line + i);
        least = vmin(x, least);
        most = vmax(x, most);
        sizes += vabs(x);
    }
    UNROLL
    for (int distance = LANES / 2; distance; distance /= 2) {
        least = vmin(least, vexchange(least, distance));
        most = vmax(most, vexchange(most, distance));
    }
    return (row_range){least[0], most[0], vsum(sizes) / (float)depth};
}

static void read_row(const product *p, const dense_input *in, int64_t row, float *line) {
    const float *scales = quad_input_scales(p->kernel), *x = in->x + row * in->channels;
    const int64_t plain = in->tail || in->affine || in->act ? 0 : in->channels / PANEL * PANEL;
    for (int64_t i = 0; i < plain; i += LANES) vstore(line + i, vload(x + i) * vload(scales + i));
    for (int64_t first = plain; first < p->depth; first += PANEL) {
        const channel_block block = channel_block_at(in, row / in->pixels, first);
        read_pixel(&block, block.origin + row % in->pixels * block.stride, line + first);
        UNROLL
        for (int64_t i = first; i < first + PANEL; i += LANES) vstore(line + i, vload(line + i) * vload(scales + i));
    }
}

// False if there are too many.
INLINE bool find_outliers(const float *line, int64_t depth, float limit, row_note *note) {
    note->outliers = 0;
    for (int64_t first = 0; first < depth; first += LANES)
        for (unsigned lanes = vlanes_above(vabs(vload(line + first)), vsplat(limit)); lanes; lanes &= lanes - 1) {
            if (note->outliers == MAX_OUTLIERS) return false;
            note->channels[note->outliers++] = (uint16_t)(first + __builtin_ctz(lanes));
        }
    return true;
}

// Fewer than depth / k elements can pass k times the mean, so the search ends.
static void take_outliers(float *line, int64_t depth, float limit, row_note *note) {
    while (!find_outliers(line, depth, limit, note)) limit *= 1.5f;
    for (int i = 0; i < note->outliers; i++) {
        note->values[i] = line[note->channels[i]];
        line[note->channels[i]] = 0;
    }
}

// Zero has a level of its own, so the padding and the outliers' places add nothing.
static void round_row(float *restrict line, int64_t depth, uint8_t *restrict levels, row_note *note) {
    row_range range = measure(line, depth);
    const float limit = OUTLIER * range.mean_size;
    note->outliers = 0;
    if (isnormal(limit) && (range.most > limit || range.least < -limit)) {
        take_outliers(line, depth, limit, note);
        range = measure(line, depth);
    }
    const float step = isfinite(range.mean_size) ? (range.most - range.least) / TOP_LEVEL : NAN;
    const float factor = isnormal(step) ? 1 / step : 0, zero = factor ? (float)(int)(0.5f - range.least * factor) : 0;
    note->step = step;
    note->origin = (LEVEL_SHIFT - zero) * step;
    for (int64_t i = 0; i < depth; i++) {
        const int level = factor ? (int)(line[i] * factor + (zero + 0.5f)) : 0;
        levels[i] = (uint8_t)((level < TOP_LEVEL ? level : TOP_LEVEL) - LEVEL_SHIFT);
    }
}

static void round_piece(void *job, int64_t piece, int thread) {
    const product *p = job;
    const dense_input in = dense_input_of(p->call);
    float *line = p->lines + thread * p->depth;
    for (int64_t row = piece * ROWS_PER_PIECE; row < min64(p->rows, (piece + 1) * ROWS_PER_PIECE); row++) {
        read_row(p, &in, row, line);
        round_row(line, p->depth, p->levels + row * p->depth, &p->notes[row]);
    }
}

// ---- Multiplying ----

// The kernel's columns under one tile. Past the last panel it takes that one again, and the results are dropped.
typedef struct {
    const int8_t *levels[TILE_PANELS];
    vec scales[TILE_VECS], sums[TILE_VECS], bias[TILE_VECS];
} strip;

INLINE ints vload_levels(const strip *s, int64_t quad, int v) {
    ints x;
    memcpy(&x, s->levels[v / PANEL_VECS] + (quad * PANEL + v % PANEL_VECS * LANES) * QUAD, sizeof x);
    return x;
}

static void find_strip(const product *p, int64_t column, int64_t count, strip *s) {
    const float *bias = p->call->in[DENSE_BIAS].data, *factors = dense_factors(p->call);
    for (int v = 0; v < TILE_VECS; v++) {
        const int64_t at = column + v * LANES, left = count - v * LANES;
        const quad_panel *panel = quad_panel_of(p->kernel, min64(at, extent(p->kernel, 0) - 1) / PANEL);
        ints sums;
        memcpy(&sums, panel->sums + at % PANEL, sizeof sums);
        s->levels[v / PANEL_VECS] = **panel->levels;
        s->sums[v] = __builtin_convertvector(sums, vec);
        s->scales[v] = vload(panel->scales + at % PANEL) * (factors ? vload_some(factors + at, left) : vsplat(1));
        s->bias[v] = bias ? vload_some(bias + at, left) : vsplat(0);
    }
}

INLINE void multiply_levels(const int rows, const uint8_t *a, int64_t depth, const strip *s, ints *results) {
    ints sums[INTEGER_ROWS * TILE_VECS];
    UNROLL
    for (int i = 0; i < rows * TILE_VECS; i++) sums[i] = (ints){0};
    for (int64_t first = 0; first < depth / QUAD; first += PANEL / QUAD) {
        UNROLL
        for (int k = 0; k < PANEL / QUAD; k++) {
            ints weights[TILE_VECS];
            UNROLL
            for (int v = 0; v < TILE_VECS; v++) weights[v] = vload_levels(s, first + k, v);
            UNROLL
            for (int row = 0; row < rows; row++) {
                int32_t four;
                memcpy(&four, a + row * depth + (first + k) * QUAD, sizeof four);
                UNROLL
                for (int v = 0; v < TILE_VECS; v++)
                    sums[row * TILE_VECS + v] = vdot(sums[row * TILE_VECS + v], (ints){0} + four, weights[v]);
            }
        }
    }
    UNROLL
    for (int i = 0; i < rows * TILE_VECS; i++) results[i] = sums[i];
}

static __attribute__((noinline)) void multiply_level_tile(int rows, const uint8_t *a, int64_t depth, const strip *s,
                                                          ints *results) {
    UNROLL
    for (int fixed = INTEGER_ROWS; fixed > 0; fixed--)
        if (rows == fixed) multiply_levels(fixed, a, depth, s, results);
}

INLINE void to_floats(const ints *sums, const row_note *note, const strip *s, vec y[TILE_VECS]) {
    UNROLL
    for (int v = 0; v < TILE_VECS; v++)
        y[v] = vfma(__builtin_convertvector(sums[v], vec), vsplat(note->step), vsplat(note->origin) * s->sums[v]);
    for (int i = 0; i < note->outliers; i++) {
        const unsigned channel = note->channels[i], above = 8 * (QUAD - 1 - channel % QUAD);
        UNROLL
        for (int v = 0; v < TILE_VECS; v++) {
            const ints levels = (ints)((vec_bits)vload_levels(s, channel / QUAD, v) << above) >> 24;
            y[v] = vfma(__builtin_convertvector(levels, vec), vsplat(note->values[i]), y[v]);
        }
    }
    UNROLL
    for (int v = 0; v < TILE_VECS; v++) y[v] = vfma(y[v], s->scales[v], s->bias[v]);
}

INLINE const float *addend_at(const product *p, int64_t row, int64_t column) {
    const float *addend = p->call->in[DENSE_ADDEND].data;
    return addend ? addend + (p->rows_per_addend == 1 ? row : row / p->rows_per_addend) * p->columns + column : NULL;
}

INLINE void run_tile(const product *p, const strip s[2], int64_t first, int rows, int64_t column, const int64_t count) {
    const bool gated = p->call->attrs.dense.gated;
    float *results = (float *)p->call->out.data + first * p->columns + column;
    ints sums[2][INTEGER_ROWS * TILE_VECS];
    for (int row = 0; row < rows; row++) {
        const float *addend = addend_at(p, first + row, column);
        UNROLL
        for (int i = 0; i < TILE_COLUMNS; i += PANEL) {
            prefetch_near(results + row * p->columns + i);
            if (addend) prefetch_near(addend + i);
        }
    }
    for (int h = 0; h <= gated; h++) multiply_level_tile(rows, p->levels + first * p->depth, p->depth, &s[h], sums[h]);
    for (int row = 0; row < rows; row++, results += p->columns) {
        const float *addend = addend_at(p, first + row, column);
        vec y[TILE_VECS], gates[TILE_VECS] = {0};
        to_floats(sums[0] + row * TILE_VECS, &p->notes[first + row], &s[0], y);
        if (gated) to_floats(sums[1] + row * TILE_VECS, &p->notes[first + row], &s[1], gates);
        UNROLL
        for (int v = 0; v < TILE_VECS; v++) {
            if (gated) y[v] *= vgelu(gates[v]);
            if (addend) y[v] += vload_some(addend + v * LANES, count - v * LANES);
            vstore_some(results + v * LANES, count - v * LANES, y[v]);
        }
    }
}

static void multiply_piece(void *job, int64_t piece, int thread) {
    const product *p = job;
    const int64_t down = piece / p->column_pieces, across = piece % p->column_pieces;
    const int64_t tiles = ceil_div(p->rows, INTEGER_ROWS),
                  first = share_start(tiles, p->row_pieces, down) * INTEGER_ROWS;
    const int64_t end = min64(p->rows, share_start(tiles, p->row_pieces, down + 1) * INTEGER_ROWS);
    for (int64_t i = share_start(p->strips, p->column_pieces, across);
         i < share_start(p->strips, p->column_pieces, across + 1); i++) {
        const int64_t column = i * TILE_COLUMNS, count = p->columns - column;
        strip s[2];
        find_strip(p, column, count, &s[0]);
        if (p->call->attrs.dense.gated) find_strip(p, p->columns + column, count, &s[1]);
        for (int64_t row = first; row < end; row += INTEGER_ROWS) {
            if (count >= TILE_COLUMNS)
                run_tile(p, s, row, (int)min64(INTEGER_ROWS, end - row), column, TILE_COLUMNS);
            else
                run_tile(p, s, row, (int)min64(INTEGER_ROWS, end - row), column, count);
        }
    }
}

static bool accepts(const op_call *call) {
    return call->in[DENSE_KERNEL].type.layout == LAYOUT_QUADS && tail_is_aligned(call) &&
           (!call->attrs.dense.gated || extent(&call->out, -1) % PANEL == 0);
}

static size_t workspace(const target *t, const step *s) {
    const product p = plan_product(t, s, NULL);
    return t->threads * p.depth * sizeof(float) + p.rows * (p.depth + sizeof(row_note));
}

static void run(const device *d, const step *s, void *scratch) {
    product p = plan_product(&d->target, s, scratch);
    pool_run(d->threads, ceil_div(p.rows, ROWS_PER_PIECE), round_piece, &p);
    pool_run(d->threads, p.row_pieces * p.column_pieces, multiply_piece, &p);
}

const kernel PER_VARIANT(integer_kernel) = {OP_LINEAR, "int8", accepts, workspace, .run = run, .has_variants = true};
