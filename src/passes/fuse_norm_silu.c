// silu(group_norm(x)) => group_norm(x, act = silu)
#include "passes/rewrite.h"

static tensor fuse(rewriter *r, const node *n) {
    const node *norm = sole_operand(r, n, 0, OP_GROUP_NORM);
    if (!norm || norm->attrs.norm.act != ACT_NONE || n->attrs.activate.act != ACT_SILU) return NO_MATCH;
    node fused = translate(r, norm);
    fused.attrs.norm.act = ACT_SILU;
    return emit(r, &fused);
}

const pass fuse_norm_silu_pass = {"fuse-norm-silu", .rules = {{OP_ACTIVATE, fuse}}};
