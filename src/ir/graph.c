#include "ir/graph.h"

#include <stdlib.h>

void graph_free(graph *g) {
    free(g->nodes);
    arena_free(&g->memory);
    *g = (graph){0};
}

op_call graph_call(const graph *g, const node *n) {
    op_call call = {.op = n->op, .attrs = n->attrs, .out.type = n->type};
    for (int i = 0; i < MAX_OPERANDS; i++) call.in[i].type = g->nodes[n->in[i]].type;
    return call;
}

typedef struct {
    const node *old;
    node *kept;
    int kept_count;
    node_id *new_id, *stack;
} walk;

static void keep(walk *w, node_id id) {
    node n = w->old[id];
    n.uses = 0;
    n.invariant = n.op != OP_INPUT || n.attrs.input.fixed;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (!n.in[i]) continue;
        n.in[i] = w->new_id[n.in[i]];
        w->kept[n.in[i]].uses++;
        n.invariant &= w->kept[n.in[i]].invariant;
    }
    w->new_id[id] = w->kept_count;
    w->kept[w->kept_count++] = n;
}

static node_id first_unvisited_operand(const walk *w, const node *n) {
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (n->in[i] && !w->new_id[n->in[i]]) return n->in[i];
    return 0;
}

static void keep_with_ancestors(walk *w, node_id root) {
    if (w->new_id[root]) return;
    w->stack[0] = root;
    for (int depth = 1; depth > 0;) {
        const node_id operand = first_unvisited_operand(w, &w->old[w->stack[depth - 1]]);
        if (operand)
            w->stack[depth++] = operand;
        else
            keep(w, w->stack[--depth]);
    }
}

bool graph_tidy(graph *g, gesso_error *err) {
    walk w = {.old = g->nodes, .kept_count = 1};
    w.new_id = allocate(g->node_count, 2 * sizeof(node_id), err);
    w.kept = w.new_id ? allocate(g->node_count, sizeof(node), err) : NULL;
    if (w.kept) {
        w.stack = w.new_id + g->node_count;
        for (node_id id = 1; id < g->node_count; id++)
            if (g->nodes[id].op == OP_INPUT) keep(&w, id);
        g->input_count = w.kept_count - 1;
        for (int i = 0; i < g->output_count; i++) {
            keep_with_ancestors(&w, g->outputs[i].node);
            g->outputs[i].node = w.new_id[g->outputs[i].node];
            w.kept[g->outputs[i].node].uses++;
        }
        free(g->nodes);
        g->nodes = w.kept;
        g->node_count = w.kept_count;
    }
    free(w.new_id);
    return w.kept;
}
