#include "ir/general.h"

tensor number_like(tensor other, double value) {
    int32_t bits;
    const tensor_view scalar = {{is_float(other) ? DTYPE_F32 : DTYPE_I32}, &bits};
    write_value(&scalar, 0, value);
    return constant((scope){other.builder}, scalar.type.dtype, scalar.type.shape, &bits);
}

tensor integer_in(tensor other, int32_t value) {
    return constant((scope){other.builder}, DTYPE_I32, (shape){0}, &value);
}

tensor counting(tensor other, int64_t count, int64_t step) {
    int32_t *values;
    const tensor all = blank_constant(other.builder, DTYPE_I32, SHAPE(count), (void **)&values);
    for (int64_t i = 0; all.id && i < count; i++) values[i] = (int32_t)clamp64(i * step, INT32_MIN, INT32_MAX);
    return all;
}

tensor unary(function f, tensor x) {
    return apply_op(OP_UNARY, x, NO_TENSOR, (op_attrs){.elementwise = {f}});
}

tensor binary(function f, tensor a, tensor b) {
    if (is_float(a) && is_float(b) && (f == FN_PLUS || f == FN_TIMES)) return f == FN_PLUS ? add(a, b) : mul(a, b);
    return apply_op(OP_BINARY, a, b, (op_attrs){.elementwise = {f}});
}

tensor with_number(function f, tensor x, double value) {
    return binary(f, x, number_like(x, value));
}

tensor choose(tensor condition, tensor yes, tensor no) {
    return builder_add(condition.builder, &(node){OP_SELECT, {condition.id, yes.id, no.id}});
}

tensor expand(tensor x, shape s) {
    return builder_add(x.builder, &(node){OP_EXPAND, {x.id}, .type.shape = s});
}

tensor reduce(reduction by, tensor x, int axis) {
    return apply_op(OP_REDUCE, x, NO_TENSOR, (op_attrs){.reduce = {by, absolute_axis(x, axis)}});
}

tensor running_sum(tensor x) {
    return apply_op(OP_RUNNING_SUM, x, NO_TENSOR, (op_attrs){0});
}

tensor softmax(tensor x) {
    return apply_op(OP_SOFTMAX, x, NO_TENSOR, (op_attrs){0});
}

tensor standardise(tensor x, float epsilon) {
    return apply_op(OP_STANDARDISE, x, NO_TENSOR, (op_attrs){.norm = {epsilon}});
}

tensor matmul(tensor a, tensor b) {
    return apply_op(OP_MATMUL, a, b, (op_attrs){0});
}

tensor take(tensor x, tensor index, int axis) {
    return apply_op(OP_TAKE, x, index, (op_attrs){.range = {absolute_axis(x, axis)}});
}

tensor move_axis(tensor x, int axis, int place) {
    axis = absolute_axis(x, axis);
    place = absolute_axis(x, place);
    return axis == place || !x.id ? x : transpose(x, moving_axis(rank_of(x), axis, place));
}

tensor with_rank(tensor x, int rank) {
    if (rank <= rank_of(x)) return x;
    shape s = {rank};
    for (int axis = 0; axis < rank; axis++) s.dims[axis] = dim(x, axis - rank);
    return reshape(x, s);
}

tensor split_heads(tensor x, int heads) {
    return move_axis(reshape(x, SHAPE(dim(x, 0), dim(x, 1), heads, heads > 0 ? dim(x, 2) / heads : 0)), 2, 1);
}

tensor join_heads(tensor x) {
    return reshape(move_axis(x, 1, 2), SHAPE(dim(x, 0), dim(x, 2), (int64_t)dim(x, 1) * dim(x, 3)));
}
