// The plainest way to run a graph: each node by its reference, into memory of its own.
#pragma once

#include "random.h"
#include "support.h"

// The same numbers for the same name.
static inline void fill_by_name(const char *name, const tensor_type *type, void *data) {
    dice d = {1};
    for (; *name; name++) d.state = d.state * 31 + (uint8_t)*name;
    for (int64_t i = 0; i < shape_count(&type->shape); i++) {
        if (type->dtype == DTYPE_I32)
            ((int32_t *)data)[i] = 1;
        else
            ((float *)data)[i] = roll_float(&d);
    }
}

// Returns the values of one output, which last as long as the graph.
static inline const float *evaluate(graph *g, int output) {
    void **values = arena_alloc(&g->memory, g->node_count, sizeof *values, &err);
    for (node_id id = 1; id < g->node_count; id++) {
        const node *n = &g->nodes[id];
        op_call call = graph_call(g, n);
        call.out.data = values[id] =
            n->value ? (void *)n->value : arena_alloc(&g->memory, type_bytes(&n->type), 1, &err);
        for (int i = 0; i < MAX_OPERANDS; i++) call.in[i].data = values[n->in[i]];
        if (!is_leaf(n))
            op_run_reference(&call);
        else if (!n->value)
            fill_by_name(n->name, &n->type, values[id]);
    }
    return values[g->outputs[output].node];
}

static inline int64_t output_count(const graph *g, int output) {
    return shape_count(&g->nodes[g->outputs[output].node].type.shape);
}
