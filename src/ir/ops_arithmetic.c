// Arithmetic on single elements.
#include "ir/op.h"

#include <math.h>

const char *const ACTIVATION_NAMES[ACT_COUNT + 1] = {"none", "silu", "gelu", "quick_gelu", "relu"};

double apply_activation(activation act, double x) {
    switch (act) {
    case ACT_SILU: return x / (1 + exp(-x));
    case ACT_GELU: return x / 2 * erfc(-x * M_SQRT1_2);
    case ACT_QUICK_GELU: return x / (1 + exp(-1.702 * x));
    case ACT_RELU: return x < 0 ? 0 : x;
    default: return x;
    }
}

static bool infer_binary(op_call *call, gesso_error *err) {
    REQUIRE(is_plain_f32(&call->in[0]) && is_plain_f32(&call->in[1]), "the operands must be fp32");
    call->out.type = call->in[0].type;
    return broadcast_with(&call->out.type.shape, &call->in[1].type.shape, err);
}

static const float *broadcast_row(const tensor_view *operand, const tensor_view *result, int64_t row) {
    return (const float *)operand->data + broadcast_start(&operand->type.shape, &result->type.shape, row);
}

static void reference_binary(const op_call *call, int64_t row) {
    const float *a = broadcast_row(&call->in[0], &call->out, row), *b = broadcast_row(&call->in[1], &call->out, row);
    const int64_t width = extent(&call->out, -1);
    const int64_t a_step = extent(&call->in[0], -1) > 1, b_step = extent(&call->in[1], -1) > 1;
    float *y = (float *)call->out.data + row * width;
    for (int64_t i = 0; i < width; i++)
        y[i] = call->op == OP_ADD ? a[i * a_step] + b[i * b_step] : a[i * a_step] * b[i * b_step];
}

const op_descriptor add_op = {
    .operands = {"a", "b"},
    .flags = ELEMENTWISE_FLAGS | OP_OVERWRITES(0) | OP_OVERWRITES(1),
    .infer = infer_binary,
    .reference = reference_binary,
};

const op_descriptor mul_op = {
    .operands = {"a", "b"},
    .flags = ELEMENTWISE_FLAGS | OP_OVERWRITES(0) | OP_OVERWRITES(1),
    .infer = infer_binary,
    .reference = reference_binary,
};

static bool infer_activate(op_call *call, gesso_error *err) {
    REQUIRE(is_plain_f32(&call->in[0]), "the input must be fp32");
    call->out.type = call->in[0].type;
    return true;
}

static void reference_activate(const op_call *call, int64_t row) {
    const int64_t width = extent(&call->out, -1);
    const float *x = call->in[0].data;
    float *y = call->out.data;
    for (int64_t i = row * width; i < (row + 1) * width; i++)
        y[i] = (float)apply_activation(call->attrs.activate.act, x[i]);
}

const op_descriptor activate_op = {
    .operands = {"x"},
    .fields = {ACTIVATION_FIELD},
    .flags = ELEMENTWISE_FLAGS | OP_OVERWRITES(0),
    .infer = infer_activate,
    .reference = reference_activate,
};

// sinusoid turns each number along the last axis into `width` sines and cosines.
static bool infer_sinusoid(op_call *call, gesso_error *err) {
    const int width = call->attrs.sinusoid.width;
    REQUIRE(is_plain_f32(&call->in[0]) && call->in[0].type.shape.rank >= 2, "the input must be fp32 rows");
    REQUIRE(width > 0 && width % 2 == 0, "the width must be even");
    call->out.type = call->in[0].type;
    call->out.type.shape.dims[call->out.type.shape.rank - 1] *= width;
    return true;
}

// Rounded to fp32 at each step, as in training: angles reach 1000, where that is worth 3e-5.
float sinusoid_frequency(const op_attrs *attrs, int index) {
    const float log_of_longest_period = 9.2103403720f; // 10,000
    const int pairs = attrs->sinusoid.width / 2;
    return (float)exp(
        (double)(-log_of_longest_period * (float)index / ((float)pairs - attrs->sinusoid.frequency_shift)));
}

static void reference_sinusoid(const op_call *call, int64_t row) {
    const int64_t numbers = extent(&call->in[0], -1);
    const int pairs = call->attrs.sinusoid.width / 2, sines = call->attrs.sinusoid.cosine_first ? pairs : 0;
    for (int64_t n = row * numbers; n < (row + 1) * numbers; n++) {
        float *y = (float *)call->out.data + n * 2 * pairs;
        for (int i = 0; i < pairs; i++) {
            const double angle = ((const float *)call->in[0].data)[n] * sinusoid_frequency(&call->attrs, i);
            y[sines + i] = (float)sin(angle);
            y[pairs - sines + i] = (float)cos(angle);
        }
    }
}

const op_descriptor sinusoid_op = {
    .operands = {"x"},
    .fields = {{"width", FIELD_INT}, {"cosine_first", FIELD_INT}, {"frequency_shift", FIELD_FLOAT}},
    .flags = OP_KEEPS_BATCH,
    .infer = infer_sinusoid,
    .reference = reference_sinusoid,
};

// combine: y[i] = sum over j of coefficients[i][j] * x[j]. Guidance and every sampler's update are made of this.
static bool infer_combine(op_call *call, gesso_error *err) {
    const tensor_view *x = &call->in[0], *coefficients = &call->in[1];
    REQUIRE(is_plain_f32(x) && is_plain_f32(coefficients) && x->type.shape.rank >= 2 &&
                coefficients->type.shape.rank == 2 && extent(coefficients, 1) == extent(x, 0),
            "there must be one column of coefficients for each item");
    call->out.type = x->type;
    call->out.type.shape.dims[0] = extent(coefficients, 0);
    return true;
}

static void reference_combine(const op_call *call, int64_t row) {
    const int64_t terms = extent(&call->in[0], 0), size = element_count(&call->in[0]) / terms;
    const int64_t width = extent(&call->out, -1), first = row * width;
    const float *x = (const float *)call->in[0].data + first % size;
    const float *coefficients = (const float *)call->in[1].data + first / size * terms;
    for (int64_t i = 0; i < width; i++) {
        double sum = 0;
        for (int64_t j = 0; j < terms; j++) sum += (double)coefficients[j] * x[j * size + i];
        ((float *)call->out.data)[first + i] = (float)sum;
    }
}

const op_descriptor combine_op = {
    .operands = {"x", "coefficients"},
    .infer = infer_combine,
    .reference = reference_combine,
};
