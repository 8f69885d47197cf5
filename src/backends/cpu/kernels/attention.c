// Attention with a running softmax, so that the score matrix never exists.
//
// Queries lie along the vector lanes. Maxima and sums over the keys then need no work across lanes, and any head size
// fills the vectors. A piece takes a few strips of one head's queries past every block of its keys.
#include "backends/cpu/kernels/kernels.h"

#include <float.h>
#include <math.h>

enum {
    VECS = 3,
    STRIP = VECS * LANES, // queries
    ROWS = ATTENTION_ROWS,
    KEYS = 64, // in a block
    SLICE = 8, // keys and values are packed as [head size / SLICE][KEYS][SLICE]
    MAX_STRIPS = 32,
};

typedef struct {
    const op_call *call;
    int64_t heads, head_size, depth; // the depth is the head size, padded to whole slices
    int64_t width, queries, keys;
    int64_t strips, pieces_per_head, strip_floats, scratch_floats;
    float *scratch;
} attention_job;

typedef struct {
    vec top[VECS], total[VECS]; // the largest score so far, and the sum of 2^(score - top)
    float data[];               // the queries, then the weighted sums of the values: each [depth][STRIP]
} strip_state;

static attention_job plan_attention(const target *t, const step *s) {
    const tensor_view *q = &s->call.in[ATTENTION_Q], *k = &s->call.in[ATTENTION_K];
    attention_job j = {.call = &s->call, .heads = s->call.attrs.attention.heads, .width = extent(q, -1)};
    j.head_size = j.width / j.heads;
    j.depth = round_up(j.head_size, SLICE);
    j.queries = rows_per_item(q);
    j.keys = rows_per_item(k);
    j.strips = ceil_div(j.queries, STRIP);
    j.strip_floats = round_up((2 + 2 * j.depth) * STRIP, PANEL);
    const int64_t in_cache = clamp64(cache_budget(t->l2_bytes, s) / 2 / (j.strip_floats * 4), 8, MAX_STRIPS);
    const int64_t for_balance = ceil_div(8 * (int64_t)t->threads, j.heads * extent(q, 0));
    j.pieces_per_head = min64(j.strips, max64(ceil_div(j.strips, in_cache), for_balance));
    j.scratch_floats = KEYS * (STRIP + 2 * j.depth) + ceil_div(j.strips, j.pieces_per_head) * j.strip_floats;
    return j;
}

// sums[row][query] += sum over i of a[row * row_stride + i * step] * b[i][query]
INLINE void multiply(vec sums[ROWS][VECS], const float *a, int row_stride, int step, const float *b, int count) {
    UNROLL
    for (int i = 0; i < count; i++) {
        UNROLL
        for (int row = 0; row < ROWS; row++) {
            const vec x = vsplat(a[row * row_stride + i * step]);
            UNROLL
            for (int v = 0; v < VECS; v++) sums[row][v] = vfma(x, vload(b + i * STRIP + v * LANES), sums[row][v]);
        }
    }
}

INLINE void store_sums(vec sums[ROWS][VECS], float *to) {
    UNROLL
    for (int i = 0; i < ROWS * VECS; i++) vstore(to + i * LANES, sums[i / VECS][i % VECS]);
}

static void score_keys(const float *keys, int64_t count, int64_t depth, const float *queries, float *scores) {
    for (int64_t key = 0; key < count; key += ROWS) {
        vec sums[ROWS][VECS];
        UNROLL
        for (int i = 0; i < ROWS * VECS; i++) sums[i / VECS][i % VECS] = vsplat(0);
        for (int64_t d = 0; d < depth; d += SLICE)
            multiply(sums, keys + d * KEYS + key * SLICE, SLICE, 1, queries + d * STRIP, SLICE);
        store_sums(sums, scores + key * STRIP);
    }
}

static void hide_later_keys(float *scores, int64_t count, int64_t first_key, int64_t first_query) {
    for (int64_t key = 0; key < count; key++)
        for (int64_t query = 0; query < min64(STRIP, first_key + key - first_query); query++)
            scores[key * STRIP + query] = -INFINITY;
}

