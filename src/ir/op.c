#include "ir/op.h"

#include <math.h>

static const struct {
    const char *name;
    const op_descriptor *descriptor;
} OPS[OP_COUNT] = {
#define OP(ENUMERATOR, name) [OP_##ENUMERATOR] = {#name, &name##_op},
#include "ir/ops.def"
#undef OP
};

const op_descriptor *op_describe(op_id op) {
    return OPS[op].descriptor;
}

const char *op_name(op_id op) {
    return OPS[op].name;
}

static bool is_choice(const char *const *choices, int value) {
    for (int i = 0; choices[i]; i++)
        if (i == value) return true;
    return false;
}

bool op_infer(op_call *call, gesso_error *err) {
    const op_descriptor *d = op_describe(call->op);
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const char *operand = d->operands[i];
        REQUIRE(operand || !present(&call->in[i]), "too many operands");
        REQUIRE(!operand || present(&call->in[i]) || ends_with(operand, "?"), "the operand %s is missing", operand);
    }
    for (int i = 0; i < MAX_ATTRIBUTES; i++)
        REQUIRE(d->fields[i].kind != FIELD_CHOICE || is_choice(d->fields[i].choices, call->attrs.raw[i]), "no such %s",
                d->fields[i].name);
    for (int i = 0; i < MAX_OPERANDS; i++)
        REQUIRE(element_count(&call->in[i]) || d->flags & OP_MAY_BE_EMPTY, "an operand is empty");
    if (!d->infer(call, err)) return false;
    const shape *s = &call->out.type.shape;
    REQUIRE(shape_is_sane(s) && (shape_count(s) || d->flags & OP_MAY_BE_EMPTY), "a tensor of %s is empty or too large",
            label_shape(s).chars);
    return true;
}

double op_flops(const op_call *call) {
    const op_descriptor *d = op_describe(call->op);
    return d->flops ? d->flops(call) : 0;
}

void op_spell(const op_call *call, text *out) {
    text_printf(out, "%s", op_name(call->op));
    for (int i = 0; i < MAX_ATTRIBUTES && op_describe(call->op)->fields[i].name; i++)
        text_printf(out, " %d", call->attrs.raw[i]);
    for (const tensor_view *v = call->in; v < call->in + MAX_OPERANDS; v++)
        text_printf(out, " %s:%s", dtype_name(v->type.dtype), label_shape(&v->type.shape).chars);
}

int64_t op_units(const op_call *call) {
    const unsigned flags = op_describe(call->op)->flags;
    if (!element_count(&call->out)) return 0;
    if (flags & OP_ALL_AT_ONCE) return 1;
    return flags & OP_WHOLE_ITEMS ? extent(&call->out, 0) : row_count(&call->out);
}

void op_run_reference(const op_call *call) {
    for (int64_t unit = 0, units = op_units(call); unit < units; unit++) op_describe(call->op)->reference(call, unit);
}

void write_value(const tensor_view *v, int64_t index, double x) {
    if (v->type.dtype == DTYPE_F32)
        ((float *)v->data)[index] = (float)x;
    else
        ((int32_t *)v->data)[index] = isnan(x) ? 0 : (int32_t)fmin(fmax(x, INT32_MIN), INT32_MAX);
}

void copy_row(const op_call *call, int64_t row, const tensor_view *from, int64_t source_row) {
    const int64_t width = extent(&call->out, -1);
    memcpy((float *)call->out.data + row * width, (const float *)from->data + source_row * width,
           width * sizeof(float));
}

bool broadcast_with(shape *result, const shape *operand, gesso_error *err) {
    const shape before = *result;
    if (operand->rank > result->rank) result->rank = operand->rank;
    for (int axis = -result->rank; axis < 0; axis++) {
        const int64_t left = shape_dim(&before, axis), right = shape_dim(operand, axis);
        REQUIRE(left == right || left == 1 || right == 1, "the shapes %s and %s do not match",
                label_shape(&before).chars, label_shape(operand).chars);
        result->dims[result->rank + axis] = left == 1 ? right : left;
    }
    return true;
}

int64_t broadcast_start(const shape *operand, const shape *result, int64_t row) {
    int64_t offset = 0, stride = shape_dim(operand, -1);
    for (int axis = -2; axis >= -result->rank; axis--) {
        if (shape_dim(operand, axis) > 1) offset += row % shape_dim(result, axis) * stride;
        row /= shape_dim(result, axis);
        stride *= shape_dim(operand, axis);
    }
    return offset;
}

bool tail_fits(const op_call *call) {
    const tensor_view *x = &call->in[0], *tail = &call->in[1];
    if (!present(tail)) return true;
    shape expected = x->type.shape;
    expected.dims[expected.rank - 1] = extent(tail, -1);
    return is_plain_f32(tail) && shape_equal(&tail->type.shape, &expected);
}

int64_t joined_channels(const op_call *call) {
    return extent(&call->in[0], -1) + (present(&call->in[1]) ? extent(&call->in[1], -1) : 0);
}

float joined_element(const op_call *call, int64_t row, int64_t channel) {
    const int64_t head = extent(&call->in[0], -1);
    if (channel < head) return ((const float *)call->in[0].data)[row * head + channel];
    return ((const float *)call->in[1].data)[row * extent(&call->in[1], -1) + channel - head];
}
