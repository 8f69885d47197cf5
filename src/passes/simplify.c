// Drops the work that exporters leave behind: x + 0, x / 1, copies of what would broadcast anyway, and slices of what
// has just been joined.
#include "passes/match.h"

static tensor with_shape(tensor x, const shape *s) {
    return has_shape(x, s) ? x : expand(x, *s);
}

// op(expand(a), b) => expand(op(a, b))
static tensor broadcast_later(rewriter *r, const node *n) {
    if (!(op_describe(n->op)->flags & OP_ELEMENTWISE)) return NO_MATCH;
    node small = translate(r, n);
    bool found = false;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const tensor expanded = made_by(new_operand(r, n, i), OP_EXPAND);
        if (!expanded.id) continue;
        small.in[i] = operand_of(expanded, 0).id;
        found = true;
    }
    const tensor result = found ? emit(r, &small) : NO_MATCH;
    if (!result.id) return NO_MATCH;
    const node made = *node_of(result);
    const tensor folded = count_of(result) == 1 ? builder_fold(&r->builder, &made) : NO_TENSOR;
    return with_shape(folded.id ? folded : result, &n->type.shape);
}

// x + 0, x - 0, x * 1, x / 1 => x
static tensor drop_neutral(rewriter *r, const node *n, function f) {
    const bool adds = f == FN_PLUS || f == FN_MINUS, commutes = f == FN_PLUS || f == FN_TIMES;
    if (!adds && f != FN_TIMES && f != FN_OVER) return NO_MATCH;
    for (int side = 0; side < (commutes ? 2 : 1); side++) {
        double number;
        if (is_uniform(new_operand(r, n, !side), &number) && number == (adds ? 0 : 1))
            return with_shape(new_operand(r, n, side), &n->type.shape);
    }
    return NO_MATCH;
}

// slice(slice(x)) => slice(x), and slice(concat(a, b)) => slice(a) or slice(b), where it lies within one.
static tensor narrow_slice(rewriter *r, const node *n) {
    const tensor whole = new_operand(r, n, 0);
    const int axis = n->attrs.range.axis, size = n->attrs.range.end - n->attrs.range.start;
    int start = n->attrs.range.start;
    tensor x = whole;
    while (dim(x, axis) > size && node_of(x)->attrs.range.axis == axis) {
        const int first = dim(operand_of(x, 0), axis);
        if (made_by(x, OP_SLICE).id) {
            start += node_of(x)->attrs.range.start;
            x = operand_of(x, 0);
        } else if (made_by(x, OP_CONCAT).id && start + size <= first) {
            x = operand_of(x, 0);
        } else if (made_by(x, OP_CONCAT).id && start >= first) {
            start -= first;
            x = operand_of(x, 1);
        } else {
            break;
        }
    }
    if (dim(x, axis) == size) return x;
    return same_tensor(x, whole) ? NO_MATCH : slice(x, axis, start, start + size);
}

// For an op that changes nothing if it keeps an operand's shape.
static tensor drop_idle(rewriter *r, const node *n) {
    for (int i = 0; i < 2; i++)
        if (has_shape(new_operand(r, n, i), &n->type.shape)) return new_operand(r, n, i);
    return NO_MATCH;
}

static bool keeps_order(const node *transposition) {
    return transposition->attrs.transpose.order == pack_order(moving_axis(transposition->type.shape.rank, 0, 0));
}

static tensor simplify(rewriter *r, const node *n) {
    switch (n->op) {
    case OP_ADD: return drop_neutral(r, n, FN_PLUS);
    case OP_MUL: return drop_neutral(r, n, FN_TIMES);
    case OP_BINARY: return drop_neutral(r, n, n->attrs.elementwise.function);
    case OP_SLICE: return narrow_slice(r, n);
    case OP_TRANSPOSE: return keeps_order(n) ? new_operand(r, n, 0) : NO_MATCH;
    case OP_EXPAND:
    case OP_RESHAPE:
    case OP_CONCAT: return drop_idle(r, n);
    default: return NO_MATCH;
    }
}

const pass simplify_pass = {"simplify", .rules = {{OP_NONE, simplify}, {OP_NONE, broadcast_later}}};
