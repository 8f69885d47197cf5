// A network bound to input shapes: its graph after the passes, a kernel for each node, and a place for each tensor.
#pragma once

#include "passes/passes.h"
#include "runtime/network.h"
#include "runtime/tuning.h"

typedef struct {
    const network *network;
    input_shapes shapes;
    graph graph;
    node_id *schedule;
    step *steps; // one for each entry of the schedule; they get their pointers when a session starts the plan
    int step_count, hoisted_count;
    size_t *offsets; // of each node, after the workspace
    size_t workspace_bytes, memory_bytes;
} plan;

// `tuned` may be NULL.
plan *plan_create(const network *n, const input_shapes *shapes, const target *t, const pass_options *passes,
                  const tuning *tuned, gesso_error *err);
void plan_destroy(plan *p);

// Points the steps at the weights, which must be held, and into `memory`.
void plan_attach(plan *p, char *memory);
// Where a node's value is, and whether that is with the weights and constants on the host.
void *plan_address(const plan *p, char *memory, node_id id, bool *on_host);
gesso_layer plan_layer(const plan *p, int index);

static inline const tensor_type *plan_output_type(const plan *p, int index) {
    return &p->graph.nodes[p->graph.outputs[index].node].type;
}
