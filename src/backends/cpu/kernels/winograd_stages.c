// Into Winograd's domain and out again, with the prologue and the epilogue done on the way.
#include "backends/cpu/kernels/winograd.h"

enum { PATCH_WIDTH = TILE_ROWS * 2 * MAX_PAIRS + 2, PATCH_STRIDE = (PATCH_WIDTH + 1) * PANEL };

// Tiles that lie side by side, and so share two columns with each neighbour.
typedef struct {
    int64_t picture, top, left;
    int tiles;
} tile_run;

INLINE tile_run run_at(const scheme *s, const winograd *w, int64_t tile, int64_t at_most) {
    const int64_t within = tile % w->tiles_per_picture, across = within % w->tiles_across;
    return (tile_run){tile / w->tiles_per_picture, within / w->tiles_across * tile_side(s), across * tile_side(s),
                      (int)min64(at_most, w->tiles_across - across)};
}

INLINE void read_line(const channel_block *block, const float *line, int64_t first, int64_t end, int upsample,
                      int64_t ahead, float *to) {
    for (int64_t x = first; x < end; x++, to += PANEL) {
        const float *from = line + (x >> upsample) * block->stride;
        prefetch_far(from + ahead);
        read_pixel(block, from, to);
    }
}

// One block of channels of a run's pixels, with a border of one. Padding comes after the activation.
static void read_patch(const winograd *w, const tile_run *run, int64_t channel, int rows, int columns, float *patch) {
    channel_block block = channel_block_at(&w->input, run->picture, channel);
    const int upsample = w->call->attrs.dense.upsample;
    const int64_t line_floats = extent(&w->call->in[DENSE_X], 2) * block.stride, left = run->left - 1;
    const int64_t first = max64(left, 0), end = min64(left + columns, w->width);
    // Two blocks on, which past the last channel means in the next run.
    const int64_t ahead =
        2 * PANEL + (block.channels > 2 * PANEL ? 0 : (((columns - 2) >> upsample) - 1) * block.stride);
    for (int64_t y = run->top - 1; y < run->top - 1 + rows; y++, patch += PATCH_STRIDE) {
        const bool inside = y >= 0 && y < w->height;
        if (first > left) clear_pixel(patch);
        for (int64_t x = inside ? end : first; x < left + columns; x++) clear_pixel(patch + (x - left) * PANEL);
        if (!inside) continue;
        const float *line = block.origin + (y >> upsample) * line_floats;
        float *to = patch + (first - left) * PANEL;
        // The usual case has a loop of its own, which the compiler frees of tests.
        if (block.channels >= PANEL && !block.plain && block.act == ACT_SILU) // NOLINT(bugprone-branch-clone)
            read_line(&block, line, first, end, upsample, ahead, to);
        else
            read_line(&block, line, first, end, upsample, ahead, to);
    }
}

INLINE void inputs_for(const scheme *s, const winograd *w, const tile_block *block, int group, int64_t first,
                       int64_t end) {
    _Alignas(CACHE_LINE) float patch[MAX_SPAN * PATCH_STRIDE];
    const int side = tile_side(s), positions = tile_positions(s);
    const int start = tile_start(block->groups, group), height = tile_height(block->groups, group);
    const int64_t stride = w->input_stride;
    for (int done = 0; done < height;) {
        const tile_run run = run_at(s, w, block->first + start + done, height - done);
        const int columns = run.tiles * side + 2;
        for (int64_t index = first; index < end; index++) {
            const int64_t chunk = index / w->chunk, blocks = min64(w->chunk, w->channel_blocks - chunk * w->chunk);
            float *inputs = block->inputs + chunk * positions * positions * stride +
                            (start * blocks + index % w->chunk * height + done) * PANEL;
            read_patch(w, &run, index * PANEL, tile_span(s), columns, patch);
            for (int at = 0; at < columns * PANEL; at += LANES)
                transform_input(s, patch + at, PATCH_STRIDE, patch + at, PATCH_STRIDE);
            for (int row = 0; row < positions; row++)
                for (int tile = 0; tile < run.tiles; tile++)
                    for (int v = 0; v < PANEL; v += LANES)
                        transform_input(s, patch + row * PATCH_STRIDE + tile * side * PANEL + v, PANEL,
                                        inputs + row * positions * stride + tile * PANEL + v, stride);
        }
        done += run.tiles;
    }
}

