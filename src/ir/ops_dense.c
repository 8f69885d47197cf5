// Convolution and linear layers, with all that can be fused into them.
#include "ir/op.h"

#include "base/quads.h"

int64_t conv_input_extent(const op_call *call, int axis) {
    const dense_attrs *a = &call->attrs.dense;
    const int64_t stored = extent(&call->in[DENSE_X], axis);
    return a->upsample ? 2 * stored - (axis == 1 ? a->crop_height : a->crop_width) : stored;
}

int64_t rows_per_addend(const op_call *call) {
    return row_count(&call->out) / row_count(&call->in[DENSE_ADDEND]);
}

const float *dense_factors(const op_call *call) {
    const tensor_view *bias = &call->in[DENSE_BIAS];
    return bias->data && bias->type.shape.rank == 2 ? (const float *)bias->data + extent(bias, 1) : NULL;
}

static bool addend_fits(const tensor_view *addend, const tensor_view *y) {
    if (!is_plain_f32(addend) || extent(addend, -1) != extent(y, -1)) return false;
    if (addend->type.shape.rank > y->type.shape.rank) return false;
    if (row_count(addend) == 1 || shape_equal(&addend->type.shape, &y->type.shape)) return true;
    return addend->type.shape.rank == y->type.shape.rank && extent(addend, 0) == extent(y, 0) &&
           row_count(addend) == extent(y, 0);
}

// Checks all that conv and linear share, once the result's leading axes are set.
static bool infer_dense(op_call *call, gesso_error *err) {
    const tensor_view *x = &call->in[DENSE_X], *kernel = &call->in[DENSE_KERNEL], *bias = &call->in[DENSE_BIAS];
    const tensor_view *affine = &call->in[DENSE_AFFINE], *addend = &call->in[DENSE_ADDEND];
    REQUIRE(is_plain_f32(x) && (dtype_is_float(kernel->type.dtype) || kernel->type.layout == LAYOUT_QUADS),
            "the operands must be floats");
    REQUIRE(tail_fits(call), "the tail does not fit the input");
    const int64_t inputs = joined_channels(call), outputs = extent(kernel, 0);
    REQUIRE(extent(kernel, 1) == inputs, "the input has %lld channels, but the weight takes %lld", (long long)inputs,
            (long long)extent(kernel, 1));
    const bool with_factors = is_plain_f32(bias) && shape_equal(&bias->type.shape, &SHAPE(2, outputs));
    REQUIRE(!present(bias) || is_vector_of(bias, outputs) || (with_factors && !call->attrs.dense.gated),
            "the bias does not fit the weight");
    REQUIRE(!present(affine) ||
                (is_plain_f32(affine) && shape_equal(&affine->type.shape, &SHAPE(extent(x, 0), 2, inputs))),
            "the affine operand does not fit the input");
    REQUIRE(!call->attrs.dense.gated || outputs % 2 == 0, "a gate needs an even number of outputs");
    shape *y = &call->out.type.shape;
    y->dims[y->rank - 1] = call->attrs.dense.gated ? outputs / 2 : outputs;
    REQUIRE(shape_is_sane(y), "the result is too large");
    REQUIRE(!present(addend) || addend_fits(addend, &call->out), "the addend does not fit the result");
    return true;
}

static bool infer_conv(op_call *call, gesso_error *err) {
    const tensor_view *x = &call->in[DENSE_X], *kernel = &call->in[DENSE_KERNEL];
    const dense_attrs *a = &call->attrs.dense;
    REQUIRE(x->type.shape.rank == 4 && kernel->type.shape.rank == 4, "the input and the weight need four axes");
    REQUIRE(a->stride >= 1 && a->pad_before >= 0 && a->pad_after >= 0 && !a->gated, "bad stride, padding or gate");
    REQUIRE((uint32_t)(a->upsample | a->crop_height | a->crop_width) <= 1, "bad upsampling");
    call->out.type = x->type;
    for (int axis = 1; axis <= 2; axis++) {
        const int64_t room = conv_input_extent(call, axis) + a->pad_before + a->pad_after - extent(kernel, axis + 1);
        REQUIRE(room >= 0, "the picture is too small");
        call->out.type.shape.dims[axis] = room / a->stride + 1;
    }
    return infer_dense(call, err);
}

static bool infer_linear(op_call *call, gesso_error *err) {
    REQUIRE(call->in[DENSE_X].type.shape.rank >= 2 && call->in[DENSE_KERNEL].type.shape.rank == 2,
            "the input needs two axes or more, and the weight two");
    call->out.type = call->in[DENSE_X].type;
    return infer_dense(call, err);
}

enum { CHUNK = 256 }; // outputs at a time, so that an input's activation is not worked out for each of them

