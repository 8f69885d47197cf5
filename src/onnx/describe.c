// Writes the description that an engine keeps: the file again, with its literals and without its weights.
#include "onnx/layer_names.h"

#include <stdlib.h>

static bool is_one_byte(int data_type) {
    return data_type == ONNX_INT8 || data_type == ONNX_UINT8 || data_type == ONNX_BOOL;
}

// Leaves it no values but those of the literal, which may be absent.
static bool strip_tensor(Pb__Tensor *t, const tensor_view *literal, arena *scratch, gesso_error *err) {
    const Pb__Tensor whole = *t;
    pb__tensor__init(t);
    t->name = whole.name;
    t->dims = whole.dims;
    t->n_dims = whole.n_dims;
    t->has_data_type = true;
    t->data_type = whole.data_type;
    if (!literal->data) return true;
    t->has_raw_data = true;
    if (!is_one_byte(whole.data_type)) {
        t->data_type = literal->type.dtype == DTYPE_F32 ? ONNX_FLOAT : ONNX_INT32;
        t->raw_data = (ProtobufCBinaryData){type_bytes(&literal->type), literal->data};
        return true;
    }
    // These keep their type, which says what a zero point's levels are and what CastLike makes.
    const int64_t count = element_count(literal);
    t->raw_data = (ProtobufCBinaryData){count, arena_alloc(scratch, count, 1, err)};
    if (t->raw_data.data) dtype_convert(DTYPE_U8, t->raw_data.data, DTYPE_I32, literal->data, count);
    return t->raw_data.data;
}

// The rest of a node's metadata holds stack traces, with the paths of its author's machine.
static void keep_only_scopes(Pb__Node *p) {
    const size_t count = p->n_metadata_props;
    p->n_metadata_props = 0;
    for (size_t i = 0; i < count; i++)
        if (same_string(p->metadata_props[i]->key, SCOPES_KEY))
            p->metadata_props[p->n_metadata_props++] = p->metadata_props[i];
}

// NOLINTNEXTLINE(misc-no-recursion): to MAX_NESTING
static void strip_nodes(Pb__Node **nodes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        keep_only_scopes(nodes[i]);
        for (size_t j = 0; j < nodes[i]->n_attribute; j++) {
            const Pb__Graph *branch = nodes[i]->attribute[j]->g;
            if (branch) strip_nodes(branch->node, branch->n_node);
        }
    }
}

// The tensors are put back afterwards, since views of the weights may be made later. Values can share a tensor, so that
// is done in reverse.
bool onnx_describe(onnx_model *m, text *out, gesso_error *err) {
    Pb__Tensor *saved = allocate(m->value_count, sizeof *saved, err);
    if (!saved) return false;
    arena scratch = {0};
    bool ok = true;
    strip_nodes(m->proto->graph->node, m->proto->graph->n_node);
    for (size_t i = 0; i < m->proto->n_functions; i++)
        strip_nodes(m->proto->functions[i]->node, m->proto->functions[i]->n_node);
    for (int i = 0; i < m->value_count; i++) {
        const onnx_value *v = m->values[i];
        if (v->stored) saved[i] = *v->stored;
        if (v->stored && (v->literal.data || !v->stored->has_raw_data))
            ok &= strip_tensor(v->stored, &v->literal, &scratch, err);
    }
    if (ok) wire_append(out, &m->proto->base);
    for (int i = m->value_count; i--;)
        if (m->values[i]->stored) *m->values[i]->stored = saved[i];
    free(saved);
    arena_free(&scratch);
    return ok && text_finish(out, err);
}
