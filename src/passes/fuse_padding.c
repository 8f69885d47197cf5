// conv(x with a border of zeros) => conv(x, more padding)
#include "passes/match.h"

enum { DOWN = 1, ACROSS = 2 }; // a picture's axes
enum { BEFORE, AFTER };        // a concat's operands

static tensor fuse(rewriter *r, const node *n) {
    int border[ACROSS + 1][2] = {0};
    tensor x = new_operand(r, n, DENSE_X);
    while (made_by(x, OP_CONCAT).id) {
        const int axis = node_of(x)->attrs.range.axis, side = is_number(operand_of(x, AFTER), 0) ? AFTER : BEFORE;
        if ((axis != DOWN && axis != ACROSS) || !is_number(operand_of(x, side), 0)) break;
        border[axis][side] += dim(operand_of(x, side), axis);
        x = operand_of(x, !side);
    }
    const int before = border[DOWN][BEFORE], after = border[DOWN][AFTER];
    if (before != border[ACROSS][BEFORE] || after != border[ACROSS][AFTER] || !(before || after)) return NO_MATCH;
    if (n->in[DENSE_TAIL] || n->in[DENSE_AFFINE] || n->attrs.dense.upsample) return NO_MATCH;
    node fused = translate(r, n);
    fused.in[DENSE_X] = x.id;
    fused.attrs.dense.pad_before += before;
    fused.attrs.dense.pad_after += after;
    return emit_fused(r, &fused);
}

const pass fuse_padding_pass = {"fuse-padding", .rules = {{OP_CONV, fuse}}};
