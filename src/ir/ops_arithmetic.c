// Arithmetic on single elements.
#include "ir/op.h"

#include <math.h>

const char *const ACTIVATION_NAMES[ACT_COUNT] = {"none", "silu", "gelu", "quick_gelu"};

double apply_activation(activation act, double x) {
    switch (act) {
    case ACT_SILU: return x / (1 + exp(-x));
    case ACT_GELU: return x / 2 * erfc(-x * M_SQRT1_2);
    case ACT_QUICK_GELU: return x / (1 + exp(-1.702 * x));
    default: return x;
    }
}

// add and mul broadcast as NumPy does.
static bool infer_binary(op_call *call, gesso_error *err) {
    const tensor_view *a = &call->in[0], *b = &call->in[1];
    REQUIRE(is_plain_f32(a) && is_plain_f32(b), "the operands must be fp32");
    call->out.type = a->type.shape.rank > b->type.shape.rank ? a->type : b->type;
    shape *y = &call->out.type.shape;
    for (int axis = -y->rank; axis < 0; axis++) {
        const int64_t left = extent(a, axis), right = extent(b, axis);
        REQUIRE(left == right || left == 1 || right == 1, "the shapes %s and %s do not match",
                label_shape(&a->type.shape).chars, label_shape(&b->type.shape).chars);
        y->dims[y->rank + axis] = max64(left, right);
    }
    return true;
}

static const float *broadcast_row(const tensor_view *operand, const tensor_view *result, int64_t row) {
    int64_t offset = 0, stride = extent(operand, -1);
    for (int axis = -2; axis >= -result->type.shape.rank; axis--) {
        offset += row % extent(result, axis) % extent(operand, axis) * stride;
        row /= extent(result, axis);
        stride *= extent(operand, axis);
    }
    return (const float *)operand->data + offset;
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
    .flags = OP_KEEPS_BATCH | OP_OVERWRITES_0 | OP_OVERWRITES_0 << 1,
    .infer = infer_binary,
    .reference = reference_binary,
};

const op_descriptor mul_op = {
    .operands = {"a", "b"},
    .flags = OP_KEEPS_BATCH | OP_OVERWRITES_0 | OP_OVERWRITES_0 << 1,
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
    .fields = {{"act", FIELD_ACTIVATION}},
    .flags = OP_KEEPS_BATCH | OP_OVERWRITES_0,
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

static void reference_sinusoid(const op_call *call, int64_t row) {
    const int64_t numbers = extent(&call->in[0], -1);
    const int pairs = call->attrs.sinusoid.width / 2, sines = call->attrs.sinusoid.cosine_first ? pairs : 0;
    for (int64_t n = row * numbers; n < (row + 1) * numbers; n++) {
        float *y = (float *)call->out.data + n * 2 * pairs;
        for (int i = 0; i < pairs; i++) {
            // Rounded to fp32 at each step, as in training: angles reach 1000, where that is worth 3e-5.
            const float exponent = -9.2103403720f * (float)i / ((float)pairs - call->attrs.sinusoid.frequency_shift);
            const double angle = ((const float *)call->in[0].data)[n] * (float)exp((double)exponent);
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
