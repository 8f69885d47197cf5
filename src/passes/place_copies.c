// The CPU knows only fp32. On the device, a product takes one number type throughout, and the other ops take any mix.
#include "passes/place.h"

#include "ir/builder.h"
#include "ir/selection.h"

#include <stdlib.h>

typedef enum { ON_HOST, ON_DEVICE, ON_DEVICE_NARROW, FORM_COUNT } form;

typedef struct {
    const graph *old;
    const placement *placement;
    builder builder;
    bool hoists;
    node_id (*forms)[FORM_COUNT]; // of each old node, in the new graph
    form *made_in;
} copier;

static bool is_product(const node *n) {
    return n->op == OP_CONV || n->op == OP_LINEAR || n->op == OP_ATTENTION;
}

// The sampler's sums cancel to a small part of their terms, and a sinusoid's argument is large.
static bool needs_fp32(const copier *c, const node *n) {
    return n->op == OP_COMBINE || n->op == OP_THRESHOLD || n->op == OP_RESCALE_GUIDANCE || n->op == OP_SINUSOID ||
           n->type.dtype != DTYPE_F32 || c->placement->narrow == DTYPE_F32 ||
           is_selected(c->placement->wishes.fp32_ops, n->op, n->name);
}

static node_id add_in_form(copier *c, node n, form f) {
    n.on_device = f != ON_HOST;
    if (f == ON_DEVICE_NARROW && n.type.dtype != DTYPE_I8) n.type.dtype = c->placement->narrow;
    return builder_keep(&c->builder, &n).id;
}

// Weights and constants are loaded where they are needed, and so never copied.
// NOLINTNEXTLINE(misc-no-recursion): from a view to its source, and through at most two copies
static node_id in_form(copier *c, node_id id, form wanted) {
    node_id *made = &c->forms[id][wanted];
    if (*made) return *made;
    node n = c->old->nodes[id];
    if (is_view(&n)) {
        n.in[0] = in_form(c, graph_source(c->old, id), wanted);
        n.type.dtype = c->builder.graph.nodes[n.in[0]].type.dtype;
    } else if (n.op == OP_WEIGHT) {
        if (wanted != ON_HOST && n.type.layout == LAYOUT_PANELS) n.type.layout = LAYOUT_TAPS;
        if (wanted != ON_HOST && n.type.layout == LAYOUT_QUADS) n.type.layout = LAYOUT_ROWS;
        if (wanted == ON_DEVICE && n.type.dtype != DTYPE_I8) n.type.dtype = DTYPE_F32;
    } else if (n.op != OP_CONSTANT || wanted == ON_DEVICE_NARROW) {
        const node_id from = in_form(c, id, wanted == ON_DEVICE ? c->made_in[id] : ON_DEVICE);
        n = (node){OP_COPY, {from}, .type = n.type, .name = n.name, .hoisted = c->hoists && n.invariant};
    }
    return *made = add_in_form(c, n, wanted);
}

static form result_form(const copier *c, const node *n) {
    if (!n->on_device) return ON_HOST;
    if (needs_fp32(c, n)) return ON_DEVICE;
    bool narrow = is_product(n);
    for (int i = 0; i < MAX_OPERANDS; i++) narrow |= c->made_in[graph_source(c->old, n->in[i])] == ON_DEVICE_NARROW;
    return narrow ? ON_DEVICE_NARROW : ON_DEVICE;
}

static form operand_form(const copier *c, const node *n, int slot, form result) {
    if (result == ON_HOST || (is_product(n) && (n->op != OP_ATTENTION || slot != ATTENTION_MASK))) return result;
    const node_id source = graph_source(c->old, n->in[slot]);
    const bool is_narrow = c->made_in[source] == ON_DEVICE_NARROW ||
                           (c->old->nodes[source].type.dtype == DTYPE_F16 && c->placement->narrow == DTYPE_F16);
    return is_narrow && !is_product(n) ? ON_DEVICE_NARROW : ON_DEVICE;
}

// An input lives on the device if anything there reads it.
static void survey(copier *c) {
    for (const node *n = c->old->nodes + 1; n < c->old->nodes + c->old->node_count; n++) {
        c->hoists |= n->hoisted;
        for (int i = 0; n->on_device && i < MAX_OPERANDS; i++) {
            const node_id source = graph_source(c->old, n->in[i]);
            if (c->old->nodes[source].op == OP_INPUT) c->made_in[source] = ON_DEVICE;
        }
    }
}

static void copy_graph(copier *c) {
    const graph *g = c->old;
    for (node_id id = 1; id < g->node_count; id++) {
        node n = g->nodes[id];
        if (is_view(&n) || (is_leaf(&n) && n.op != OP_INPUT)) continue;
        if (n.op != OP_INPUT) c->made_in[id] = result_form(c, &n);
        const form f = c->made_in[id];
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (n.in[i]) n.in[i] = in_form(c, n.in[i], operand_form(c, &g->nodes[id], i, f));
        c->forms[id][f] = add_in_form(c, n, f);
    }
    for (const graph_output *y = g->outputs; y < g->outputs + g->output_count; y++) {
        const form f = c->made_in[graph_source(g, y->node)] == ON_HOST ? ON_HOST : ON_DEVICE;
        builder_output_as(y->name, (tensor){&c->builder, in_form(c, y->node, f)}, y->shown);
    }
}

bool insert_copies(graph *g, const placement *p, gesso_error *err) {
    copier c = {g, p, .forms = allocate(g->node_count, sizeof *c.forms, err)};
    c.made_in = c.forms ? allocate(g->node_count, sizeof *c.made_in, err) : NULL;
    bool ok = c.made_in;
    if (ok) {
        builder_begin(&c.builder, NULL, NULL);
        c.builder.graph.memory = g->memory; // names and constants pass to the new graph
        g->memory = (arena){0};
        survey(&c);
        if (builder_ok(&c.builder)) copy_graph(&c);
        graph_free(g);
        ok = builder_finish(&c.builder, g, err);
    }
    free(c.forms);
    free(c.made_in);
    return ok;
}
