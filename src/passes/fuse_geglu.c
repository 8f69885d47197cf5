// y = linear(x); y[first half] * gelu(y[second half]) => linear(x, gated)
#include "passes/rewrite.h"

static bool is_half(const node *slice, const node *whole, int which) {
    const int axis = whole->type.shape.rank - 1;
    const int64_t width = whole->type.shape.dims[axis], start = slice->attrs.range.start, end = slice->attrs.range.end;
    return slice->attrs.range.axis == axis && 2 * start == which * width && 2 * (end - start) == width;
}

static tensor fuse(rewriter *r, const node *n) {
    for (int side = 0; side < 2; side++) {
        const node *value = sole_operand(r, n, side, OP_SLICE), *gelu = sole_operand(r, n, !side, OP_ACTIVATE);
        const node *gate = gelu && gelu->attrs.activate.act == ACT_GELU ? sole_operand(r, gelu, 0, OP_SLICE) : NULL;
        if (!value || !gate || value->in[0] != gate->in[0]) continue;
        const node *both = operand(r, value, 0);
        if (both->op != OP_LINEAR || both->uses != 2 || both->attrs.dense.gated || both->in[DENSE_ADDEND]) continue;
        if (!is_half(value, both, 0) || !is_half(gate, both, 1)) continue;
        node gated = translate(r, both);
        gated.attrs.dense.gated = true;
        return emit_fused(r, &gated);
    }
    return NO_MATCH;
}

const pass fuse_geglu_pass = {"fuse-geglu", .rules = {{OP_MUL, fuse}}};
