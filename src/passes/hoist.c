// Marks the work that depends only on fixed inputs, to be done once before the sampling loop.
#include "passes/rewrite.h"

static int hoist(graph *g) {
    bool in_a_loop = false;
    for (node_id id = 1; id <= g->input_count; id++) in_a_loop |= g->nodes[id].invariant;
    int hoisted = 0;
    for (node *n = g->nodes + 1; n < g->nodes + g->node_count; n++) {
        n->hoisted = in_a_loop && n->invariant && !is_leaf(n);
        hoisted += n->hoisted;
    }
    return hoisted;
}

const pass hoist_pass = {"hoist", .annotate = hoist};
