// GroupNorm and LayerNorm. group_affine is GroupNorm's first half: it gives [batch, 2, channels], the factor and the
// offset that would normalise each channel, for the next layer to apply as it reads. average only measures.
#include "ir/op.h"

#include <math.h>

static bool infer_norm(op_call *call, gesso_error *err) {
    const tensor_view *x = &call->in[NORM_X];
    REQUIRE(is_plain_f32(x) && x->type.shape.rank >= 2, "the input must be fp32, with two axes or more");
    REQUIRE(tail_fits(call), "the tail does not fit the input");
    const int64_t channels = joined_channels(call), groups = call->attrs.norm.groups;
    REQUIRE(is_vector_of(&call->in[NORM_SCALE], channels) && is_vector_of(&call->in[NORM_SHIFT], channels),
            "the scale and the shift do not fit %lld channels", (long long)channels);
    REQUIRE(call->op == OP_LAYER_NORM || (groups > 0 && channels % groups == 0),
            "%lld channels do not make %lld groups", (long long)channels, (long long)groups);
    const tensor_view *like = &call->in[NORM_LIKE];
    REQUIRE(!present(like) || (is_plain_f32(like) && like->type.shape.rank >= 2 && extent(like, 0) == extent(x, 0) &&
                               extent(like, -1) == channels),
            "the tensor to measure does not fit the input");
    call->out.type = x->type;
    if (call->op == OP_GROUP_AFFINE) call->out.type.shape = SHAPE(extent(x, 0), 2, channels);
    return true;
}

// The elements that are normalised together.
typedef struct {
    int64_t first_row, rows, first_channel, channels;
} region;

typedef struct {
    double mean, variance;
} moments;

static moments measure(const op_call *call, region r) {
    const double count = (double)(r.rows * r.channels);
    const int64_t end_row = r.first_row + r.rows, end = r.first_channel + r.channels;
    double sum = 0, squares = 0;
    for (int64_t row = r.first_row; row < end_row; row++)
        for (int64_t c = r.first_channel; c < end; c++) sum += joined_element(call, row, c);
    const double mean = sum / count;
    for (int64_t row = r.first_row; row < end_row; row++)
        for (int64_t c = r.first_channel; c < end; c++) squares += pow(joined_element(call, row, c) - mean, 2);
    return (moments){mean, squares / count};
}

static void normalise(const op_call *call, region r, moments m) {
    const int64_t width = joined_channels(call), end_row = r.first_row + r.rows, end = r.first_channel + r.channels;
    const float *scale = call->in[NORM_SCALE].data, *shift = call->in[NORM_SHIFT].data;
    float *y = call->out.data;
    for (int64_t c = r.first_channel; c < end; c++) {
        const double factor = scale[c] / sqrt(m.variance + call->attrs.norm.epsilon);
        const double offset = shift[c] - m.mean * factor;
        if (call->op == OP_GROUP_AFFINE) {
            float *affine = y + r.first_row / r.rows * 2 * width;
            affine[c] = (float)factor;
            affine[width + c] = (float)offset;
            continue;
        }
        for (int64_t row = r.first_row; row < end_row; row++)
            y[row * width + c] =
                (float)apply_activation(call->attrs.norm.act, joined_element(call, row, c) * factor + offset);
    }
}

static region group_of(const op_call *call, int64_t picture, int64_t group) {
    const int64_t rows = rows_per_item(&call->in[NORM_X]);
    const int64_t size = joined_channels(call) / call->attrs.norm.groups;
    return (region){picture * rows, rows, group * size, size};
}

static void reference_groups(const op_call *call, int64_t picture) {
    op_call measured = *call;
    if (present(&call->in[NORM_LIKE])) measured.in[NORM_X] = call->in[NORM_LIKE];
    for (int64_t group = 0; group < call->attrs.norm.groups; group++)
        normalise(call, group_of(call, picture, group), measure(&measured, group_of(&measured, picture, group)));
}

static void reference_layer(const op_call *call, int64_t row) {
    const region r = {row, 1, 0, joined_channels(call)};
    normalise(call, r, measure(call, r));
}

const op_descriptor group_norm_op = {
    .operands = {"x", NULL, "scale", "shift", "like?"},
    .fields = {{"epsilon", FIELD_FLOAT}, {"groups", FIELD_INT}, ACTIVATION_FIELD},
    .flags = OP_KEEPS_BATCH | OP_WHOLE_ITEMS | OP_OVERWRITES(0),
    .infer = infer_norm,
    .reference = reference_groups,
};

const op_descriptor group_affine_op = {
    .operands = {"x", "tail?", "scale", "shift"},
    .fields = {{"epsilon", FIELD_FLOAT}, {"groups", FIELD_INT}},
    .flags = OP_KEEPS_BATCH | OP_WHOLE_ITEMS,
    .infer = infer_norm,
    .reference = reference_groups,
};

const op_descriptor layer_norm_op = {
    .operands = {"x", NULL, "scale", "shift"},
    .fields = {{"epsilon", FIELD_FLOAT}},
    .flags = OP_KEEPS_BATCH | OP_OVERWRITES(0),
    .infer = infer_norm,
    .reference = reference_layer,
};

// average: each channel's mean over a picture, as a picture of one pixel.
static bool infer_average(op_call *call, gesso_error *err) {
    const tensor_view *x = &call->in[0];
    REQUIRE(is_plain_f32(x) && x->type.shape.rank == 4, "the input must be an fp32 picture");
    call->out.type = (tensor_type){DTYPE_F32, LAYOUT_PLAIN, SHAPE(extent(x, 0), 1, 1, extent(x, 3))};
    return true;
}

static void reference_average(const op_call *call, int64_t item) {
    const int64_t pixels = extent(&call->in[0], 1) * extent(&call->in[0], 2), channels = extent(&call->out, -1);
    const float *x = (const float *)call->in[0].data + item * pixels * channels;
    for (int64_t c = 0; c < channels; c++) {
        double sum = 0;
        for (int64_t i = 0; i < pixels; i++) sum += x[i * channels + c];
        ((float *)call->out.data)[item * channels + c] = (float)(sum / (double)pixels);
    }
}

const op_descriptor average_op = {
    .operands = {"x"},
    .flags = OP_KEEPS_BATCH,
    .infer = infer_average,
    .reference = reference_average,
};
