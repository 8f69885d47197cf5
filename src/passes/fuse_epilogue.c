// dense(x) + b => dense(x, bias = b) for a vector, and dense(x, addend = b) for a residual or a time embedding.
#include "passes/rewrite.h"

static tensor absorb(rewriter *r, const node *sum, int side) {
    const node *dense = operand(r, sum, side), *other = operand(r, sum, !side);
    if ((dense->op != OP_CONV && dense->op != OP_LINEAR) || dense->uses != 1) return NO_MATCH;
    if (!type_equal(&dense->type, &sum->type) || dense->invariant != sum->invariant) return NO_MATCH;
    const bool as_bias = other->type.shape.rank == 1 && !dense->in[DENSE_BIAS] && !dense->attrs.dense.gated;
    const int slot = as_bias ? DENSE_BIAS : DENSE_ADDEND;
    if (dense->in[slot]) return NO_MATCH;
    node fused = translate(r, dense);
    fused.in[slot] = r->new_id[sum->in[!side]];
    return emit_fused(r, &fused);
}

static tensor fuse(rewriter *r, const node *sum) {
    const tensor fused = absorb(r, sum, 1);
    return fused.id ? fused : absorb(r, sum, 0);
}

const pass fuse_epilogue_pass = {"fuse-epilogue", .rules = {{OP_ADD, fuse}}};
