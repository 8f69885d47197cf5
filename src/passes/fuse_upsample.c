// conv(upsample(x)) => conv(x, upsample)
#include "passes/rewrite.h"

static tensor fuse(rewriter *r, const node *n) {
    const node *doubled = sole_operand(r, n, DENSE_X, OP_UPSAMPLE);
    if (!doubled || n->attrs.dense.upsample || n->in[DENSE_TAIL]) return NO_MATCH;
    node fused = translate(r, n);
    fused.in[DENSE_X] = r->new_id[doubled->in[0]];
    fused.attrs.dense.upsample = true;
    fused.attrs.dense.crop_height = (int32_t)(doubled->type.shape.dims[1] % 2);
    fused.attrs.dense.crop_width = (int32_t)(doubled->type.shape.dims[2] % 2);
    return emit_fused(r, &fused);
}

const pass fuse_upsample_pass = {"fuse-upsample", .rules = {{OP_CONV, fuse}}};
