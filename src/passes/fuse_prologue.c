// dense(group_norm(x, act)) => dense(x, affine = group_affine(x), act)
//
// The normalised tensor is then never written: the layer normalises what it reads.
#include "passes/rewrite.h"

static tensor fuse(rewriter *r, const node *n) {
    const node *norm = sole_operand(r, n, DENSE_X, OP_GROUP_NORM);
    if (!norm || n->in[DENSE_AFFINE] || n->in[DENSE_TAIL] || n->attrs.dense.act != ACT_NONE) return NO_MATCH;
    node affine = translate(r, norm), fused = translate(r, n);
    affine.op = OP_GROUP_AFFINE;
    affine.attrs.norm.act = ACT_NONE;
    fused.in[DENSE_X] = affine.in[NORM_X];
    if (affine.in[NORM_LIKE]) affine.in[NORM_X] = affine.in[NORM_LIKE];
    affine.in[NORM_LIKE] = 0;
    fused.in[DENSE_AFFINE] = emit_fused(r, &affine).id;
    fused.attrs.dense.act = norm->attrs.norm.act;
    return fused.in[DENSE_AFFINE] ? emit_fused(r, &fused) : NO_MATCH;
}

const pass fuse_prologue_pass = {"fuse-prologue", .rules = {{OP_CONV, fuse}, {OP_LINEAR, fuse}}};
