// Ops that move elements and compute nothing.
#include "ir/op.h"

#include <string.h>

static void copy_row(const op_call *call, int64_t row, const tensor_view *from, int64_t source_row) {
    const int64_t width = extent(&call->out, -1);
    memcpy((float *)call->out.data + row * width, (const float *)from->data + source_row * width,
           width * sizeof(float));
}

static bool has_axis(const tensor_view *x, int axis) {
    return is_plain_f32(x) && axis >= 0 && axis < x->type.shape.rank;
}

static bool infer_reshape(op_call *call, gesso_error *err) {
    const tensor_view *x = &call->in[0];
    REQUIRE(x->type.layout == LAYOUT_PLAIN && shape_is_sane(&call->out.type.shape) &&
                element_count(&call->out) == element_count(x),
            "%s cannot become %s", label_shape(&x->type.shape).chars, label_shape(&call->out.type.shape).chars);
    call->out.type.dtype = x->type.dtype;
    call->out.type.layout = LAYOUT_PLAIN;
    return true;
}

static void reference_reshape(const op_call *call, int64_t row) {
    const int64_t size = extent(&call->out, -1) * dtype_size(call->out.type.dtype);
    memcpy((char *)call->out.data + row * size, (const char *)call->in[0].data + row * size, size);
}

const op_descriptor reshape_op = {
    .operands = {"x"},
    .flags = OP_IS_VIEW,
    .infer = infer_reshape,
    .reference = reference_reshape,
};

// transpose moves one axis to another place, as torch.movedim does.
static int source_axis(const op_attrs *attrs, int axis) {
    if (axis == attrs->transpose.place) return attrs->transpose.axis;
    const int among_the_rest = axis - (axis > attrs->transpose.place);
    return among_the_rest + (among_the_rest >= attrs->transpose.axis);
}

static bool infer_transpose(op_call *call, gesso_error *err) {
    const tensor_view *x = &call->in[0];
    REQUIRE(has_axis(x, call->attrs.transpose.axis) && has_axis(x, call->attrs.transpose.place), "no such axis");
    call->out.type = x->type;
    for (int axis = 0; axis < x->type.shape.rank; axis++)
        call->out.type.shape.dims[axis] = extent(x, source_axis(&call->attrs, axis));
    return true;
}

static void reference_transpose(const op_call *call, int64_t row) {
    const shape *from = &call->in[0].type.shape;
    const int64_t width = extent(&call->out, -1);
    const int64_t step = shape_product(from, source_axis(&call->attrs, from->rank - 1) + 1, from->rank);
    const float *x = call->in[0].data;
    float *y = (float *)call->out.data + row * width;
    for (int axis = from->rank - 2; axis >= 0; row /= extent(&call->out, axis--))
        x += row % extent(&call->out, axis) * shape_product(from, source_axis(&call->attrs, axis) + 1, from->rank);
    for (int64_t i = 0; i < width; i++) y[i] = x[i * step];
}

const op_descriptor transpose_op = {
    .operands = {"x"},
    .fields = {{"axis", FIELD_INT}, {"place", FIELD_INT}},
    .infer = infer_transpose,
    .reference = reference_transpose,
};

// The elements from one axis to the last: what concat joins and slice cuts.
static int64_t span(const tensor_view *v, int axis) {
    return shape_product(&v->type.shape, axis, v->type.shape.rank);
}

static bool infer_concat(op_call *call, gesso_error *err) {
    const tensor_view *a = &call->in[0], *b = &call->in[1];
    const int axis = call->attrs.range.axis;
    REQUIRE(has_axis(a, axis) && has_axis(b, axis), "no such axis");
    call->out.type = a->type;
    call->out.type.shape.dims[axis] = extent(b, axis);
    REQUIRE(type_equal(&call->out.type, &b->type), "%s and %s cannot be joined along axis %d",
            label_shape(&a->type.shape).chars, label_shape(&b->type.shape).chars, axis);
    call->out.type.shape.dims[axis] += extent(a, axis);
    return true;
}

static void reference_concat(const op_call *call, int64_t row) {
    const int64_t left = span(&call->in[0], call->attrs.range.axis), right = span(&call->in[1], call->attrs.range.axis);
    const int64_t width = extent(&call->out, -1), outer = row * width / (left + right);
    const float *a = (const float *)call->in[0].data + outer * left,
                *b = (const float *)call->in[1].data + outer * right;
    float *y = (float *)call->out.data + row * width;
    for (int64_t i = 0, at = row * width % (left + right); i < width; i++, at++)
        y[i] = at < left ? a[at] : b[at - left];
}

const op_descriptor concat_op = {
    .operands = {"a", "b"},
    .fields = {{"axis", FIELD_INT}},
    .infer = infer_concat,
    .reference = reference_concat,
};

static bool infer_slice(op_call *call, gesso_error *err) {
    const int axis = call->attrs.range.axis, start = call->attrs.range.start, end = call->attrs.range.end;
    REQUIRE(has_axis(&call->in[0], axis), "no such axis");
    REQUIRE(start >= 0 && start < end && end <= extent(&call->in[0], axis), "%d to %d is outside %s", start, end,
            label_shape(&call->in[0].type.shape).chars);
    call->out.type = call->in[0].type;
    call->out.type.shape.dims[axis] = end - start;
    return true;
}

