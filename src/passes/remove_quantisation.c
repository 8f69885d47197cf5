// dequantise(quantise(x)) => clamp(x)
//
// The int8 kernel rounds each row more finely than the file's one scale would, so only the range is kept. That stays
// where it may stand for a ReLU, and before a layer. Elsewhere it would only hide attention and the norms from the
// passes that follow.
#include "passes/match.h"

static bool same_number(tensor a, tensor b, double *value) {
    double other;
    return is_uniform(a, value) && is_uniform(b, &other) && *value == other;
}

static bool shuffles(op_id op) {
    return op == OP_RESHAPE || op == OP_TRANSPOSE;
}

static const node *before_shuffles(tensor x) {
    while (shuffles(node_of(x)->op)) x = operand_of(x, 0);
    return node_of(x);
}

static tensor remove_pair(rewriter *r, const node *n) {
    const tensor levels = made_by(new_operand(r, n, 0), OP_QUANTISE), x = operand_of(levels, 0);
    double scale, zero;
    if (!levels.id || !is_float(x) || !same_number(operand_of(levels, 1), new_operand(r, n, 1), &scale) ||
        !same_number(operand_of(levels, 2), new_operand(r, n, 2), &zero) || !(scale > 0) ||
        !has_shape(x, &n->type.shape))
        return NO_MATCH;
    const op_attrs *ends = &node_of(levels)->attrs;
    const op_attrs range = {
        .clamp = {(float)((ends->clamp.least - zero) * scale), (float)((ends->clamp.most - zero) * scale)}};
    const node *source = before_shuffles(x);
    const bool is_within = source->op == OP_CLAMP && source->attrs.clamp.least >= range.clamp.least &&
                           source->attrs.clamp.most <= range.clamp.most;
    return is_within || source->op == OP_SOFTMAX ? x : emit(r, &(node){OP_CLAMP, {x.id}, range});
}

static tensor drop_ranges(rewriter *r, const node *n) {
    if (n->op == OP_CONV || n->op == OP_LINEAR || n->op == OP_ANY_CONV || shuffles(n->op)) return NO_MATCH;
    node bare = translate(r, n);
    bool dropped = false;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const node *x = node_of(new_operand(r, n, i));
        if (x->op != OP_CLAMP || x->attrs.clamp.least >= 0) continue;
        bare.in[i] = x->in[0];
        dropped = true;
    }
    return dropped ? emit(r, &bare) : NO_MATCH;
}

const pass remove_quantisation_pass = {"remove-quantisation",
                                       .rules = {{OP_DEQUANTISE, remove_pair}, {OP_NONE, drop_ranges}}};
