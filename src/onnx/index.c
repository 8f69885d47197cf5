// Turns a file's names into pointers, and lays its branches and functions out flat.
#include "onnx/operators.h"
#include "onnx/stored.h"

// A function is laid out once for each call, so a small file can ask for more than it holds.
enum { MAX_VALUES = 4 * MAX_TENSORS, MAX_LINKS = 8 * MAX_TENSORS };

// The names of one graph or function. A branch sees those around it.
typedef struct name_scope {
    map values;
    const struct name_scope *outer;
    const call_site *site;
    int depth;
} name_scope;

typedef struct {
    onnx_model *model;
    map functions;
    size_t links; // the inputs and outputs of all nodes so far
    arena scratch;
    gesso_error *err;
} indexing;

static onnx_value *look_up(const indexing *x, const name_scope *s, const char *name) {
    for (; s; s = s->outer) {
        const int index = map_get_name(&s->values, name);
        if (index != MAP_ABSENT) return x->model->values[index];
    }
    return NULL;
}

static bool resolve(const indexing *x, const name_scope *s, const char *name, const char *user, onnx_value **found) {
    *found = NULL;
    if (!*name) return true;
    onnx_value *v = look_up(x, s, name);
    if (!v)
        return FAIL(x->err, GESSO_BAD_FILE, "the graph is incomplete: nothing makes %s, which %s needs", name, user);
    if (*v->name) *found = v; // one without a name is a function's argument that its caller left out
    return true;
}

static onnx_value *new_value(indexing *x, const char *name) {
    onnx_model *m = x->model;
    if (m->value_count == MAX_VALUES)
        return NULL_AFTER(FAIL(x->err, GESSO_UNSUPPORTED, "the graph has over %d values", MAX_VALUES));
    onnx_value *v = arena_alloc(&m->memory, 1, sizeof *v, x->err);
    if (!v || !(m->values = arena_grow(&m->memory, m->values, m->value_count, sizeof(onnx_value *), x->err)))
        return NULL;
    *v = (onnx_value){name, .index = m->value_count};
    return m->values[m->value_count++] = v;
}

static onnx_value *define(indexing *x, name_scope *s, const char *name) {
    if (map_get_name(&s->values, name) != MAP_ABSENT)
        return NULL_AFTER(FAIL(x->err, GESSO_BAD_FILE, "the graph makes %s twice", name));
    onnx_value *v = new_value(x, name);
    return v && map_put_name(&s->values, &x->scratch, name, v->index, x->err) ? v : NULL;
}

static void store_in_node(onnx_value *v, Pb__Tensor *t) {
    v->stored = t;
    v->is_constant_node = true;
}

static const char *function_key(indexing *x, const char *domain, const char *name, const char *overload) {
    return arena_format(&x->scratch, x->err, "%s\n%s\n%s", domain, name, overload);
}

static bool allocate_lists(indexing *x, onnx_node *n, size_t inputs) {
    n->in_count = (int)inputs;
    n->out_count = (int)n->proto->n_output;
    n->in = arena_alloc(&x->model->memory, inputs + n->out_count, sizeof(onnx_value *), x->err);
    n->out = n->in + inputs;
    return n->in;
}

// NOLINTBEGIN(misc-no-recursion): to MAX_NESTING
static bool index_nodes(indexing *x, name_scope *s, Pb__Node **nodes, size_t count);

static bool index_body(indexing *x, name_scope *s, const Pb__Graph *g) {
    for (size_t i = 0; i < g->n_initializer; i++) {
        onnx_value *v = define(x, s, g->initializer[i]->name);
        if (!v) return false;
        v->stored = g->initializer[i];
    }
    return index_nodes(x, s, g->node, g->n_node);
}

static bool index_branch(indexing *x, const name_scope *s, onnx_node *n, const char *name, onnx_value **results) {
    const Pb__Attribute *branch = find_attribute(n, name);
    name_scope inner = {.outer = s, .site = s->site, .depth = s->depth + 1};
    if (!branch || !branch->g || branch->g->n_output != (size_t)n->out_count)
        return FAIL(x->err, GESSO_BAD_FILE, "%s lacks a %s with one result for each output", node_name(n), name);
    if (!index_body(x, &inner, branch->g)) return false;
    for (int i = 0; i < n->out_count; i++)
        if (!resolve(x, &inner, branch->g->output[i]->name, node_name(n), &results[i])) return false;
    return true;
}

