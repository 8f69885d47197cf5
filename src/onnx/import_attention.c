// The fused forms of attention. They come out in fragments, and the passes put together those that our kernel covers.
#include "onnx/operators.h"

#include <math.h>

// All are [batch, heads, tokens, size]. The mask is added to the scores, and is optional.
static tensor attend(const importing *c, tensor q, tensor k, tensor v, tensor mask, bool causal) {
    const float stated = float_attribute(c->node, "scale", 0);
    tensor scores = with_number(FN_TIMES, matmul(q, move_axis(k, -1, -2)), stated ? stated : 1 / sqrt(dim(q, -1)));
    if (causal) {
        const tensor later = binary(FN_MORE, counting(q, dim(k, 2), 1), along_axis(counting(q, dim(q, 2), 1), 0, 2));
        const tensor hidden = choose(later, number_like(q, -INFINITY), number_like(q, 0));
        mask = mask.id ? add(mask, hidden) : hidden;
    }
    const tensor weights = softmax(mask.id ? add(scores, mask) : scores);
    // A query whose keys are all masked gets zeros.
    return matmul(mask.id ? choose(unary(FN_IS_NAN, weights), number_like(q, 0), weights) : weights, v);
}

// Each head of the keys or the values may serve several of the queries'.
static tensor shared_among(tensor x, int heads) {
    const int64_t own = dim(x, 1), size = (int64_t)dim(x, 2) * dim(x, 3);
    if (own == heads || !own) return x;
    const tensor copies = expand(reshape(x, SHAPE(dim(x, 0), own, 1, size)), SHAPE(heads / own, size));
    return reshape(copies, SHAPE(dim(x, 0), heads, dim(x, 2), dim(x, 3)));
}

tensor import_attention(importing *c) {
    tensor q = input_at(c, 0), k = input_at(c, 1), v = input_at(c, 2), mask = input_at(c, 3);
    const bool joined = rank_of(q) == 3;
    if (float_attribute(c->node, "softcap", 0) != 0) return lacking(c, "a soft cap");
    if (int_attribute(c->node, "left_window_size", -1) >= 0 || int_attribute(c->node, "right_window_size", -1) >= 0)
        return lacking(c, "a sliding window");
    if (joined) {
        const int shared = int_attribute(c->node, "kv_num_heads", 0);
        q = split_heads(q, int_attribute(c->node, "q_num_heads", 0));
        k = split_heads(k, shared);
        v = split_heads(v, shared);
    }
    if (mask.id && !is_float(mask)) mask = choose(mask, number_like(q, 0), number_like(q, -INFINITY));
    if (mask.id && rank_of(mask) && dim(mask, -1) < dim(k, 2) && c->model->opset > 23)
        mask = padded(mask, rank_of(mask) - 1, 0, dim(k, 2) - dim(mask, -1), number_like(q, -INFINITY));
    const tensor y = attend(c, q, shared_among(k, dim(q, 1)), shared_among(v, dim(q, 1)), mask,
                            int_attribute(c->node, "is_causal", 0));
    return joined ? join_heads(y) : y;
}

// ONNX Runtime's: each item's length, or ones and zeros for its keys or for its queries and keys.
static tensor padding_mask(const importing *c, tensor given, tensor k) {
    const int batch = dim(k, 0), keys = dim(k, 2);
    if (rank_of(given) > 3 || dim(given, 0) != batch) return lacking(c, "this kind of mask");
    const tensor kept = rank_of(given) == 1
                            ? binary(FN_LESS, counting(k, keys, 1), along_axis(given, 0, 4))
                            : reshape(given, SHAPE(batch, 1, rank_of(given) == 3 ? dim(given, 1) : 1, keys));
    return choose(kept, number_like(k, 0), number_like(k, float_attribute(c->node, "mask_filter_value", -10000)));
}

// All are [batch, tokens, heads * size].
static tensor attend_as_microsoft(const importing *c, const tensor qkv[3], int padding_slot) {
    const int heads = int_attribute(c->node, "num_heads", 0), bias_slot = 5;
    if (int_attribute(c->node, "do_rotary", 0)) return lacking(c, "rotary embeddings");
    const tensor q = split_heads(qkv[0], heads), k = split_heads(qkv[1], heads);
    const bool causal = int_attribute(c->node, "unidirectional", 0);
    if (causal && dim(q, 2) != dim(k, 2)) return lacking(c, "a causal mask between sequences of two lengths");
    tensor mask = is_given(c, padding_slot) ? padding_mask(c, input_at(c, padding_slot), k) : NO_TENSOR;
    if (is_given(c, bias_slot)) mask = mask.id ? add(mask, input_at(c, bias_slot)) : input_at(c, bias_slot);
    return join_heads(attend(c, q, k, split_heads(qkv[2], heads), mask, causal));
}

// Cuts the next piece off the last axis.
static tensor next_piece(tensor x, int *start, int size) {
    const int first = *start;
    *start = (int)clamp64((int64_t)first + size, 0, INT32_MAX);
    return slice(x, -1, first, *start);
}

tensor import_projected_attention(importing *c) {
    const tensor all = product_with(c, input_at(c, 0), input_at(c, 1), input_at(c, 2));
    const numbers sizes = listed_attribute(c, "qkv_hidden_sizes");
    tensor qkv[3];
    for (int i = 0, start = 0; i < 3; i++) qkv[i] = next_piece(all, &start, integer_at(sizes, i, dim(all, -1) / 3));
    return attend_as_microsoft(c, qkv, 3);
}

// From [batch, tokens, heads, two or three, size].
static tensor unpacked(tensor packed, int which) {
    const shape joined = SHAPE(dim(packed, 0), dim(packed, 1), (int64_t)dim(packed, 2) * dim(packed, 4));
    return reshape(slice(packed, 3, which, which + 1), joined);
}

tensor import_multi_head_attention(importing *c) {
    tensor qkv[3] = {input_at(c, 0), input_at(c, 1), input_at(c, 2)};
    const int first_packed = rank_of(qkv[0]) == 5 ? 0 : rank_of(qkv[1]) == 5 ? 1 : 3;
    for (int i = 2; i >= first_packed; i--) qkv[i] = unpacked(qkv[first_packed], i - first_packed);
    if (rank_of(qkv[1]) != 3 || rank_of(qkv[2]) != 3) return lacking(c, "keys and values in this form");
    for (int i = 0, start = 0; is_given(c, 3) && i < 3; i++)
        qkv[i] = add(qkv[i], next_piece(input_at(c, 3), &start, dim(qkv[i], -1)));
    return attend_as_microsoft(c, qkv, 4);
}
