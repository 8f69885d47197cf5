// Integers that stand for floats, in graphs that come quantised.
#include "ir/op.h"

#include <math.h>

enum { X, SCALE, ZERO };

static double element(const op_call *call, int slot, int64_t row, int64_t column) {
    const tensor_view *v = &call->in[slot];
    return read_value(v,
                      broadcast_start(&v->type.shape, &call->out.type.shape, row) + (extent(v, -1) > 1 ? column : 0));
}

static double within(const op_call *call, double x) {
    if (x < call->attrs.clamp.least) return call->attrs.clamp.least;
    return x > call->attrs.clamp.most ? call->attrs.clamp.most : x;
}

static bool infer_scaling(op_call *call, gesso_error *err) {
    const bool quantises = call->op == OP_QUANTISE;
    REQUIRE(is_value(&call->in[X]) && is_plain_f32(&call->in[SCALE]) && is_value(&call->in[ZERO]),
            "the scale must be a float");
    call->out.type = (tensor_type){quantises ? DTYPE_I32 : DTYPE_F32, LAYOUT_PLAIN, call->in[X].type.shape};
    return broadcast_with(&call->out.type.shape, &call->in[SCALE].type.shape, err) &&
           broadcast_with(&call->out.type.shape, &call->in[ZERO].type.shape, err);
}

// The quotient is a float, so that halves are found where others find them.
static void reference_scaling(const op_call *call, int64_t row) {
    const int64_t width = extent(&call->out, -1);
    for (int64_t i = 0; i < width; i++) {
        const double x = element(call, X, row, i), scale = element(call, SCALE, row, i),
                     zero = element(call, ZERO, row, i);
        write_value(&call->out, row * width + i,
                    call->op == OP_QUANTISE ? within(call, nearbyintf((float)(x / scale)) + zero) : (x - zero) * scale);
    }
}

const op_descriptor quantise_op = {
    .operands = {"x", "scale", "zero"},
    .fields = {{"least", FIELD_FLOAT}, {"most", FIELD_FLOAT}},
    .flags = ELEMENTWISE_FLAGS,
    .infer = infer_scaling,
    .reference = reference_scaling,
};

const op_descriptor dequantise_op = {
    .operands = {"x", "scale", "zero"},
    .flags = ELEMENTWISE_FLAGS,
    .infer = infer_scaling,
    .reference = reference_scaling,
};

static bool infer_clamp(op_call *call, gesso_error *err) {
    REQUIRE(is_plain_f32(&call->in[X]) && call->attrs.clamp.least <= call->attrs.clamp.most,
            "the input must be fp32, and the least value no more than the most");
    call->out.type = call->in[X].type;
    return true;
}

static void reference_clamp(const op_call *call, int64_t row) {
    const int64_t width = extent(&call->out, -1);
    for (int64_t i = row * width; i < (row + 1) * width; i++)
        write_value(&call->out, i, within(call, read_value(call->in, i)));
}

const op_descriptor clamp_op = {
    .operands = {"x"},
    .fields = {{"least", FIELD_FLOAT}, {"most", FIELD_FLOAT}},
    .flags = ELEMENTWISE_FLAGS | OP_OVERWRITES(0),
    .infer = infer_clamp,
    .reference = reference_clamp,
};
