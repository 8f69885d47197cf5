#include "onnx/draft.h"

#include "onnx/stored.h"

#include <inttypes.h>

enum { MAX_ATTRIBUTES_OF_NODE = 4 };
enum { FIELD_NODE = 1, FIELD_INPUT = 11, FIELD_OUTPUT };

static const char *or_empty(const char *string) {
    return string ? string : "";
}

static void append_field(draft *d, int field, const ProtobufCMessage *message) {
    wire_append_head(&d->body, field, protobuf_c_message_get_packed_size(message));
    wire_append(&d->body, message);
}

static Pb__Attribute describe_attribute(const attribute *a) {
    Pb__Attribute out = PB__ATTRIBUTE__INIT;
    out.name = (char *)a->name;
    out.has_type = true;
    out.type = a->type;
    out.has_f = a->type == AS_FLOAT;
    out.f = a->number;
    out.has_i = a->type == AS_INT;
    out.i = a->ints.dims[0];
    out.s = (char *)a->string;
    out.n_ints = a->type == AS_INTS ? a->ints.rank : 0;
    out.ints = (int64_t *)a->ints.dims;
    return out;
}

const char *draft_node(draft *d, const char *type, const char *const *inputs, const attribute *attributes,
                       const char *result) {
    Pb__Attribute described[MAX_ATTRIBUTES_OF_NODE], *pointers[MAX_ATTRIBUTES_OF_NODE];
    Pb__Node n = PB__NODE__INIT;
    const char *layer = or_empty(d->layer);
    n.name = (char *)or_empty(
        arena_format(&d->memory, &d->error, "%s%s/%s_%d", *layer ? "/" : "", layer, type, d->node_count++));
    if (!result) result = n.name;
    n.op_type = (char *)type;
    n.n_output = 1;
    n.output = (char **)&result;
    n.input = (char **)inputs;
    while (inputs[n.n_input]) n.n_input++;
    n.attribute = pointers;
    for (size_t i = 0; attributes[i].name; i++) {
        described[i] = describe_attribute(&attributes[i]);
        pointers[n.n_attribute++] = &described[i];
    }
    append_field(d, FIELD_NODE, &n.base);
    return result;
}

static bool is_new(draft *d, const char *name) {
    return map_get_name(&d->declared, name) == MAP_ABSENT && map_put_name(&d->declared, &d->memory, name, 0, &d->error);
}

// Takes over the text, which names the tensor.
static const char *add_literal(draft *d, text *label, int data_type, shape dims, const void *values) {
    const char *name =
        or_empty(text_finish(label, &d->error) ? arena_copy(&d->memory, label->chars, label->length, &d->error) : NULL);
    text_free(label);
    Pb__Tensor t = PB__TENSOR__INIT;
    t.name = (char *)name;
    t.has_data_type = true;
    t.data_type = data_type;
    t.n_dims = dims.rank;
    t.dims = dims.dims;
    t.has_raw_data = true;
    t.raw_data = (ProtobufCBinaryData){shape_count(&dims) * dtype_size(dtype_of_onnx(data_type)), (uint8_t *)values};
    if (is_new(d, name)) append_field(d, FIELD_INITIALIZER, &t.base);
    return name;
}

const char *draft_list(draft *d, shape values) {
    text label = {0};
    text_printf(&label, "list");
    for (int i = 0; i < values.rank; i++) text_printf(&label, "_%" PRId64, values.dims[i]);
    return add_literal(d, &label, ONNX_INT64, SHAPE(values.rank), values.dims);
}

const char *draft_integer(draft *d, int data_type, int64_t value) {
    text label = {0};
    text_printf(&label, "%s_%" PRId64, onnx_type_name(data_type), value);
    return add_literal(d, &label, data_type, (shape){0}, &value); // little-endian, so an int32 is its first half
}

// A table is known by its size and its two ends.
const char *draft_floats(draft *d, int data_type, shape dims, const float *values) {
    const int64_t count = shape_count(&dims);
    void *converted = arena_alloc(&d->memory, count, sizeof(float), &d->error);
    if (!converted) return "";
    dtype_convert(dtype_of_onnx(data_type), converted, DTYPE_F32, values, count);
    text label = {0};
    text_printf(&label, "%s_%.9g", onnx_type_name(data_type), values[0]);
    if (dims.rank) text_printf(&label, "_to_%.9g_%s", values[count - 1], label_shape(&dims).chars);
    return add_literal(d, &label, data_type, dims, converted);
}

const char *draft_add_weight(draft *d, const char *name, const tensor_view *values, int data_type) {
    if (!is_new(d, name)) return name;
    draft_weight *weights = arena_grow(&d->memory, d->weights, d->weight_count, sizeof *weights, &d->error);
    if (!weights) return name;
    d->weights = weights;
    weights[d->weight_count++] = (draft_weight){name, *values, data_type};
    return name;
}

void draft_port(draft *d, bool is_input, const char *name, int data_type, const shape *dims, const char *const *axes) {
    Pb__Dimension each[MAX_RANK], *pointers[MAX_RANK];
    Pb__Shape all = PB__SHAPE__INIT;
    Pb__TensorType tensor_kind = PB__TENSOR_TYPE__INIT;
    Pb__Type kind = PB__TYPE__INIT;
    Pb__Value port = PB__VALUE__INIT;
    for (int axis = 0; axis < dims->rank; axis++) {
        pointers[axis] = &each[axis];
        pb__dimension__init(&each[axis]);
        each[axis].dim_param = (char *)axes[axis];
        each[axis].has_dim_value = !axes[axis];
        each[axis].dim_value = dims->dims[axis];
    }
    all.n_dim = dims->rank;
    all.dim = pointers;
    tensor_kind.has_elem_type = true;
    tensor_kind.elem_type = data_type;
    tensor_kind.shape = &all;
    kind.tensor_type = &tensor_kind;
    port.name = (char *)name;
    port.type = &kind;
    append_field(d, is_input ? FIELD_INPUT : FIELD_OUTPUT, &port.base);
}

void draft_free(draft *d) {
    text_free(&d->body);
    arena_free(&d->memory);
}