// Minus infinity becomes BLIND, which no finite mask reaches, and which keeps the running softmax free of NaN.
#define BLIND (-FLT_MAX)

static void add_mask(float *scores, int64_t count, const float *mask, int64_t queries, int64_t query_stride) {
    for (int64_t query = 0; query < queries; query++, mask += query_stride)
        for (int64_t key = 0; key < count; key++) {
            float *score = &scores[key * STRIP + query];
            const float added = mask[key] * LOG2_E;
            *score = mask[key] == -INFINITY ? BLIND : *score + (added < BLIND / 2 ? BLIND / 2 : added);
        }
}

// The floor keeps products clear of subnormal numbers, which some processors take far longer over.
INLINE vec weight_of(vec score, vec top) {
    return vexp2(vmax(vsplat(-80), score - top));
}

// Turns scores into weights, and gives the factor by which earlier weights shrink.
static void weigh_scores(strip_state *strip, float *scores, int64_t count, vec shrink[VECS]) {
    vec top[VECS], total[VECS];
    UNROLL
    for (int v = 0; v < VECS; v++) {
        top[v] = strip->top[v];
        total[v] = vsplat(0);
    }
    for (int64_t key = 0; key < count; key++) {
        UNROLL
        for (int v = 0; v < VECS; v++) top[v] = vmax(top[v], vload(scores + key * STRIP + v * LANES));
    }
    for (float *row = scores; row < scores + count * STRIP; row += STRIP) {
        UNROLL
        for (int v = 0; v < VECS; v++) {
            const vec weight = weight_of(vload(row + v * LANES), top[v]);
            vstore(row + v * LANES, weight);
            total[v] += weight;
        }
    }
    UNROLL
    for (int v = 0; v < VECS; v++) {
        shrink[v] = weight_of(strip->top[v], top[v]);
        strip->total[v] = vfma(strip->total[v], shrink[v], total[v]);
        strip->top[v] = top[v];
    }
}

static void add_values(const float *values, int64_t count, int64_t depth, const float *weights, const vec shrink[VECS],
                       float *results) {
    for (int64_t d = 0; d < depth; d += ROWS, results += ROWS * STRIP) {
        const float *columns = values + d / SLICE * SLICE * KEYS + d % SLICE;
        vec sums[ROWS][VECS];
        UNROLL
        for (int i = 0; i < ROWS * VECS; i++) sums[i / VECS][i % VECS] = vload(results + i * LANES) * shrink[i % VECS];
        int64_t key = 0;
        for (; key + 8 <= count; key += 8) multiply(sums, columns + key * SLICE, 1, SLICE, weights + key * STRIP, 8);
        for (; key < count; key++) multiply(sums, columns + key * SLICE, 1, SLICE, weights + key * STRIP, 1);
        store_sums(sums, results);
    }
}

static void pack_block(const attention_job *j, const float *from, int64_t count, float *to) {
    const int64_t whole = j->head_size / SLICE * SLICE;
    if (count < KEYS || whole < j->depth) memset(to, 0, j->depth * KEYS * sizeof(float));
    for (int64_t key = 0; key < count; key++, from += j->width, to += SLICE) {
        for (int64_t d = 0; d < whole; d += SLICE) memcpy(to + d * KEYS, from + d, SLICE * sizeof(float));
        for (int64_t d = whole; d < j->head_size; d++) to[whole * KEYS + d - whole] = from[d];
    }
}

static void prefetch_rows(const attention_job *j, const float *from, int64_t first, int64_t end) {
    for (int64_t row = first; row < end; row++) {
        for (int64_t d = 0; d < j->head_size; d += PANEL) prefetch_far(from + row * j->width + d);
        prefetch_far(from + row * j->width + j->head_size - 1);
    }
}

static void begin_strip(const attention_job *j, const float *q, int64_t count, strip_state *strip) {
    const float scale = LOG2_E * attention_scale(j->call);
    memset(strip, 0, j->strip_floats * sizeof(float));
    for (int v = 0; v < VECS; v++) strip->top[v] = vsplat(-INFINITY);
    prefetch_rows(j, q, STRIP, 2 * STRIP);
    for (int64_t query = 0; query < count; query++)
        for (int64_t d = 0; d < j->head_size; d++) strip->data[d * STRIP + query] = q[query * j->width + d] * scale;
}