// `taps` starts at the filter's top row, or for the point at infinity at its bottom one.
INLINE void filter_row(const scheme *s, const char *taps, bool is_half, bool one_row, float point, int64_t blocks,
                       float *to, int64_t stride) {
    const vec p = vsplat(point);
    for (int64_t block = 0; block < blocks; block++) {
        for (int k = 0; k < PANEL; k++, to += TILE_COLUMNS) {
            UNROLL
            for (int v = 0; v < PANEL; v += LANES) {
                vec row[3];
                UNROLL
                for (int x = 0; x < 3; x++) {
                    const int64_t at = (block * 9 + x) * PANEL_BLOCK + k * PANEL + v;
                    row[x] = vload_weights(taps, at, is_half);
                    if (one_row) continue;
                    const vec middle = vload_weights(taps, at + 3 * PANEL_BLOCK, is_half);
                    row[x] = vfma(vfma(vload_weights(taps, at + 6 * PANEL_BLOCK, is_half), p, middle), p, row[x]);
                }
                transform_filter(s, row, to + v, stride);
            }
        }
    }
}

INLINE void filters_for(const scheme *s, const winograd *w, int row, int64_t strip, int64_t first, int64_t blocks,
                        float *filters) {
    const float point = row < 2 ? 0 : (float)(row % 2 ? -s->point[row / 2 - 1] : s->point[row / 2 - 1]);
    for (int p = 0; p < TILE_PANELS; p++, filters += PANEL) {
        const char *taps = weight_block(&w->weights, strip * TILE_PANELS + p, first * 9 + (row == 1 ? 6 : 0));
        if (!w->weights.is_half)
            filter_row(s, taps, false, row < 2, point, blocks, filters, w->filter_stride);
        else if (row < 2)
            filter_row(s, taps, true, true, point, blocks, filters, w->filter_stride);
        else
            filter_row(s, taps, true, false, point, blocks, filters, w->filter_stride);
    }
}

// Where one tile's results go.
typedef struct {
    float *y;
    const float *addend;
    int64_t rows, columns, channels;
    int64_t pixel_stride, line_stride, addend_pixel_stride, addend_line_stride;
} tile_results;

INLINE void write_tile(const scheme *s, const float *products, int64_t stride, const float *bias, tile_results r) {
    _Alignas(CACHE_LINE) float halfway[2 * MAX_PAIRS][MAX_SPAN][PANEL];
    vec y[2 * MAX_PAIRS];
    for (int column = 0; column < tile_positions(s); column++) {
        UNROLL
        for (int v = 0; v < PANEL; v += LANES) {
            transform_output(s, products + column * stride + v, tile_positions(s) * stride, y);
            UNROLL
            for (int i = 0; i < tile_side(s); i++) vstore(&halfway[i][column][v], y[i]);
        }
    }
    for (int row = 0; row < r.rows; row++) {
        UNROLL
        for (int v = 0; v < PANEL; v += LANES) {
            transform_output(s, &halfway[row][0][v], PANEL, y);
            UNROLL
            for (int x = 0; x < tile_side(s); x++) {
                if (x >= r.columns) break;
                y[x] = vfma(y[x], vload(bias + TILE_COLUMNS + v), vload(bias + v));
                if (r.addend)
                    y[x] += vload_some(r.addend + row * r.addend_line_stride + x * r.addend_pixel_stride + v,
                                       r.channels - v);
                vstore_some(r.y + row * r.line_stride + x * r.pixel_stride + v, r.channels - v, y[x]);
            }
        }
    }
}

