// The operators of quantised graphs. Where they are spelled out, they are exact.
#include "onnx/operators.h"
#include "onnx/quantised.h"

static tensor scaling(op_id op, tensor x, tensor scale, tensor zero, op_attrs attrs) {
    return builder_add(x.builder, &(node){op, {x.id, scale.id, zero.id}, attrs});
}

static tensor by_axis(const importing *c, int slot, tensor x, int axis) {
    const tensor given = is_given(c, slot) ? input_at(c, slot) : integer_in(x, 0);
    if (count_of(given) == 1) return reshape(given, (shape){0});
    return rank_of(given) > 1 ? given : along_axis(given, axis_within(c, axis, rank_of(x)), rank_of(x));
}

tensor import_scaling(importing *c) {
    const tensor x = input_at(c, 0);
    const int axis = int_attribute(c->node, "axis", 1);
    op_attrs attrs = {0};
    if (int_attribute(c->node, "block_size", 0)) return lacking(c, "scales by blocks");
    if (c->parameter == OP_QUANTISE && !level_range(c->node, &attrs.clamp.least, &attrs.clamp.most))
        return lacking(c, "levels of other than 8 bits");
    return scaling(c->parameter, x, by_axis(c, 1, x, axis), by_axis(c, 2, x, axis), attrs);
}

static bool only_multiplies(const onnx_value *v) {
    return v && v->uses == v->uses_as_levels;
}

// The int8 kernel finds a range for each row itself. So where the levels only go into products, and the scale is there
// to be put back, the floats may stand for them, with a scale of one.
tensor import_dynamic_quantise(importing *c) {
    const onnx_node *n = c->node;
    const tensor x = input_at(c, 0), all = reshape(x, SHAPE(count_of(x)));
    if (n->out_count == 3 && only_multiplies(n->out[0]) && only_multiplies(n->out[2]) && wants_output(c, 1)) {
        set_output(c, 1, number_like(x, 1));
        set_output(c, 2, integer_in(x, 0));
        return x;
    }
    const op_attrs levels = {.clamp = {0, UINT8_MAX}};
    const tensor least = reshape(with_number(FN_MIN, reduce(BY_MIN, all, 0), 0), (shape){0});
    const tensor most = reshape(with_number(FN_MAX, reduce(BY_MAX, all, 0), 0), (shape){0});
    const tensor width = binary(FN_MINUS, most, least);
    const tensor scale =
        choose(with_number(FN_EQUAL, width, 0), number_like(x, 1), with_number(FN_OVER, width, UINT8_MAX));
    const tensor zero = scaling(OP_QUANTISE, unary(FN_NEGATE, least), scale, integer_in(x, 0), levels);
    set_output(c, 1, scale);
    set_output(c, 2, zero);
    return scaling(OP_QUANTISE, x, scale, zero, levels);
}

static tensor centred(const importing *c, int slot, int axis) {
    const tensor x = input_at(c, slot);
    return is_float(x) ? x
                       : scaling(OP_DEQUANTISE, x, unary(FN_TO_FLOAT, integer_in(x, 1)), by_axis(c, 2 + slot, x, axis),
                                 (op_attrs){0});
}

tensor import_integer_product(importing *c) {
    const bool convolves = c->parameter;
    const tensor x = centred(c, 0, convolves ? 1 : -2);
    const tensor kernel = c->node->kernel ? input_at(c, 1) : centred(c, 1, convolves ? 0 : -1);
    const tensor y = convolves ? conv_with(c, x, kernel, NO_TENSOR, false) : product_with(c, x, kernel, NO_TENSOR);
    return is_float(input_at(c, 0)) ? y : unary(FN_TO_INTEGER, unary(FN_ROUND, y));
}
