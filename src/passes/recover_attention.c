// softmax(scale q k' + mask) v => attention(q, k, v), with the shuffles that put the heads side by side. Those undo the
// export's own, so remove-shuffles leaves neither.
#include "passes/match.h"

#include <math.h>

static const double HIDDEN = -65000;   // in fp16 and fp32 alike, a score this far down has no weight
static const double ABSORBING = -1e30; // adding this to a score is the same as putting it in the score's place

typedef struct {
    tensor q, keys_across, mask;
    double scale;
} scores;

// PyTorch guards against rows that are masked throughout, as our op does: where(is_nan(p), 0, p).
static tensor unguard(tensor p) {
    const tensor plain = operand_of(made_by(p, OP_SELECT), 2);
    return same_tensor(operand_of(made_with(operand_of(p, 0), FN_IS_NAN), 0), plain) && is_number(operand_of(p, 1), 0)
               ? plain
               : p;
}

static tensor without_idle_reshapes(tensor x, const shape *wanted) {
    tensor inner = x;
    while (made_by(inner, OP_RESHAPE).id) inner = operand_of(inner, 0);
    return dim(inner, -1) == shape_dim(wanted, -1) && dim(inner, -2) == shape_dim(wanted, -2) ? inner : x;
}

static bool match_product(tensor x, const shape *whole, scores *s) {
    s->scale = 1;
    const tensor product = made_by(unscale(without_idle_reshapes(x, whole), &s->scale), OP_MATMUL);
    s->q = unscale(operand_of(product, 0), &s->scale);
    s->keys_across = unscale(operand_of(product, 1), &s->scale);
    return product.id && count_of(product) == shape_count(whole) && s->scale != 0 && isfinite(s->scale);
}

// Leaves in *masked the tensor whose shape the mask broadcasts to.
static bool match_scores(tensor x, scores *s, tensor *masked) {
    const shape whole = shape_of(x);
    *masked = x = without_idle_reshapes(x, &whole);
    if (match_product(x, &whole, s)) return true;
    for (int side = 0; side < 2 && made_by(x, OP_ADD).id; side++) {
        if (!match_product(operand_of(x, side), &whole, s)) continue;
        s->mask = operand_of(x, !side);
        return true;
    }
    // where(condition, scores, fill), or the other way round
    for (int side = 1; side <= 2 && made_by(x, OP_SELECT).id; side++) {
        double fill;
        if (!is_uniform(operand_of(x, 3 - side), &fill) || fill > ABSORBING ||
            !match_product(operand_of(x, side), &whole, s))
            continue;
        const tensor open = number_like(x, 0), shut = number_like(x, fill);
        s->mask = choose(operand_of(x, 0), side == 1 ? open : shut, side == 1 ? shut : open);
        return true;
    }
    return false;
}

static bool is_causal(tensor mask, int length) {
    while (made_by(mask, OP_REPEAT).id || made_by(mask, OP_EXPAND).id) mask = operand_of(mask, 0);
    if (!made_by(mask, OP_CONSTANT).id || dim(mask, -1) != length || dim(mask, -2) != length) return false;
    const float *values = node_of(mask)->value;
    for (int64_t i = 0, count = count_of(mask); i < count; i++) {
        const int64_t query = i / length % length, key = i % length;
        const bool fits = key > query ? values[i] <= HIDDEN : values[i] == 0;
        if (!fits) return false;
    }
    return true;
}

// Any divisor of the number of matrices would be right. That of the export makes the shuffles cancel.
static int count_heads(tensor q) {
    const tensor apart = operand_of(made_by(q, OP_RESHAPE), 0);
    if (rank_of(q) > 3) return dim(q, -3);
    return rank_of(apart) == 4 && dim(apart, -1) == dim(q, -1) && dim(apart, -2) == dim(q, -2) ? dim(apart, 1) : 1;
}

static int64_t matrix_count(tensor x) {
    return count_of(x) / dim(x, -1) / dim(x, -2);
}

static tensor by_heads(tensor x, int heads) {
    return reshape(x, SHAPE(matrix_count(x) / heads, heads, dim(x, -2), dim(x, -1)));
}

static bool same_matrices(tensor a, tensor b) {
    return matrix_count(a) == matrix_count(b);
}

// NO_TENSOR for a mask that varies in a way that [batch, heads, queries, keys] cannot say.
static tensor fit_mask(tensor mask, tensor masked, int heads) {
    if (dim(mask, -1) != dim(masked, -1)) return NO_TENSOR;
    if (rank_of(masked) == 4 && dim(masked, 1) == heads) return mask;
    if (matrix_count(mask) == 1) return by_heads(mask, 1);
    return same_matrices(mask, masked) ? by_heads(mask, heads) : NO_TENSOR;
}

// The usual one is 0 in the op. A file may hold it, its inverse, or its root for each of q and k, rounded to fp16.
static float stated_scale(double scale, int head_size) {
    const double usual = 1 / sqrt(head_size);
    const bool is_usual = is_near(scale, usual) || is_near(1 / scale, 1 / usual) || is_near(sqrt(scale), sqrt(usual));
    return is_usual ? 0 : (float)scale;
}

static tensor recover(rewriter *r, const node *n) {
    const tensor weights = made_by(unguard(new_operand(r, n, 0)), OP_SOFTMAX), v = new_operand(r, n, 1);
    scores s = {0};
    tensor masked;
    if (!weights.id || !count_of(weights) || !count_of(v) || !match_scores(operand_of(weights, 0), &s, &masked))
        return NO_MATCH;
    if (dim(v, -1) != dim(s.q, -1) || shape_count(&n->type.shape) != count_of(s.q)) return NO_MATCH;
    if (!same_matrices(s.q, weights) || !same_matrices(s.keys_across, weights) || !same_matrices(v, weights))
        return NO_MATCH;
    const int heads = count_heads(s.q);
    node fused = {OP_ATTENTION, .attrs.attention = {heads, .scale = stated_scale(s.scale, dim(v, -1))},
                  .name = node_of(weights)->name};
    fused.attrs.attention.causal = dim(v, -2) == dim(s.q, -2) && is_causal(s.mask, dim(v, -2));
    if (s.mask.id && !fused.attrs.attention.causal) {
        fused.in[ATTENTION_MASK] = fit_mask(s.mask, masked, heads).id;
        if (!fused.in[ATTENTION_MASK]) return NO_MATCH;
    }
    fused.in[ATTENTION_Q] = join_heads(by_heads(s.q, heads)).id;
    fused.in[ATTENTION_K] = join_heads(by_heads(move_axis(s.keys_across, -1, -2), heads)).id;
    fused.in[ATTENTION_V] = join_heads(by_heads(v, heads)).id;
    const tensor y = emit(r, &fused);
    return y.id ? reshape(split_heads(y, heads), n->type.shape) : NO_MATCH;
}

const pass recover_attention_pass = {"recover-attention", .rules = {{OP_MATMUL, recover}}};
