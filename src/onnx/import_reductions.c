// Operators that gather along axes, and the norms. The norms come out in fragments, for the passes to put together.
#include "onnx/operators.h"

static tensor without_axes(tensor x, unsigned axes) {
    shape s = {0};
    for (int axis = 0; axis < rank_of(x); axis++)
        if (!(axes >> axis & 1)) s.dims[s.rank++] = dim(x, axis);
    return reshape(x, s);
}

static tensor reduce_axes(importing *c, tensor x) {
    const numbers listed = attribute_or_input(c, "axes", 1);
    const bool all = listed.count <= 0 && !int_attribute(c->node, "noop_with_empty_axes", 0);
    const unsigned axes = all ? ~0u : axis_set(c, listed, rank_of(x));
    const bool rounds = c->parameter == BY_MEAN && !is_float(x); // and so may divide only once
    double count = 1;
    for (int axis = rank_of(x); axis--;)
        if (axes >> axis & 1) {
            count *= dim(x, axis);
            x = reduce(rounds ? BY_SUM : c->parameter, x, axis);
        }
    if (rounds) x = with_number(FN_OVER, x, count);
    return int_attribute(c->node, "keepdims", 1) ? x : without_axes(x, axes);
}

tensor import_reduce(importing *c) {
    return reduce_axes(c, input_at(c, 0));
}

tensor import_reduce_l2(importing *c) {
    return unary(FN_SQRT, reduce_axes(c, binary(FN_TIMES, input_at(c, 0), input_at(c, 0))));
}

tensor import_place(importing *c) {
    const tensor x = input_at(c, 0);
    const int axis = axis_within(c, int_attribute(c->node, "axis", 0), rank_of(x));
    const bool last = int_attribute(c->node, "select_last_index", 0);
    tensor place = reduce(c->parameter, last ? reversed(x, axis) : x, axis);
    if (last) place = binary(FN_MINUS, integer_in(x, dim(x, axis) - 1), place);
    return int_attribute(c->node, "keepdims", 1) ? place : without_axes(place, 1u << axis);
}

tensor import_running_sum(importing *c) {
    const int axis = axis_within(c, integer_at(known_input(c, 1), 0, 0), rank_of(input_at(c, 0)));
    const bool backwards = int_attribute(c->node, "reverse", 0);
    tensor x = move_axis(input_at(c, 0), axis, -1);
    if (backwards) x = reversed(x, -1);
    if (int_attribute(c->node, "exclusive", 0) && all_well(c))
        x = slice(padded(x, rank_of(x) - 1, 1, 0, number_like(x, 0)), -1, 0, dim(x, -1));
    x = running_sum(x);
    return move_axis(backwards ? reversed(x, -1) : x, -1, axis);
}

// Makes one axis of this one and all that follow.
static tensor flattened_from(tensor x, int axis) {
    shape s = shape_of(x);
    s.dims[axis] = shape_product(&s, axis, s.rank);
    s.rank = axis + 1;
    return reshape(x, s);
}

static tensor log_softmax(tensor x) {
    const tensor lowered = binary(FN_MINUS, x, reduce(BY_MAX, x, -1));
    return binary(FN_MINUS, lowered, unary(FN_LOG, reduce(BY_SUM, unary(FN_EXP, lowered), -1)));
}

tensor import_softmax(importing *c) {
    const bool flattens = c->model->opset < 13;
    const tensor x = input_at(c, 0);
    const int axis = axis_within(c, int_attribute(c->node, "axis", flattens ? 1 : -1), rank_of(x));
    const tensor rows = flattens ? flattened_from(x, axis) : move_axis(x, axis, -1);
    const tensor y = c->parameter ? log_softmax(rows) : softmax(rows);
    return flattens ? reshape(y, shape_of(x)) : move_axis(y, -1, axis);
}

static float epsilon_of(const importing *c) {
    return float_attribute(c->node, "epsilon", 1e-5f);
}

static tensor per_channel(tensor x, tensor scale, tensor shift) {
    return add(mul(x, along_axis(scale, 1, rank_of(x))), along_axis(shift, 1, rank_of(x)));
}

tensor import_batch_norm(importing *c) {
    if (int_attribute(c->node, "training_mode", 0)) return lacking(c, "training mode");
    const tensor deviation = unary(FN_SQRT, with_number(FN_PLUS, input_at(c, 4), epsilon_of(c)));
    const tensor factors = binary(FN_OVER, input_at(c, 1), deviation);
    return per_channel(input_at(c, 0), factors, binary(FN_MINUS, input_at(c, 2), mul(input_at(c, 3), factors)));
}

// Before opset 21, GroupNormalization has a scale and a shift for each group.
tensor import_group_norm(importing *c) {
    const tensor x = input_at(c, 0), scale = input_at(c, 1), shift = input_at(c, 2);
    const int groups = int_attribute(c->node, "num_groups", dim(x, 1));
    if (rank_of(x) < 2 || groups < 1 || dim(x, 1) % groups || !count_of(x))
        return reject(c, "%d channels do not make %d groups", dim(x, 1), groups);
    const tensor normal =
        standardise(reshape(x, SHAPE(dim(x, 0), groups, count_of(x) / dim(x, 0) / groups)), epsilon_of(c));
    if (count_of(scale) != dim(x, 1)) return reshape(per_channel(normal, scale, shift), shape_of(x));
    return per_channel(reshape(normal, shape_of(x)), scale, shift);
}

static tensor mean_from(tensor x, int axis) {
    for (int i = rank_of(x); i-- > axis;) x = reduce(BY_MEAN, x, i);
    return x;
}

static tensor root_mean_square(const importing *c, tensor x, int axis) {
    return unary(FN_SQRT, with_number(FN_PLUS, mean_from(mul(x, x), axis), epsilon_of(c)));
}

tensor import_layer_norm(importing *c) {
    const tensor x = input_at(c, 0);
    const int axis = axis_within(c, int_attribute(c->node, "axis", -1), rank_of(x));
    if (wants_output(c, 1) || wants_output(c, 2)) {
        const tensor mean = mean_from(x, axis);
        set_output(c, 1, mean);
        set_output(c, 2, unary(FN_RECIPROCAL, root_mean_square(c, binary(FN_MINUS, x, mean), axis)));
    }
    const tensor scaled =
        mul(reshape(standardise(flattened_from(x, axis), epsilon_of(c)), shape_of(x)), input_at(c, 1));
    return is_given(c, 2) ? add(scaled, input_at(c, 2)) : scaled;
}

tensor import_rms_norm(importing *c) {
    const tensor x = input_at(c, 0);
    const int axis = axis_within(c, int_attribute(c->node, "axis", -1), rank_of(x));
    return mul(binary(FN_OVER, x, root_mean_square(c, x, axis)), input_at(c, 1));
}