static void end_strip(const attention_job *j, const strip_state *strip, int64_t count, float *y) {
    const float *results = strip->data + j->depth * STRIP;
    prefetch_rows(j, y, STRIP, 2 * STRIP);
    for (int64_t query = 0; query < count; query++) {
        const bool blind = strip->top[query / LANES][query % LANES] == BLIND;
        const float scale = blind ? 0 : 1 / strip->total[query / LANES][query % LANES];
        for (int64_t d = 0; d < j->head_size; d++) y[query * j->width + d] = results[d * STRIP + query] * scale;
    }
}

static void run_piece(void *job, int64_t piece, int thread) {
    const attention_job *j = job;
    const int64_t part = piece % j->pieces_per_head, head = piece / j->pieces_per_head % j->heads;
    const int64_t item = piece / j->pieces_per_head / j->heads;
    const int64_t first = share_start(j->strips, j->pieces_per_head, part);
    const int64_t strips = share_start(j->strips, j->pieces_per_head, part + 1) - first;
    const int64_t query_origin = (item * j->queries + first * STRIP) * j->width + head * j->head_size;
    const int64_t key_origin = item * j->keys * j->width + head * j->head_size;
    const float *q = (const float *)j->call->in[ATTENTION_Q].data + query_origin;
    const float *k = (const float *)j->call->in[ATTENTION_K].data + key_origin;
    const float *v = (const float *)j->call->in[ATTENTION_V].data + key_origin;
    float *y = (float *)j->call->out.data + query_origin;
    float *scores = j->scratch + thread * j->scratch_floats, *keys = scores + KEYS * STRIP;
    float *values = keys + KEYS * j->depth, *states = values + KEYS * j->depth;
    const float *mask = attention_mask(j->call, item, head, first * STRIP);
    const int64_t mask_stride = extent(&j->call->in[ATTENTION_MASK], -2) > 1 ? j->keys : 0;

    for (int64_t s = 0; s < strips; s++)
        begin_strip(j, q + s * STRIP * j->width, min64(STRIP, j->queries - (first + s) * STRIP),
                    (strip_state *)(states + s * j->strip_floats));
    for (int64_t key = 0; key < j->keys; key += KEYS) {
        const int64_t count = min64(KEYS, j->keys - key), coming = min64(KEYS, j->keys - key - count);
        pack_block(j, k + key * j->width, count, keys);
        pack_block(j, v + key * j->width, count, values);
        for (int64_t s = 0; s < strips; s++) {
            strip_state *strip = (strip_state *)(states + s * j->strip_floats);
            const int64_t from = key + KEYS + share_start(coming, strips, s);
            const int64_t to = key + KEYS + share_start(coming, strips, s + 1);
            vec shrink[VECS];
            prefetch_rows(j, k, from, to);
            score_keys(keys, count, j->depth, strip->data, scores);
            if (mask)
                add_mask(scores, count, mask + s * STRIP * mask_stride + key,
                         min64(STRIP, j->queries - (first + s) * STRIP), mask_stride);
            if (j->call->attrs.attention.causal) hide_later_keys(scores, count, key, (first + s) * STRIP);
            prefetch_rows(j, v, from, to);
            weigh_scores(strip, scores, count, shrink);
            add_values(values, count, j->depth, scores, shrink, strip->data + j->depth * STRIP);
        }
    }
    for (int64_t s = 0; s < strips; s++)
        end_strip(j, (strip_state *)(states + s * j->strip_floats), min64(STRIP, j->queries - (first + s) * STRIP),
                  y + s * STRIP * j->width);
}

static size_t workspace(const target *t, const step *s) {
    return plan_attention(t, s).scratch_floats * t->threads * sizeof(float);
}

static void run(const device *d, const step *s, void *scratch) {
    attention_job j = plan_attention(&d->target, s);
    j.scratch = scratch;
    pool_run(d->threads, extent(&s->call.out, 0) * j.heads * j.pieces_per_head, run_piece, &j);
}

KERNEL(attention) = {OP_ATTENTION, "attention", .workspace = workspace, .run = run, .has_variants = true};
