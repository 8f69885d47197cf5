// A network bound to input shapes: its graph after the passes, a kernel for each node, and a place for each tensor.
#pragma once

#include "passes/passes.h"
#include "passes/place.h"
#include "runtime/accelerator.h"
#include "runtime/network.h"
#include "runtime/tuning.h"

// In the order in which they follow one another.
typedef enum { RUNS_ON_CARD, DOWNLOADS, RUNS_ON_HOST, UPLOADS, SEGMENT_KINDS } segment_kind;

// Steps from `first` up to but not including `end`. They are all hoisted, or none is.
typedef struct {
    segment_kind kind;
    int first, end;
    program *program; // the session's
} plan_segment;

typedef enum { HOST, CARD, SIDES } side;

// The working memory on one side. The workspace comes first.
typedef struct {
    size_t workspace_bytes, bytes;
    char *start; // since plan_attach
} plan_memory;

typedef struct {
    const network *network;
    input_shapes shapes;
    weight_home home; // as it was
    graph graph;
    node_id *schedule;
    step *steps; // one for each entry of the schedule; they get their pointers when a session starts the plan
    int step_count, hoisted_count;
    plan_segment *segments;
    int segment_count;
    size_t *offsets; // of each node, after its side's workspace; for a weight on the card, its index in card_weights
    plan_memory memory[SIDES];
    card_weights card_weights;
    bool has_host_weights;
} plan;

typedef struct {
    const target *host;
    pass_options passes;
    placement_wishes wishes;
    const tuning *tuned; // may be NULL
    int card_variant;
} plan_options;

plan *plan_create(const network *n, const input_shapes *shapes, const plan_options *o, gesso_error *err);
void plan_destroy(plan *p);

static inline bool segment_computes(const plan_segment *g) {
    return g->kind == RUNS_ON_CARD || g->kind == RUNS_ON_HOST;
}

// Points the steps at the weights, which must be held, and into the working memory. True if anything on the card moved.
bool plan_attach(plan *p, char *host_memory, char *card_memory);
tensor_view plan_view(const plan *p, node_id id);
gesso_layer plan_layer(const plan *p, int index);

static inline const tensor_type *plan_output_type(const plan *p, int index) {
    return &p->graph.nodes[p->graph.outputs[index].node].type;
}
