#include "passes/match.h"

#include "base/half.h"

#include <math.h>

tensor new_operand(rewriter *r, const node *n, int slot) {
    return (tensor){&r->builder, r->new_id[n->in[slot]]};
}

tensor operand_of(tensor x, int slot) {
    return (tensor){x.builder, node_of(x)->in[slot]};
}

tensor made_by(tensor x, op_id op) {
    return node_of(x)->op == op ? x : NO_TENSOR;
}

tensor made_with(tensor x, function f) {
    const node *n = node_of(x);
    return (n->op == OP_UNARY || n->op == OP_BINARY) && n->attrs.elementwise.function == (int)f ? x : NO_TENSOR;
}

bool has_shape(tensor x, const shape *s) {
    return x.id && shape_equal(&node_of(x)->type.shape, s);
}

static bool only_moves(op_id op) {
    return op == OP_EXPAND || op == OP_RESHAPE || op == OP_TRANSPOSE || op == OP_SLICE || op == OP_REPEAT;
}

bool is_uniform(tensor x, double *value) {
    while (only_moves(node_of(x)->op)) x = operand_of(x, 0);
    const int64_t count = count_of(x);
    if (!made_by(x, OP_CONSTANT).id || !count) return false;
    const tensor_view values = {node_of(x)->type, (void *)node_of(x)->value};
    *value = read_value(&values, 0);
    for (int64_t i = 1; i < count; i++)
        if (read_value(&values, i) != *value) return false;
    return true;
}

bool is_near(double stored, double value) {
    const double narrow = half_to_float(half_from_float((float)value));
    return fabs(stored - value) <= 1e-6 * fabs(value) || fabs(stored - narrow) <= 1e-6 * fabs(value);
}

bool is_number(tensor x, double value) {
    double stored;
    return is_uniform(x, &stored) && is_near(stored, value);
}

tensor unscale_once(tensor x, double *factor) {
    const bool divides = made_with(x, FN_OVER).id && is_float(x);
    if (!divides && !made_by(x, OP_MUL).id) return x;
    for (int side = 0; side < (divides ? 1 : 2); side++) {
        double number;
        if (!is_uniform(operand_of(x, !side), &number) || !has_shape(operand_of(x, side), &node_of(x)->type.shape))
            continue;
        *factor *= divides ? 1 / number : number;
        return operand_of(x, side);
    }
    return x;
}

tensor unscale(tensor x, double *factor) {
    for (tensor inner; (inner = unscale_once(x, factor)).id != x.id;) x = inner;
    return x;
}

bool lies_along(tensor x, const shape *whole, int axis) {
    if (axis >= 0) axis -= whole->rank;
    return x.id && rank_of(x) <= whole->rank && dim(x, axis) == shape_dim(whole, axis) && count_of(x) == dim(x, axis);
}

tensor as_vector(tensor x) {
    return rank_of(x) == 1 ? x : reshape(x, SHAPE(count_of(x)));
}