static void reference_slice(const op_call *call, int64_t row) {
    const tensor_view *x = &call->in[0];
    const int axis = call->attrs.range.axis;
    const int64_t width = extent(&call->out, -1), first = row * width, kept = span(&call->out, axis);
    const int64_t source = first / kept * span(x, axis) + call->attrs.range.start * span(x, axis + 1) + first % kept;
    memcpy((float *)call->out.data + first, (const float *)x->data + source, width * sizeof(float));
}

const op_descriptor slice_op = {
    .operands = {"x"},
    .fields = {{"axis", FIELD_INT}, {"start", FIELD_INT}, {"end", FIELD_INT}},
    .infer = infer_slice,
    .reference = reference_slice,
};

// repeat puts whole copies of a batch one after another.
static bool infer_repeat(op_call *call, gesso_error *err) {
    REQUIRE(has_axis(&call->in[0], 1), "the input must be fp32, with two axes or more");
    call->out.type = call->in[0].type;
    call->out.type.shape.dims[0] *= call->attrs.repeat.times;
    return true;
}

static void reference_repeat(const op_call *call, int64_t row) {
    copy_row(call, row, &call->in[0], row % row_count(&call->in[0]));
}

const op_descriptor repeat_op = {
    .operands = {"x"},
    .fields = {{"times", FIELD_INT}},
    .infer = infer_repeat,
    .reference = reference_repeat,
};

// upsample doubles a picture by repeating pixels. Given a picture to be `like`, it may drop the last row or column.
static bool infer_upsample(op_call *call, gesso_error *err) {
    const tensor_view *x = &call->in[0], *like = &call->in[1];
    REQUIRE(is_plain_f32(x) && x->type.shape.rank == 4, "the input must be an fp32 picture");
    call->out.type = x->type;
    for (int axis = 1; axis <= 2; axis++) {
        const int64_t size = present(like) ? extent(like, axis) : 2 * extent(x, axis);
        REQUIRE(ceil_div(size, 2) == extent(x, axis), "%lld is not half of %lld", (long long)extent(x, axis),
                (long long)size);
        call->out.type.shape.dims[axis] = size;
    }
    return true;
}

static void reference_upsample(const op_call *call, int64_t pixel) {
    const tensor_view *x = &call->in[0];
    const int64_t height = extent(&call->out, 1), width = extent(&call->out, 2), line = pixel / width;
    copy_row(call, pixel, x, (line / height * extent(x, 1) + line % height / 2) * extent(x, 2) + pixel % width / 2);
}

const op_descriptor upsample_op = {
    .operands = {"x", "like?"},
    .flags = OP_KEEPS_BATCH,
    .infer = infer_upsample,
    .reference = reference_upsample,
};

// gather looks up rows of a table. An index outside it gives zeros.
static bool infer_gather(op_call *call, gesso_error *err) {
    const tensor_type *table = &call->in[0].type, *index = &call->in[1].type;
    REQUIRE(dtype_is_float(table->dtype) && table->layout == LAYOUT_PLAIN && table->shape.rank == 2,
            "the table must be a plain matrix of floats");
    REQUIRE(index->dtype == DTYPE_I32 && index->shape.rank < MAX_RANK, "the index must be int32");
    call->out.type = (tensor_type){DTYPE_F32, LAYOUT_PLAIN, index->shape};
    call->out.type.shape.dims[call->out.type.shape.rank++] = table->shape.dims[1];
    return true;
}

static void reference_gather(const op_call *call, int64_t row) {
    const tensor_view *table = &call->in[0];
    const int64_t width = extent(table, 1), index = ((const int32_t *)call->in[1].data)[row];
    float *y = (float *)call->out.data + row * width;
    if (index < 0 || index >= extent(table, 0))
        memset(y, 0, width * sizeof *y);
    else
        dtype_convert(DTYPE_F32, y, table->type.dtype,
                      (const char *)table->data + index * width * dtype_size(table->type.dtype), width);
}

const op_descriptor gather_op = {
    .operands = {"table", "index"},
    .infer = infer_gather,
    .reference = reference_gather,
};

// pick_token takes, from each sequence, the state at the first occurrence of a token.
static bool infer_pick_token(op_call *call, gesso_error *err) {
    const tensor_view *x = &call->in[0], *ids = &call->in[1];
    REQUIRE(is_plain_f32(x) && x->type.shape.rank == 3 && ids->type.dtype == DTYPE_I32 &&
                shape_equal(&ids->type.shape, &SHAPE(extent(x, 0), extent(x, 1))),
            "there must be one id for each state");
    call->out.type = (tensor_type){DTYPE_F32, LAYOUT_PLAIN, SHAPE(extent(x, 0), extent(x, 2))};
    return true;
}

static void reference_pick_token(const op_call *call, int64_t row) {
    const int64_t length = extent(&call->in[1], 1);
    const int32_t *ids = (const int32_t *)call->in[1].data + row * length, token = call->attrs.pick.token;
    int64_t best = 0;
    for (int64_t i = 1; i < length; i++)
        if (token < 0 ? ids[i] > ids[best] : ids[i] == token && ids[best] != token) best = i;
    copy_row(call, row, &call->in[0], row * length + best);
}

const op_descriptor pick_token_op = {
    .operands = {"x", "ids"},
    .fields = {{"token", FIELD_INT}},
    .infer = infer_pick_token,
    .reference = reference_pick_token,
};