// The reference rounds no activation, so an int8 kernel's error against it is the price of that.
static double weight_at(const tensor_view *kernel, int64_t out, int64_t in, int64_t tap) {
    if (kernel->type.dtype == DTYPE_I8) return int8_weight(kernel, out, in);
    return dtype_read(kernel->type.dtype, kernel->data, kernel_index(&kernel->type, out, in, tap));
}

// sums[i] += kernel[first + i, :, tap] . (one row of the input)
static void accumulate_tap(const op_call *call, int64_t row, int64_t tap, int64_t first, int count, double *sums) {
    const tensor_view *x = &call->in[DENSE_X], *kernel = &call->in[DENSE_KERNEL];
    const int64_t channels = joined_channels(call), picture = row / rows_per_item(x);
    const float *affine = call->in[DENSE_AFFINE].data;
    for (int64_t c = 0; c < channels; c++) {
        double value = joined_element(call, row, c);
        if (affine) value = value * affine[2 * picture * channels + c] + affine[(2 * picture + 1) * channels + c];
        value = apply_activation(call->attrs.dense.act, value);
        for (int i = 0; i < count; i++) sums[i] += value * weight_at(kernel, first + i, c, tap);
    }
}

static void accumulate_window(const op_call *call, int64_t pixel, int64_t first, int count, double *sums) {
    const tensor_view *x = &call->in[DENSE_X], *kernel = &call->in[DENSE_KERNEL];
    const dense_attrs *a = &call->attrs.dense;
    const int64_t height = extent(&call->out, 1), width = extent(&call->out, 2), picture = pixel / width / height;
    for (int64_t tap = 0; tap < kernel_taps(&kernel->type.shape); tap++) {
        const int64_t down = pixel / width % height * a->stride - a->pad_before + tap / extent(kernel, 3);
        const int64_t across = pixel % width * a->stride - a->pad_before + tap % extent(kernel, 3);
        if (down < 0 || down >= conv_input_extent(call, 1) || across < 0 || across >= conv_input_extent(call, 2))
            continue;
        const int64_t row = (picture * extent(x, 1) + (down >> a->upsample)) * extent(x, 2) + (across >> a->upsample);
        accumulate_tap(call, row, tap, first, count, sums);
    }
}

static void weighted_sums(const op_call *call, int64_t row, int64_t first, int count, double *sums) {
    const float *bias = call->in[DENSE_BIAS].data, *factors = dense_factors(call);
    for (int i = 0; i < count; i++) sums[i] = 0;
    if (call->op == OP_CONV)
        accumulate_window(call, row, first, count, sums);
    else
        accumulate_tap(call, row, 0, first, count, sums);
    for (int i = 0; bias && i < count; i++) sums[i] = sums[i] * (factors ? factors[first + i] : 1) + bias[first + i];
}

static void reference_dense(const op_call *call, int64_t row) {
    const int64_t width = extent(&call->out, -1);
    const float *addend = call->in[DENSE_ADDEND].data;
    float *y = (float *)call->out.data + row * width;
    if (addend) addend += row / rows_per_addend(call) * width;
    for (int64_t first = 0; first < width; first += CHUNK) {
        const int count = (int)min64(CHUNK, width - first);
        double sums[CHUNK], gates[CHUNK];
        weighted_sums(call, row, first, count, sums);
        if (call->attrs.dense.gated) {
            weighted_sums(call, row, width + first, count, gates);
            for (int i = 0; i < count; i++) sums[i] *= apply_activation(ACT_GELU, gates[i]);
        }
        for (int i = 0; i < count; i++) y[first + i] = (float)(sums[i] + (addend ? addend[first + i] : 0));
    }
}

static double dense_flops(const op_call *call) {
    return 2 * (double)row_count(&call->out) * (double)element_count(&call->in[DENSE_KERNEL]);
}

const op_descriptor conv_op = {
    .operands = {"x", "tail?", "kernel", "bias?", "affine?", "addend?"},
    .fields = {ACTIVATION_FIELD,
               {"gated", FIELD_INT},
               {"stride", FIELD_INT},
               {"pad_before", FIELD_INT},
               {"pad_after", FIELD_INT},
               {"upsample", FIELD_INT},
               {"crop_height", FIELD_INT},
               {"crop_width", FIELD_INT}},
    .flags = OP_KEEPS_BATCH | OP_OVERWRITES(DENSE_ADDEND),
    .infer = infer_conv,
    .reference = reference_dense,
    .flops = dense_flops,
};

const op_descriptor linear_op = {
    .operands = {"x", "tail?", "kernel", "bias?", "affine?", "addend?"},
    .fields = {ACTIVATION_FIELD, {"gated", FIELD_INT}},
    .flags = OP_KEEPS_BATCH | OP_OVERWRITES(DENSE_ADDEND),
    .infer = infer_linear,
    .reference = reference_dense,
    .flops = dense_flops,
};