// Asks for the memory of the tile that lies to the right of this one.
INLINE void prefetch_next_tile(const scheme *s, const tile_results *r) {
    for (int row = 0; row < tile_side(s); row++) {
        UNROLL
        for (int x = tile_side(s); x < 2 * tile_side(s); x++) {
            prefetch_far(r->y + row * r->line_stride + x * r->pixel_stride);
            if (r->addend_pixel_stride && r->addend != r->y)
                prefetch_far(r->addend + row * r->line_stride + x * r->pixel_stride);
        }
    }
}

INLINE void outputs_for(const scheme *s, const winograd *w, const tile_block *block, int64_t strip,
                        const float *products) {
    const float *all_bias = w->call->in[DENSE_BIAS].data, *addend = w->call->in[DENSE_ADDEND].data;
    const int64_t per_addend = rows_per_addend(w->call), side = tile_side(s);
    const int64_t first = strip * TILE_COLUMNS, channels = min64(TILE_COLUMNS, w->outputs - first);
    tile_results r = {.pixel_stride = w->outputs, .line_stride = w->width * w->outputs};
    if (addend && per_addend == 1) {
        r.addend_pixel_stride = r.pixel_stride;
        r.addend_line_stride = r.line_stride;
    }
    const float *factors = dense_factors(w->call);
    float bias[2 * TILE_COLUMNS] = {0}; // and then the factors
    if (all_bias) memcpy(bias, all_bias + first, channels * sizeof(float));
    for (int64_t c = 0; c < channels; c++) bias[TILE_COLUMNS + c] = factors ? factors[first + c] : 1;

    for (int64_t tile = 0; tile < block->count; tile++, products += TILE_COLUMNS) {
        const tile_run at = run_at(s, w, block->first + tile, 1);
        const int64_t pixel = (at.picture * w->height + at.top) * w->width + at.left;
        r.rows = min64(side, w->height - at.top);
        r.columns = min64(side, w->width - at.left);
        for (int p = 0; p < channels; p += PANEL) {
            r.y = (float *)w->call->out.data + pixel * w->outputs + first + p;
            r.addend = addend ? addend + pixel / per_addend * w->outputs + first + p : NULL;
            r.channels = min64(PANEL, channels - p);
            prefetch_next_tile(s, &r);
            // As in read_patch, the usual case is compiled apart.
            if (r.columns == side && r.channels == PANEL) // NOLINT(bugprone-branch-clone)
                write_tile(s, products + p, w->product_stride, bias + p, r);
            else
                write_tile(s, products + p, w->product_stride, bias + p, r);
        }
    }
}

#define DEFINE_STAGES(name, ...)                                                                                       \
    static const scheme name = {__VA_ARGS__};                                                                          \
    static void name##_inputs(const winograd *w, const tile_block *block, int group, int64_t first, int64_t end) {     \
        inputs_for(&name, w, block, group, first, end);                                                                \
    }                                                                                                                  \
    static void name##_filters(const winograd *w, int row, int64_t strip, int64_t first, int64_t blocks, float *to) {  \
        filters_for(&name, w, row, strip, first, blocks, to);                                                          \
    }                                                                                                                  \
    static void name##_outputs(const winograd *w, const tile_block *block, int64_t strip, const float *products) {     \
        outputs_for(&name, w, block, strip, products);                                                                 \
    }
#define STAGES(name)                                                                                                   \
    { &(name), name##_inputs, name##_filters, name##_outputs }

// Points whose product is one keep the rounding error lowest.
DEFINE_STAGES(f4, 2, {0.70710678118654752, 1.4142135623730950}, false)
DEFINE_STAGES(f6, 3, {2, 0.5, 1}, false)
DEFINE_STAGES(f4_upsampled, 2, {0.5, 1}, true)
DEFINE_STAGES(f6_upsampled, 3, {2, 0.5, 1}, true)

const winograd_stages PER_ISA(winograd_schemes)[] = {STAGES(f4), STAGES(f6), STAGES(f4_upsampled),
                                                     STAGES(f6_upsampled)};
