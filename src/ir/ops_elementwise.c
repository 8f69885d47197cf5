// Functions of single elements, for graphs that come from files. They work on floats and on integers.
#include "ir/op.h"

#include <math.h>

#define SAME_TYPE DTYPE_NONE
#define BINARY UNARY

static const char *const FUNCTION_NAMES[] = {
#define UNARY(ENUMERATOR, name, ...) #name,
#include "ir/functions.def"
#undef UNARY
    NULL};

static const dtype RESULT_TYPES[] = {
#define UNARY(ENUMERATOR, name, type, formula) type,
#include "ir/functions.def"
#undef UNARY
};

static double evaluate(function f, double x, double y) {
    switch (f) {
#define UNARY(ENUMERATOR, name, type, formula)                                                                         \
    case FN_##ENUMERATOR:                                                                                              \
        return formula;
#include "ir/functions.def"
#undef UNARY
    }
    return NAN;
}

static bool infer_shape(op_call *call, gesso_error *err) {
    call->out.type = (tensor_type){0};
    for (const tensor_view *x = call->in; x < call->in + MAX_OPERANDS && present(x); x++) {
        REQUIRE(is_value(x), "the operands must be fp32 or int32");
        if (!broadcast_with(&call->out.type.shape, &x->type.shape, err)) return false;
    }
    return true;
}

// An operand's elements for one row of the result.
typedef struct {
    const tensor_view *of;
    int64_t start, step;
} operand_row;

static operand_row row_of(const op_call *call, int slot, int64_t row) {
    const tensor_view *x = &call->in[slot];
    return (operand_row){x, broadcast_start(&x->type.shape, &call->out.type.shape, row), extent(x, -1) > 1};
}

static double element(const operand_row *r, int64_t column) {
    return read_value(r->of, r->start + column * r->step);
}

static bool infer_function(op_call *call, gesso_error *err) {
    const function f = call->attrs.elementwise.function;
    REQUIRE((f >= FN_PLUS) == (call->op == OP_BINARY), "%s takes another number of operands", FUNCTION_NAMES[f]);
    if (!infer_shape(call, err)) return false;
    call->out.type.dtype = RESULT_TYPES[f] == SAME_TYPE ? call->in[0].type.dtype : RESULT_TYPES[f];
    return true;
}

static void reference_function(const op_call *call, int64_t row) {
    const operand_row a = row_of(call, 0, row), b = row_of(call, call->op == OP_BINARY, row);
    const int64_t width = extent(&call->out, -1);
    for (int64_t i = 0; i < width; i++)
        write_value(&call->out, row * width + i,
                    evaluate(call->attrs.elementwise.function, element(&a, i), element(&b, i)));
}

const op_descriptor unary_op = {
    .operands = {"x"},
    .fields = {{"function", FIELD_CHOICE, FUNCTION_NAMES}},
    .flags = ELEMENTWISE_FLAGS | OP_OVERWRITES(0),
    .infer = infer_function,
    .reference = reference_function,
};

const op_descriptor binary_op = {
    .operands = {"a", "b"},
    .fields = {{"function", FIELD_CHOICE, FUNCTION_NAMES}},
    .flags = ELEMENTWISE_FLAGS | OP_OVERWRITES(0) | OP_OVERWRITES(1),
    .infer = infer_function,
    .reference = reference_function,
};

static bool infer_select(op_call *call, gesso_error *err) {
    REQUIRE(call->in[1].type.dtype == call->in[2].type.dtype, "the two choices differ in type");
    if (!infer_shape(call, err)) return false;
    call->out.type.dtype = call->in[1].type.dtype;
    return true;
}

static void reference_select(const op_call *call, int64_t row) {
    const operand_row condition = row_of(call, 0, row), yes = row_of(call, 1, row), no = row_of(call, 2, row);
    const int64_t width = extent(&call->out, -1);
    for (int64_t i = 0; i < width; i++)
        write_value(&call->out, row * width + i, element(element(&condition, i) != 0 ? &yes : &no, i));
}

const op_descriptor select_op = {
    .operands = {"if", "then", "else"},
    .flags = ELEMENTWISE_FLAGS,
    .infer = infer_select,
    .reference = reference_select,
};

// expand broadcasts to the shape that it states.
static bool infer_expand(op_call *call, gesso_error *err) {
    REQUIRE(is_value(&call->in[0]), "the input must be fp32 or int32");
    call->out.type.dtype = call->in[0].type.dtype;
    return broadcast_with(&call->out.type.shape, &call->in[0].type.shape, err);
}

static void reference_expand(const op_call *call, int64_t row) {
    const operand_row x = row_of(call, 0, row);
    const int64_t width = extent(&call->out, -1);
    for (int64_t i = 0; i < width; i++) write_value(&call->out, row * width + i, element(&x, i));
}

const op_descriptor expand_op = {
    .operands = {"x"},
    .flags = OP_MAY_BE_EMPTY,
    .infer = infer_expand,
    .reference = reference_expand,
};
