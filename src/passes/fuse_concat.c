// op(concat(a, b) along the channels) => op(x = a, tail = b), so that a skip connection is never copied.
#include "passes/rewrite.h"

static tensor fuse(rewriter *r, const node *n) {
    const node *joined = operand(r, n, 0);
    if (joined->op != OP_CONCAT || joined->attrs.range.axis != joined->type.shape.rank - 1 || n->in[1]) return NO_MATCH;
    node fused = translate(r, n);
    fused.in[0] = r->new_id[joined->in[0]];
    fused.in[1] = r->new_id[joined->in[1]];
    return emit_fused(r, &fused);
}

const pass fuse_concat_pass = {"fuse-concat", .rules = {{OP_CONV, fuse}, {OP_LINEAR, fuse}, {OP_GROUP_AFFINE, fuse}}};