// What is left of the call passes the function's results on.
static bool index_call(indexing *x, const name_scope *s, onnx_node *n, const Pb__Function *f) {
    call_site *site = arena_copy(&x->model->memory, &(call_site){n->proto, f, s->site}, sizeof *site, x->err);
    name_scope inner = {.site = site, .depth = s->depth + 1};
    n->op = &FUNCTION_RESULTS;
    if (!site || !allocate_lists(x, n, n->proto->n_output)) return false;
    for (size_t i = 0; i < f->n_input; i++) {
        onnx_value *argument = NULL;
        if (i < n->proto->n_input && !resolve(x, s, n->proto->input[i], node_name(n), &argument)) return false;
        if ((!argument && !(argument = new_value(x, ""))) ||
            !map_put_name(&inner.values, &x->scratch, f->input[i], argument->index, x->err))
            return false;
    }
    if (!index_nodes(x, &inner, f->node, f->n_node)) return false;
    for (size_t i = 0; i < f->n_output && i < n->proto->n_output; i++)
        if (!resolve(x, &inner, f->output[i], f->name, &n->in[i])) return false;
    return true;
}

static bool index_inputs(indexing *x, const name_scope *s, onnx_node *n) {
    const Pb__Node *p = n->proto;
    x->links += p->n_input + p->n_output;
    if (x->links > MAX_LINKS)
        return FAIL(x->err, GESSO_UNSUPPORTED, "the graph's nodes have over %d inputs and outputs", MAX_LINKS);
    n->op = find_operator(p->domain, p->op_type);
    const char *key = n->op ? "" : function_key(x, p->domain, p->op_type, p->overload);
    if (!key) return false;
    const int function_index = map_get_name(&x->functions, key);
    if (function_index != MAP_ABSENT) return index_call(x, s, n, x->model->proto->functions[function_index]);
    const bool branches = is_operator(n, "If");
    if (branches && p->n_input != 1) return FAIL(x->err, GESSO_BAD_FILE, "%s needs one condition", node_name(n));
    const Pb__Attribute *filling = is_operator(n, "ConstantOfShape") ? find_attribute(n, "value") : NULL;
    const bool fills = filling && filling->t;
    if (!allocate_lists(x, n, p->n_input + (branches ? 2 * p->n_output : 0) + fills)) return false;
    if (fills) { // becomes one more input, so that it is read like any other tensor
        onnx_value *v = n->in[p->n_input] = new_value(x, node_name(n));
        if (!v) return false;
        store_in_node(v, filling->t);
    }
    for (size_t i = 0; i < p->n_input; i++)
        if (!resolve(x, s, p->input[i], node_name(n), &n->in[i])) return false;
    return !branches || (index_branch(x, s, n, "then_branch", n->in + 1) &&
                         index_branch(x, s, n, "else_branch", n->in + 1 + n->out_count));
}

static void link_outputs(indexing *x, const name_scope *s, onnx_node *n) {
    const Pb__Attribute *tensor_value = is_operator(n, "Constant") ? find_attribute(n, "value") : NULL;
    for (int i = 0; i < n->out_count; i++) {
        onnx_value *v = n->out[i] = *n->proto->output[i] ? look_up(x, s, n->proto->output[i]) : NULL;
        if (v && tensor_value && tensor_value->t)
            store_in_node(v, tensor_value->t);
        else if (v)
            v->producer = n;
    }
}

// Optimisers leave nodes out of order, so every name is defined before any is looked for.
static bool index_nodes(indexing *x, name_scope *s, Pb__Node **nodes, size_t count) {
    onnx_model *m = x->model;
    if (s->depth > MAX_NESTING) return FAIL(x->err, GESSO_UNSUPPORTED, "the graph is nested over %d deep", MAX_NESTING);
    if (count > (size_t)(MAX_TENSORS - m->node_count))
        return FAIL(x->err, GESSO_UNSUPPORTED, "the graph has over a million nodes");
    m->node_count += (int)count;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < nodes[i]->n_output; j++)
            if (*nodes[i]->output[j] && !define(x, s, nodes[i]->output[j])) return false;
    onnx_node *made = arena_alloc(&m->memory, count, sizeof *made, x->err);
    for (size_t i = 0; made && i < count; i++) {
        made[i] = (onnx_node){nodes[i], s->site};
        if (!index_inputs(x, s, &made[i])) return false;
        link_outputs(x, s, &made[i]);
    }
    return made;
}
// NOLINTEND(misc-no-recursion)

