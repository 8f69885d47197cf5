// Works out the type that ONNX gives each value. A graph computes in fp32 and int32 alone, so only this tells truths,
// bytes and integers apart. Floats are not told from each other.
#include "onnx/operators.h"

static const struct {
    const char *name;
    int type;
} FIXED_RESULTS[] = {
    {"Equal", ONNX_BOOL},
    {"Greater", ONNX_BOOL},
    {"GreaterOrEqual", ONNX_BOOL},
    {"Less", ONNX_BOOL},
    {"LessOrEqual", ONNX_BOOL},
    {"IsNaN", ONNX_BOOL},
    {"Shape", ONNX_INT64},
    {"Size", ONNX_INT64},
    {"ArgMax", ONNX_INT64},
    {"ArgMin", ONNX_INT64},
    {"MatMulInteger", ONNX_INT32},
    {"ConvInteger", ONNX_INT32},
    {"DequantizeLinear", ONNX_FLOAT},
};

static int input_type(const onnx_node *n, int slot, int if_absent) {
    return slot < n->in_count && n->in[slot] ? n->in[slot]->data_type : if_absent;
}

int result_type(const onnx_node *n, int index) {
    for (size_t i = 0; i < COUNT_OF(FIXED_RESULTS); i++)
        if (is_operator(n, FIXED_RESULTS[i].name)) return FIXED_RESULTS[i].type;
    if (n->op == &FUNCTION_RESULTS) return input_type(n, index, 0);
    if (is_operator(n, "If")) return input_type(n, 1 + index, 0);
    if (is_operator(n, "Cast")) return int_attribute(n, "to", 0);
    if (is_operator(n, "CastLike") || is_operator(n, "Where") || is_operator(n, "ConstantOfShape"))
        return input_type(n, 1, ONNX_FLOAT);
    if (is_operator(n, "Constant"))
        return find_attribute(n, "value_int") || find_attribute(n, "value_ints") ? ONNX_INT64 : ONNX_FLOAT;
    if (is_operator(n, "Dropout") && index == 1) return ONNX_BOOL;
    if (is_operator(n, "DynamicQuantizeLinear")) return index == 1 ? ONNX_FLOAT : ONNX_UINT8;
    if (is_operator(n, "QuantizeLinear")) {
        const int stated = int_attribute(n, "output_dtype", 0);
        return input_type(n, 2, stated ? stated : ONNX_UINT8);
    }
    return input_type(n, 0, 0);
}

void find_element_types(onnx_model *m) {
    for (int i = 0; i < m->value_count; i++)
        if (m->values[i]->stored) m->values[i]->data_type = m->values[i]->stored->data_type;
    for (int i = 0; i < m->node_count; i++) {
        const onnx_node *n = m->nodes[i];
        for (int index = 0; index < n->out_count; index++)
            if (n->out[index]) n->out[index]->data_type = result_type(n, index);
    }
}
