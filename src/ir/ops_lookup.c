// Ops that move elements to places that an operand names.
#include "ir/op.h"

#include <string.h>

enum { OUTSIDE = -1 };

static int64_t index_at(const tensor_view *indices, int64_t place, int64_t size) {
    const int64_t index = ((const int32_t *)indices->data)[place];
    if (index < -size || index >= size) return OUTSIDE;
    return index < 0 ? index + size : index;
}

// gather looks up rows of a table. A negative index counts from the end, and one outside gives zeros.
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
    const int64_t width = extent(table, 1), index = index_at(&call->in[1], row, extent(table, 0));
    float *y = (float *)call->out.data + row * width;
    if (index == OUTSIDE)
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

// take does the same along any axis of any value: the index's axes stand in place of that one.
static bool infer_take(op_call *call, gesso_error *err) {
    const shape *x = &call->in[0].type.shape, *index = &call->in[1].type.shape;
    const int axis = call->attrs.range.axis;
    REQUIRE(has_axis(&call->in[0], axis), "no such axis");
    REQUIRE(call->in[1].type.dtype == DTYPE_I32, "the index must be an integer");
    REQUIRE(x->rank - 1 + index->rank <= MAX_RANK, "the result has too many axes");
    call->out.type = call->in[0].type;
    shape *y = &call->out.type.shape;
    y->rank = axis;
    for (int i = 0; i < index->rank; i++) y->dims[y->rank++] = index->dims[i];
    for (int i = axis + 1; i < x->rank; i++) y->dims[y->rank++] = x->dims[i];
    return true;
}

static void reference_take(const op_call *call, int64_t row) {
    const tensor_view *x = &call->in[0];
    const int axis = call->attrs.range.axis;
    const int64_t inner = shape_product(&x->type.shape, axis + 1, x->type.shape.rank), size = extent(x, axis);
    const int64_t width = extent(&call->out, -1), piece = min64(inner, width), count = element_count(&call->in[1]);
    for (int64_t at = row * width; at < (row + 1) * width; at += piece) {
        const int64_t index = index_at(&call->in[1], at / inner % count, size), outer = at / inner / count;
        float *y = (float *)call->out.data + at;
        if (index == OUTSIDE)
            memset(y, 0, piece * sizeof *y);
        else
            memcpy(y, (const float *)x->data + (outer * size + index) * inner + at % inner, piece * sizeof *y);
    }
}

const op_descriptor take_op = {
    .operands = {"x", "index"},
    .fields = {{"axis", FIELD_INT}},
    .flags = OP_MAY_BE_EMPTY,
    .infer = infer_take,
    .reference = reference_take,
};

// scatter replaces some rows of a matrix. Of several for one row, the last wins.
static bool infer_scatter(op_call *call, gesso_error *err) {
    const tensor_view *x = &call->in[0], *index = &call->in[1], *rows = &call->in[2];
    const tensor_type needed = {x->type.dtype, LAYOUT_PLAIN, SHAPE(element_count(index), extent(x, 1))};
    REQUIRE(is_value(x) && x->type.shape.rank == 2 && index->type.dtype == DTYPE_I32 &&
                type_equal(&rows->type, &needed),
            "there must be one new row of the matrix for each index");
    call->out.type = x->type;
    return true;
}

static void reference_scatter(const op_call *call, int64_t unit) {
    memcpy(call->out.data, call->in[0].data, type_bytes(&call->out.type));
    for (int64_t i = 0; i < element_count(&call->in[1]); i++) {
        const int64_t row = index_at(&call->in[1], i, extent(&call->out, 0));
        if (row != OUTSIDE) copy_row(call, row, &call->in[2], i);
    }
}

const op_descriptor scatter_op = {
    .operands = {"x", "index", "rows"},
    .flags = OP_ALL_AT_ONCE | OP_MAY_BE_EMPTY,
    .infer = infer_scatter,
    .reference = reference_scatter,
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