static bool read_port(const Pb__Value *declared, bool is_input, onnx_port *port, gesso_error *err) {
    const char *kind = is_input ? "input" : "output";
    const Pb__TensorType *type = declared->type ? declared->type->tensor_type : NULL;
    if (!is_input && !declared->type) return true;
    if (!type) return FAIL(err, GESSO_UNSUPPORTED, "the %s %s is not a tensor", kind, declared->name);
    port->dtype = dtype_of_onnx(type->elem_type);
    if ((!port->dtype && (is_input || type->elem_type)) || port->dtype == DTYPE_BF16)
        return FAIL(err, GESSO_UNSUPPORTED, "the %s %s is of %s, which gesso does not take there", kind, declared->name,
                    onnx_type_name(type->elem_type));
    if (!is_input) return true;
    if (!type->shape || type->shape->n_dim > MAX_RANK)
        return FAIL(err, GESSO_UNSUPPORTED, "the input %s does not state a shape of up to %d axes", declared->name,
                    MAX_RANK);
    port->value->data_type = type->elem_type;
    port->dims = type->shape->dim;
    port->shape.rank = (int)type->shape->n_dim;
    for (int axis = 0; axis < port->shape.rank; axis++)
        port->shape.dims[axis] =
            port->dims[axis]->has_dim_value ? clamp64(port->dims[axis]->dim_value, -1, INT32_MAX) : -1;
    return true;
}

// Older files list their initializers among the inputs too.
static bool index_inputs_of_model(indexing *x, name_scope *s) {
    onnx_model *m = x->model;
    const Pb__Graph *g = m->proto->graph;
    map stored = {0};
    for (size_t i = 0; i < g->n_initializer; i++)
        if (!map_put_name(&stored, &x->scratch, g->initializer[i]->name, 0, x->err)) return false;
    for (size_t i = 0; i < g->n_input; i++) {
        onnx_port *port = &m->inputs[m->input_count];
        if (map_get_name(&stored, g->input[i]->name) != MAP_ABSENT) continue;
        if (!(port->value = define(x, s, g->input[i]->name)) || !read_port(g->input[i], true, port, x->err))
            return false;
        m->input_count++;
    }
    return true;
}

static bool index_model(indexing *x) {
    onnx_model *m = x->model;
    const Pb__Graph *g = m->proto->graph;
    name_scope top = {0};
    for (size_t i = 0; i < m->proto->n_functions; i++) {
        const Pb__Function *f = m->proto->functions[i];
        const char *key = function_key(x, f->domain, f->name, f->overload);
        if (!key || !map_put_name(&x->functions, &x->scratch, key, (int)i, x->err)) return false;
    }
    if (!(m->inputs = arena_alloc(&m->memory, g->n_input, sizeof *m->inputs, x->err)) ||
        !(m->outputs = arena_alloc(&m->memory, g->n_output, sizeof *m->outputs, x->err)) ||
        !index_inputs_of_model(x, &top) || !index_body(x, &top, g))
        return false;
    for (onnx_port *port = m->outputs; port < m->outputs + g->n_output; port++) {
        const Pb__Value *declared = g->output[m->output_count++];
        if (!resolve(x, &top, declared->name, "the model's result", &port->value) ||
            !read_port(declared, false, port, x->err))
            return false;
        if (!port->value) return FAIL(x->err, GESSO_BAD_FILE, "an output has no name");
    }
    return m->output_count || FAIL(x->err, GESSO_BAD_FILE, "the graph is incomplete: it has no outputs");
}

bool index_graph(onnx_model *m, gesso_error *err) {
    indexing x = {m, .err = err};
    const bool ok = index_model(&x);
    arena_free(&x.scratch);
    return ok;
}
