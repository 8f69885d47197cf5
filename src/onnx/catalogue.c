// Sorts a file's stored tensors into the literals of its description and the weights, and names those. It goes by the
// graph alone, so the weights are the same for every shape.
#include "onnx/layer_names.h"
#include "onnx/operators.h"
#include "onnx/quantised.h"
#include "onnx/stored.h"

#include <ctype.h>

enum { MAX_LITERAL = 1 << 16, MAX_GROUPS = 256 };

typedef struct {
    onnx_model *model;
    data_files files;
    map names;
    gesso_error *err;
} cataloguing;

static bool is_stored_float(const onnx_value *v) {
    return v->stored && dtype_is_float(dtype_of_onnx(v->stored->data_type));
}

// Exporters share equal weights through Identity, and may leave a cast or a matrix's transpose unfolded.
static onnx_value *trace_to_stored(const onnx_node *user, onnx_value *v, bool *turned, quantisation *q) {
    for (int steps = 0; steps < MAX_NESTING && v->producer; steps++) {
        const onnx_node *n = v->producer;
        const Pb__Attribute *perm = find_attribute(n, "perm");
        if (is_operator(n, "Transpose") && (!perm || (perm->n_ints == 2 && perm->ints[0] == 1 && perm->ints[1] == 0)))
            *turned ^= true;
        else if (!passes_floats_on(n))
            break;
        v = n->in[0];
    }
    if (is_integer_product(user) && *turned) return NULL;
    if (is_integer_product(user) || !is_stored_float(v)) v = find_quantised(user, v, q);
    return v && (!*turned || v->stored->n_dims == 2) ? v : NULL;
}

static bool name_weight_of(cataloguing *c, onnx_weight *w, const onnx_node *user) {
    arena *a = &c->model->memory;
    const bool is_offset = w->role == ROLE_BIAS || w->role == ROLE_SHIFT;
    const char *name = parameter_name(w->source->name, w->role == ROLE_PARAMETER || !user ? NULL : user->layer,
                                      is_offset ? "bias" : "weight", a, c->err);
    if (name && map_get_name(&c->names, name) != MAP_ABSENT) name = w->source->name;
    while (name && map_get_name(&c->names, name) != MAP_ABSENT)
        name = arena_format(a, c->err, "%s.%zu", name, c->names.count);
    return (w->name = name) && map_put_name(&c->names, a, name, 0, c->err);
}

static onnx_weight *add_form(cataloguing *c, onnx_value *v, onnx_weight form, const onnx_node *user) {
    for (onnx_weight *w = v->forms; w; w = w->next_form)
        if (w->role == form.role && w->quantised.by == form.quantised.by && shape_equal(&w->shape, &form.shape) &&
            pack_order(w->order) == pack_order(form.order))
            return w;
    form.source = v;
    form.next = c->model->weights;
    form.next_form = v->forms;
    onnx_weight *w = arena_copy(&c->model->memory, &form, sizeof form, c->err);
    if (!w || !name_weight_of(c, w, user)) return NULL;
    v->forms = c->model->weights = w;
    return w;
}

static bool take_kernel(cataloguing *c, onnx_node *n, int slot) {
    bool turned = false;
    onnx_weight form = {.role = slot_kind(n, slot) == 'T' ? ROLE_CONSTANT : ROLE_KERNEL};
    onnx_value *v = trace_to_stored(n, n->in[slot], &turned, &form.quantised);
    shape seen;
    if (!v) return true;
    if (!stored_shape(v->stored, &seen, c->err)) return false;
    if (turned) seen = SHAPE(seen.dims[1], seen.dims[0]);
    if (!shape_count(&seen) || !n->op->kernel_form(n, &seen, &form)) return true;
    if (turned) form.order = (axis_order){2, {!form.order.of[0], !form.order.of[1]}};
    c->model->is_quantised |= form.quantised.by && form.role == ROLE_KERNEL;
    return (n->kernel = add_form(c, v, form, n));
}

// PyTorch writes GroupNorm as an InstanceNorm that scales by one and shifts by zero, and then the real ones.
static bool is_neutral(cataloguing *c, const onnx_value *v, const onnx_node *user, weight_role role, int64_t count) {
    tensor_view values;
    if (!user || !is_operator(user, "InstanceNormalization") || count > MAX_GROUPS || !stored_has_data(v->stored) ||
        !stored_literal(c->model, v->stored, c->files, &values, &(gesso_error){0}))
        return false;
    while (count--)
        if (read_value(&values, count) != (role == ROLE_SCALE)) return false;
    return true;
}

