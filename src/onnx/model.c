#include "onnx/model.h"

#include "onnx/operators.h"
#include "onnx/quantised.h"
#include "onnx/stored.h"

#include <stdlib.h>

static bool read_opset(onnx_model *m, gesso_error *err) {
    for (size_t i = 0; i < m->proto->n_opset_import; i++) {
        const Pb__OperatorSet *set = m->proto->opset_import[i];
        if (is_standard_domain(set->domain)) m->opset = (int)clamp64(set->version, 0, INT32_MAX);
    }
    if (!m->proto->n_opset_import) return FAIL(err, GESSO_BAD_FILE, "the graph is cut off: it states no opset");
    if (!m->opset) m->opset = LEAST_OPSET; // it has only other domains' operators
    return true;
}

// An operator whose meaning has not changed since may come from an older opset.
static bool check_opset(const onnx_model *m, gesso_error *err) {
    for (int i = 0; i < m->node_count; i++)
        if (m->opset < m->nodes[i]->op->since)
            return FAIL(err, GESSO_UNSUPPORTED, "its %s is of opset %d; export it again with opset %d or later",
                        m->nodes[i]->op->name, m->opset, LEAST_OPSET);
    return true;
}

static bool read_model(onnx_model *m, data_files files, gesso_error *err) {
    m->proto = wire_read_model(m->file, &m->memory, err);
    if (!m->proto || !read_opset(m, err) || !index_graph(m, err) || !sort_and_check_nodes(m, err) ||
        !check_opset(m, err))
        return false;
    find_element_types(m);
    return catalogue_weights(m, files, err);
}

onnx_model *onnx_open(bytes file, data_files files, gesso_error *err) {
    onnx_model *m = allocate(1, sizeof *m, err);
    if (!m) return NULL;
    m->file = file;
    if (read_model(m, files, err)) return m;
    onnx_close(m);
    return NULL;
}

void onnx_close(onnx_model *m) {
    if (m) arena_free(&m->memory);
    free(m);
}

bool onnx_list_weights(const onnx_model *m, data_files files, checkpoint *to, gesso_error *err) {
    for (const onnx_weight *w = m->weights; w; w = w->next) {
        tensor_view stored, view;
        if (!stored_view(m, w->source->stored, files, to, &stored, err) ||
            (w->quantised.by && !dequantised_view(m, &w->quantised, files, to, &stored, err)))
            return false;
        const shape *from = &stored.type.shape;
        shape turned = {from->rank};
        int64_t strides[MAX_RANK];
        for (int axis = 0; axis < from->rank; axis++) {
            turned.dims[axis] = from->dims[w->order.of[axis]];
            strides[axis] = shape_product(from, w->order.of[axis] + 1, from->rank);
        }
        if (!tensor_strided(&view, &stored, &turned, strides, &to->memory, err) ||
            !checkpoint_add(to, w->name, &view, err))
            return false;
    }
    return true;
}

bool onnx_fix_axis(onnx_model *m, const char *name, int64_t size) {
    bool found = false;
    for (onnx_port *input = m->inputs; input < m->inputs + m->input_count; input++)
        for (int axis = 0; axis < input->shape.rank; axis++) {
            Pb__Dimension *d = input->dims[axis];
            if (!d->dim_param || !same_string(d->dim_param, name)) continue;
            d->dim_value = input->shape.dims[axis] = size;
            d->has_dim_value = found = true;
        }
    return found;
}

static bool keeps_width(const onnx_node *n) {
    static const char *const NAMES[] = {"Cast", "Identity", "Transpose", "Reshape", "Add", "Sub", "Mul", "Div", "Pad"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (is_operator(n, NAMES[i])) return true;
    return false;
}

static const onnx_value *first_input_not_stored(const onnx_node *n) {
    return n->in_count > 1 && n->in[0]->stored ? n->in[1] : n->in[0];
}

const onnx_node *onnx_first_layer(const onnx_model *m, const onnx_value *input) {
    enum { MAX_STEPS = 8 };
    for (int i = 0; i < m->node_count; i++) {
        const onnx_node *n = m->nodes[i];
        if (!n->kernel) continue;
        const onnx_value *v = is_kernel_slot(n, 0) ? n->in[1] : n->in[0];
        for (int steps = 0; v && v->producer && keeps_width(v->producer) && steps < MAX_STEPS; steps++)
            v = first_input_not_stored(v->producer);
        if (v && v == input) return n;
    }
    return NULL;
}

static bool keeps_integers(const onnx_node *n) {
    const int to = int_attribute(n, "to", 0);
    return is_operator(n, "Identity") || is_operator(n, "Reshape") || is_operator(n, "Transpose") ||
           (is_operator(n, "Cast") && (to == ONNX_INT32 || to == ONNX_INT64));
}

bool onnx_holds_integers_of(const onnx_value *v, const onnx_value *source) {
    while (v->producer && keeps_integers(v->producer)) v = v->producer->in[0];
    return v == source;
}

int onnx_count_nodes(const onnx_model *m, const char *op_type) {
    int count = 0;
    for (int i = 0; i < m->node_count; i++) count += same_string(m->nodes[i]->op->name, op_type);
    return count;
}

const char *node_name(const onnx_node *n) {
    if (*n->proto->name) return n->proto->name;
    return n->proto->n_output ? n->proto->output[0] : "a node";
}
