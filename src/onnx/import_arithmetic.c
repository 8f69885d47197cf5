// Operators on single elements.
#include "onnx/operators.h"
#include "onnx/stored.h"

#include <math.h>

tensor import_unary(importing *c) {
    return unary(c->parameter, input_at(c, 0));
}

tensor import_fold(importing *c) {
    tensor result = input_at(c, 0);
    for (int i = 1; i < c->node->in_count && is_given(c, i); i++) result = binary(c->parameter, result, input_at(c, i));
    return result;
}

tensor import_mean(importing *c) {
    return with_number(FN_OVER, import_fold(c), c->node->in_count);
}

tensor import_modulo(importing *c) {
    return binary(int_attribute(c->node, "fmod", 0) ? FN_REMAINDER : FN_MODULO, input_at(c, 0), input_at(c, 1));
}

tensor import_where(importing *c) {
    return choose(input_at(c, 0), input_at(c, 1), input_at(c, 2));
}

static tensor as_float(tensor x) {
    return is_float(x) ? x : unary(FN_TO_FLOAT, x);
}

static tensor wrapped(tensor x, int least, int count) {
    return with_number(FN_PLUS, with_number(FN_MODULO, with_number(FN_MINUS, x, least), count), least);
}

// Every float is computed in fp32, so a cast between two kinds rounds nothing.
static tensor cast_to(const importing *c, int to) {
    const tensor x = input_at(c, 0);
    if (dtype_is_float(dtype_of_onnx(to))) return as_float(x);
    if (to == ONNX_BOOL) return unary(FN_TO_TRUTH, x);
    const tensor whole = is_float(x) ? unary(FN_TO_INTEGER, x) : x;
    switch (to) {
    case ONNX_INT32:
    case ONNX_INT64: return whole;
    case ONNX_UINT8: return wrapped(whole, 0, 256);
    case ONNX_INT8: return wrapped(whole, INT8_MIN, 256);
    default: return lacking(c, "a cast to %s", onnx_type_name(to));
    }
}

tensor import_cast(importing *c) {
    return cast_to(c, int_attribute(c->node, "to", 0));
}

// The tensor is asked first, since a pipeline's timestep is a float even where the file has an integer.
tensor import_cast_like(importing *c) {
    return cast_to(c, is_float(input_at(c, 1)) ? ONNX_FLOAT : c->node->in[1]->data_type);
}

tensor import_clip(importing *c) {
    const tensor x = is_given(c, 1) ? binary(FN_MAX, input_at(c, 0), input_at(c, 1)) : input_at(c, 0);
    return is_given(c, 2) ? binary(FN_MIN, x, input_at(c, 2)) : x;
}

tensor import_relu(importing *c) {
    const tensor x = input_at(c, 0);
    return is_float(x) ? activate(x, ACT_RELU) : with_number(FN_MAX, x, 0);
}

tensor import_leaky_relu(importing *c) {
    const tensor x = input_at(c, 0);
    const tensor slope = is_given(c, 1) ? input_at(c, 1) : number_like(x, float_attribute(c->node, "alpha", 0.01f));
    return choose(with_number(FN_LESS, x, 0), binary(FN_TIMES, x, slope), x);
}

tensor import_elu(importing *c) {
    const tensor x = input_at(c, 0), below = with_number(FN_MINUS, unary(FN_EXP, x), 1);
    return choose(with_number(FN_LESS, x, 0), with_number(FN_TIMES, below, float_attribute(c->node, "alpha", 1)), x);
}

tensor import_hard_sigmoid(importing *c) {
    const bool is_swish = c->parameter;
    const tensor x = input_at(c, 0);
    const tensor sloped = with_number(FN_TIMES, x, float_attribute(c->node, "alpha", is_swish ? 1.f / 6 : 0.2f));
    const tensor line = with_number(FN_PLUS, sloped, float_attribute(c->node, "beta", 0.5f));
    const tensor gate = with_number(FN_MIN, activate(line, ACT_RELU), 1);
    return is_swish ? mul(x, gate) : gate;
}

tensor import_gelu(importing *c) {
    const bool by_tanh = c->parameter || same_string(string_attribute(c->node, "approximate", ""), "tanh");
    const tensor x = is_given(c, 1) ? add(input_at(c, 0), input_at(c, 1)) : input_at(c, 0);
    if (!by_tanh) return activate(x, ACT_GELU);
    // (1 + tanh u) / 2 is sigmoid 2u.
    const tensor cubic = mul(x, with_number(FN_PLUS, with_number(FN_TIMES, mul(x, x), 0.044715), 1));
    return mul(x, unary(FN_SIGMOID, with_number(FN_TIMES, cubic, M_2_SQRTPI * M_SQRT2)));
}

tensor import_swish(importing *c) {
    const tensor x = input_at(c, 0);
    const bool is_quick_gelu = c->parameter;
    const float slope = float_attribute(c->node, "alpha", is_quick_gelu ? 1.702f : 1);
    return mul(x, unary(FN_SIGMOID, with_number(FN_TIMES, x, slope)));
}
