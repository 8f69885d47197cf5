#include "ir/op.h"

#include "base/text.h"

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

bool op_infer(op_call *call, gesso_error *err) {
    const op_descriptor *d = op_describe(call->op);
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const char *operand = d->operands[i];
        REQUIRE(operand || !present(&call->in[i]), "too many operands");
        REQUIRE(!operand || present(&call->in[i]) || ends_with(operand, "?"), "the operand %s is missing", operand);
    }
    for (int i = 0; i < MAX_ATTRIBUTES; i++)
        REQUIRE(d->fields[i].kind != FIELD_ACTIVATION || (uint32_t)call->attrs.raw[i] < ACT_COUNT,
                "no such activation");
    if (!d->infer(call, err)) return false;
    const shape *s = &call->out.type.shape;
    REQUIRE(shape_is_sane(s) && shape_count(s) > 0, "a tensor of %s is empty or too large", label_shape(s).chars);
    return true;
}

double op_flops(const op_call *call) {
    const op_descriptor *d = op_describe(call->op);
    return d->flops ? d->flops(call) : 0;
}

int64_t op_units(const op_call *call) {
    return op_describe(call->op)->flags & OP_WHOLE_ITEMS ? extent(&call->out, 0) : row_count(&call->out);
}

void op_run_reference(const op_call *call) {
    for (int64_t unit = 0, units = op_units(call); unit < units; unit++) op_describe(call->op)->reference(call, unit);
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