static weight_role role_in(const onnx_node *user, int slot) {
    if (!user) return ROLE_PARAMETER;
    switch (tolower(slot_kind(user, slot))) {
    case 'b': return ROLE_BIAS;
    case 'g': return ROLE_SCALE;
    case 'h': return ROLE_SHIFT;
    default: break;
    }
    if (is_operator(user, "Add")) return ROLE_BIAS;
    return is_operator(user, "Mul") ? ROLE_SCALE : ROLE_PARAMETER;
}

// A single number is a literal, unless it is a layer's own bias, scale or shift.
static bool sort_stored(cataloguing *c, onnx_value *v, const onnx_node *user, int slot) {
    if (!v || !v->stored || v->plain || v->literal.data) return true;
    onnx_weight form = {.role = role_in(user, slot)};
    if (!stored_shape(v->stored, &form.shape, c->err)) return false;
    const int64_t count = shape_count(&form.shape);
    const bool learned = user && strchr("bgh", tolower(slot_kind(user, slot))) && !v->is_constant_node;
    if (!is_stored_float(v) || v->decides || count < (learned ? 1 : 2) ||
        (v->is_constant_node && count <= MAX_LITERAL) || is_neutral(c, v, user, form.role, count))
        return stored_literal(c->model, v->stored, c->files, &v->literal, c->err);
    form.order = moving_axis(form.shape.rank, 0, 0);
    return (v->plain = add_form(c, v, form, user));
}

static void add_use(onnx_value *v) {
    v->needed = true;
    v->uses++;
}

// Of two nodes that a value decides, the one to remember: an If, or else the first. Either may be NULL.
static const onnx_node *weightier(const onnx_node *a, const onnx_node *b) {
    return !a || (b && is_operator(b, "If")) ? b : a;
}

// From the outputs back: what is needed, and whose contents decide a shape or a branch.
static bool mark_inputs(cataloguing *c, onnx_node *n) {
    const onnx_node *decides = NULL;
    bool needed = false;
    for (int i = 0; i < n->out_count; i++)
        if (n->out[i]) {
            needed |= n->out[i]->needed;
            decides = weightier(decides, n->out[i]->decides);
        }
    n->is_needed = needed;
    for (int i = 0; needed && i < n->in_count; i++) {
        const int kind = toupper(slot_kind(n, i));
        if (!n->in[i]) continue;
        if (is_kernel_slot(n, i) && !decides && !take_kernel(c, n, i)) return false;
        if (is_kernel_slot(n, i) && n->kernel) continue;
        add_use(n->in[i]);
        n->in[i]->uses_as_levels += is_integer_product(n) && (i == 0 || i == 2); // its data, and their zero point
        if (kind != 'D')
            n->in[i]->decides = weightier(n->in[i]->decides, kind == 'S' ? weightier(decides, n) : decides);
    }
    return true;
}

// Such an input becomes a shape tensor, if it can.
static bool check_deciding_input(const onnx_port *input, gesso_error *err) {
    const onnx_node *n = input->value->decides;
    if (!n) return true;
    const bool small = shape_is_sane(&input->shape) && shape_count(&input->shape) <= MAX_RANK;
    if (is_operator(n, "If") && (!small || dtype_is_float(input->dtype)))
        return FAIL(err, GESSO_UNSUPPORTED, "%s (If) depends on the data in the input %s, and graphs must be static",
                    node_name(n), input->value->name);
    return small || FAIL(err, GESSO_UNSUPPORTED,
                         "the shape of %s (%s) depends on the data in the input %s; only an input of up to %d numbers, "
                         "in a fixed shape, may decide one",
                         node_name(n), n->op->name, input->value->name, MAX_RANK);
}

static bool sort_inputs(cataloguing *c, const onnx_node *n) {
    for (int slot = 0; slot < n->in_count; slot++)
        if (!(n->kernel && is_kernel_slot(n, slot)) && !sort_stored(c, n->in[slot], n, slot)) return false;
    return true;
}

bool catalogue_weights(onnx_model *m, data_files files, gesso_error *err) {
    cataloguing *c = &(cataloguing){m, files, .err = err};
    for (int i = 0; i < m->node_count; i++)
        if (!find_layer_name(m->nodes[i], &m->memory, err)) return false;
    for (int i = 0; i < m->output_count; i++) add_use(m->outputs[i].value);
    for (int i = m->node_count; i--;)
        if (!mark_inputs(c, m->nodes[i])) return false;
    for (int i = 0; i < m->input_count; i++)
        if (!check_deciding_input(&m->inputs[i], err)) return false;
    for (int i = m->node_count; i--;)
        if (m->nodes[i]->is_needed && !sort_inputs(c, m->nodes[i])) return false;
    for (int i = 0; i < m->output_count; i++)
        if (!sort_stored(c, m->outputs[i].value, NULL, 0)) return false;
    return true;
}
