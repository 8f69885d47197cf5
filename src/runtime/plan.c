#include "runtime/plan.h"

#include "runtime/memory_plan.h"

#include <stdlib.h>
#include <string.h>

static bool has_kernel(const void *on, const op_call *call) {
    const target *t = on;
    return t->backend->select(t, call) != NULL;
}

static void schedule_nodes(plan *p, bool hoisted, const target *t, const tuning *tuned) {
    const graph *g = &p->graph;
    for (node_id id = 1; id < g->node_count; id++) {
        const node *n = &g->nodes[id];
        if (is_leaf(n) || is_view(n) || n->hoisted != hoisted) continue;
        step s = {.call = graph_call(g, n)};
        s.kernel = t->backend->select(t, &s.call);
        if (!s.kernel) s.kernel = t->backend->fallback;
        if (tuned) s.variant = tuning_variant(tuned, t, &s);
        p->workspace_bytes = max64((int64_t)p->workspace_bytes, round_up((int64_t)step_workspace(t, &s), CACHE_LINE));
        p->schedule[p->step_count] = id;
        p->steps[p->step_count++] = s;
    }
}

static bool compile(plan *p, const target *t, const pass_options *passes, const tuning *tuned, gesso_error *err) {
    graph *g = &p->graph;
    pass_options options = *passes;
    options.accepts = has_kernel;
    options.target = t;
    if (!network_build(p->network, &p->shapes, g, err) || !run_passes(g, p->network->name, &options, err)) return false;

    p->schedule = arena_alloc(&g->memory, g->node_count, sizeof *p->schedule, err);
    p->steps = arena_alloc(&g->memory, g->node_count, sizeof *p->steps, err);
    p->offsets = arena_alloc(&g->memory, g->node_count, sizeof *p->offsets, err);
    if (!p->schedule || !p->steps || !p->offsets) return false;
    schedule_nodes(p, true, t, tuned);
    p->hoisted_count = p->step_count;
    schedule_nodes(p, false, t, tuned);
    if (!plan_memory(g, p->schedule, p->step_count, p->offsets, &p->memory_bytes, err)) return false;
    p->memory_bytes += p->workspace_bytes;
    return true;
}

plan *plan_create(const network *n, const input_shapes *shapes, const target *t, const pass_options *passes,
                  const tuning *tuned, gesso_error *err) {
    plan *p = network_check_shapes(n, shapes, err) ? allocate(1, sizeof *p, err) : NULL;
    if (!p) return NULL;
    p->network = n;
    p->shapes = *shapes;
    if (compile(p, t, passes, tuned, err)) return p;
    plan_destroy(p);
    return NULL;
}

void plan_destroy(plan *p) {
    if (p) graph_free(&p->graph);
    free(p);
}

void *plan_address(const plan *p, char *memory, node_id id, bool *on_host) {
    const node *n = &p->graph.nodes[id];
    while (is_view(n)) n = &p->graph.nodes[n->in[0]];
    *on_host = n->op == OP_WEIGHT || n->op == OP_CONSTANT;
    if (n->op == OP_WEIGHT) return network_find_weight(p->network, n->name)->data;
    return n->op == OP_CONSTANT ? (void *)n->value : memory + p->workspace_bytes + p->offsets[id];
}

void plan_attach(plan *p, char *memory) {
    for (int index = 0; index < p->step_count; index++) {
        step *s = &p->steps[index];
        const node *n = &p->graph.nodes[p->schedule[index]];
        bool on_host;
        s->call.out.data = plan_address(p, memory, p->schedule[index], &on_host);
        for (int i = 0; i < MAX_OPERANDS; i++) {
            if (!n->in[i]) continue;
            s->call.in[i].data = plan_address(p, memory, n->in[i], &on_host);
            s->host_operands |= (unsigned)on_host << i;
        }
    }
}

gesso_layer plan_layer(const plan *p, int index) {
    const step *s = &p->steps[index];
    const node *n = &p->graph.nodes[p->schedule[index]];
    dtype precision = DTYPE_F32;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (s->call.in[i].type.dtype == DTYPE_F16) precision = DTYPE_F16;
    gesso_layer layer = {.part = p->network->name,
                         .name = n->name,
                         .op = op_name(n->op),
                         .kernel = s->kernel->name,
                         .precision = dtype_name(precision),
                         .rank = n->type.shape.rank,
                         .offset = p->workspace_bytes + p->offsets[p->schedule[index]],
                         .bytes = type_bytes(&n->type),
                         .hoisted = n->hoisted,
                         .flops = op_flops(&s->call),
                         .executed_flops = step_flops(s)};
    memcpy(layer.shape, n->type.shape.dims, sizeof layer.shape);
    return layer;
}
