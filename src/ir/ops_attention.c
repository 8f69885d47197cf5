// Multi-head attention: softmax(scale q k' + mask) v, with the heads side by side along the channels.
//
// The mask broadcasts to [batch, heads, queries, keys]. A query whose every key it makes minus infinity gives zeros.
#include "ir/op.h"

#include <math.h>

float attention_scale(const op_call *call) {
    const int64_t size = extent(&call->in[ATTENTION_Q], -1) / call->attrs.attention.heads;
    return call->attrs.attention.scale ? call->attrs.attention.scale : 1 / sqrtf((float)size);
}

static shape scores_shape(const op_call *call) {
    const tensor_view *q = &call->in[ATTENTION_Q];
    return SHAPE(extent(q, 0), call->attrs.attention.heads, rows_per_item(q), rows_per_item(&call->in[ATTENTION_K]));
}

const float *attention_mask(const op_call *call, int64_t item, int64_t head, int64_t query) {
    const tensor_view *mask = &call->in[ATTENTION_MASK];
    const shape scores = scores_shape(call);
    const int64_t row = (item * scores.dims[1] + head) * scores.dims[2] + query;
    return present(mask) ? (const float *)mask->data + broadcast_start(&mask->type.shape, &scores, row) : NULL;
}

static bool mask_fits(const op_call *call, gesso_error *err) {
    const tensor_view *mask = &call->in[ATTENTION_MASK];
    const shape scores = scores_shape(call);
    shape both = scores;
    return is_plain_f32(mask) && extent(mask, -1) == scores.dims[3] && broadcast_with(&both, &mask->type.shape, err) &&
           shape_equal(&both, &scores);
}

static bool infer(op_call *call, gesso_error *err) {
    const tensor_view *q = &call->in[ATTENTION_Q], *k = &call->in[ATTENTION_K], *v = &call->in[ATTENTION_V];
    const int heads = call->attrs.attention.heads;
    REQUIRE(is_plain_f32(q) && is_plain_f32(k) && q->type.shape.rank >= 3 && k->type.shape.rank >= 3,
            "the operands must be fp32, with three axes or more");
    REQUIRE(type_equal(&k->type, &v->type), "the keys and the values differ in shape");
    REQUIRE(extent(q, 0) == extent(k, 0), "the queries have a batch of %lld, but the keys of %lld",
            (long long)extent(q, 0), (long long)extent(k, 0));
    REQUIRE(extent(q, -1) == extent(k, -1), "the queries and the keys differ in width");
    REQUIRE(heads > 0 && extent(q, -1) % heads == 0, "%lld channels do not make %d heads", (long long)extent(q, -1),
            heads);
    REQUIRE(!present(&call->in[ATTENTION_MASK]) || mask_fits(call, err), "the mask does not fit the scores");
    call->out.type = q->type;
    return true;
}

// One query of one head.
typedef struct {
    const float *query, *keys, *mask;
    int64_t size, stride;
    double scale;
} scoring;

static double score(const scoring *s, int64_t key) {
    double sum = 0;
    for (int64_t i = 0; i < s->size; i++) sum += (double)s->query[i] * s->keys[key * s->stride + i];
    return sum * s->scale + (s->mask ? s->mask[key] : 0);
}

static void reference(const op_call *call, int64_t row) {
    enum { CHUNK = 256 };
    const tensor_view *q = &call->in[ATTENTION_Q], *k = &call->in[ATTENTION_K];
    const int64_t width = extent(q, -1), size = width / call->attrs.attention.heads;
    const int64_t queries = rows_per_item(q), keys = rows_per_item(k);
    const int64_t visible = call->attrs.attention.causal ? min64(row % queries + 1, keys) : keys;
    for (int64_t head = 0; head < width; head += size) {
        const int64_t origin = row / queries * keys * width + head;
        const scoring s = {(const float *)q->data + row * width + head,
                           (const float *)k->data + origin,
                           attention_mask(call, row / queries, head / size, row % queries),
                           size,
                           width,
                           attention_scale(call)};
        const float *value = (const float *)call->in[ATTENTION_V].data + origin;
        float *y = (float *)call->out.data + row * width + head;
        double top = -INFINITY;
        for (int64_t j = 0; j < visible; j++) top = fmax(top, score(&s, j));
        for (int64_t first = 0; first < size; first += CHUNK) {
            const int64_t count = min64(CHUNK, size - first);
            double sums[CHUNK] = {0}, total = 0;
            for (int64_t j = 0; j < visible; j++) {
                const double weight = exp(score(&s, j) - top);
                total += weight;
                for (int64_t i = 0; i < count; i++) sums[i] += weight * value[j * width + first + i];
            }
            for (int64_t i = 0; i < count; i++) y[first + i] = top == -INFINITY ? 0 : (float)(sums[i] / total);
        }
    }
}

static double flops(const op_call *call) {
    return 4 * (double)element_count(&call->out) * (double)rows_per_item(&call->in[ATTENTION_K]);
}

const op_descriptor attention_op = {
    .operands = {"q", "k", "v", "mask?"},
    .fields = {{"heads", FIELD_INT}, {"causal", FIELD_INT}, {"scale", FIELD_FLOAT}},
    .flags = OP_KEEPS_BATCH,
    .infer = infer,
    .reference = reference,
    .flops = flops,
};
