// Multi-head attention: softmax(q k' / sqrt(head size)) v, with the heads side by side along the channels.
#include "ir/op.h"

#include <math.h>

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
    call->out.type = q->type;
    return true;
}

static double score(const float *query, const float *key, int64_t size) {
    double sum = 0;
    for (int64_t i = 0; i < size; i++) sum += (double)query[i] * key[i];
    return sum / sqrt((double)size);
}

static void reference(const op_call *call, int64_t row) {
    enum { CHUNK = 256 };
    const tensor_view *q = &call->in[ATTENTION_Q], *k = &call->in[ATTENTION_K];
    const int64_t width = extent(q, -1), size = width / call->attrs.attention.heads;
    const int64_t queries = row_count(q) / extent(q, 0), keys = row_count(k) / extent(k, 0);
    const int64_t visible = call->attrs.attention.causal ? min64(row % queries + 1, keys) : keys;
    for (int64_t head = 0; head < width; head += size) {
        const int64_t origin = row / queries * keys * width + head;
        const float *query = (const float *)q->data + row * width + head, *key = (const float *)k->data + origin;
        const float *value = (const float *)call->in[ATTENTION_V].data + origin;
        float *y = (float *)call->out.data + row * width + head;
        double top = -INFINITY;
        for (int64_t j = 0; j < visible; j++) top = fmax(top, score(query, key + j * width, size));
        for (int64_t first = 0; first < size; first += CHUNK) {
            const int64_t count = min64(CHUNK, size - first);
            double sums[CHUNK] = {0}, total = 0;
            for (int64_t j = 0; j < visible; j++) {
                const double weight = exp(score(query, key + j * width, size) - top);
                total += weight;
                for (int64_t i = 0; i < count; i++) sums[i] += weight * value[j * width + first + i];
            }
            for (int64_t i = 0; i < count; i++) y[first + i] = (float)(sums[i] / total);
        }
    }
}

static double flops(const op_call *call) {
    const tensor_view *k = &call->in[ATTENTION_K];
    const int64_t keys = row_count(k) / extent(k, 0);
    return 4 * (double)element_count(&call->out) * (double)keys;
}

const op_descriptor attention_op = {
    .operands = {"q", "k", "v"},
    .fields = {{"heads", FIELD_INT}, {"causal", FIELD_INT}},
    .flags = OP_KEEPS_BATCH,
    .infer = infer,
    .reference = reference,
    .flops = flops,
};
