#include "runtime/plan.h"

#include "ir/selection.h"
#include "runtime/memory_plan.h"

#include <stdlib.h>
#include <string.h>

static const kernel TRANSFERS[SEGMENT_KINDS] = {[DOWNLOADS] = {OP_COPY, "download"}, [UPLOADS] = {OP_COPY, "upload"}};

static bool has_kernel(const void *on, const op_call *call) {
    const target *t = on;
    return t->backend->select(t, call) != NULL;
}

static bool share_with_card(plan *p, const plan_options *o, gesso_error *err) {
    char cpu_scopes[16 * MAX_GUESTS] = "";
    for (int i = 0; i < p->network->guest_count; i++)
        if (!p->network->guests[i]->home.card) list_word(cpu_scopes, sizeof cpu_scopes, guest_name(i));
    const placement rules = {o->wishes,  accelerator_name(p->home.card),
                             has_kernel, accelerator_target(p->home.card),
                             cpu_scopes, p->home.arithmetic};
    return (assign_devices(&p->graph, &rules, err) && insert_copies(&p->graph, &rules, err) &&
            dump_placed(&p->graph, p->network->name, &o->passes, err)) ||
           FAIL_WITHIN(err, "%s", p->network->name);
}

static segment_kind kind_of(const graph *g, const node *n) {
    const bool crosses = n->op == OP_COPY && n->on_device != g->nodes[n->in[0]].on_device;
    if (crosses) return n->on_device ? UPLOADS : DOWNLOADS;
    return n->on_device ? RUNS_ON_CARD : RUNS_ON_HOST;
}

typedef struct {
    node_id id;
    int stage;
} staged_node;

static int by_stage(const void *left, const void *right) {
    const staged_node *a = left, *b = right;
    return a->stage != b->stage ? a->stage - b->stage : a->id - b->id;
}

// Each node joins the first stage of its kind that has its operands, so that the two sides take the fewest turns.
static void sort_into_stages(const graph *g, staged_node *order) {
    for (node_id id = 1; id < g->node_count; id++) {
        const node *n = &g->nodes[id];
        int stage = 0;
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (g->nodes[n->in[i]].hoisted == n->hoisted) stage = (int)max64(stage, order[n->in[i]].stage);
        while (!is_leaf(n) && !is_view(n) && stage % SEGMENT_KINDS != (int)kind_of(g, n)) stage++;
        order[id] = (staged_node){id, stage};
    }
    qsort(order, g->node_count, sizeof *order, by_stage);
}

static step make_step(plan *p, const node *n, segment_kind kind, const plan_options *o) {
    step s = {graph_call(&p->graph, n), &TRANSFERS[kind]};
    if (kind == DOWNLOADS || kind == UPLOADS) return s;
    const target *t = n->on_device ? accelerator_target(p->home.card) : o->host;
    if (!(s.kernel = t->backend->select(t, &s.call))) s.kernel = t->backend->fallback;
    if (n->on_device)
        s.variant = o->card_variant;
    else if (o->tuned)
        s.variant = tuning_variant(o->tuned, t, &s);
    s.may_round = n->on_device && p->home.may_round && !is_selected(o->wishes.fp32_ops, n->op, n->name);
    size_t *workspace = &p->memory[n->on_device].workspace_bytes;
    *workspace = max64((int64_t)*workspace,
                       round_up((int64_t)step_workspace(t, &s), n->on_device ? CARD_ALIGNMENT : CACHE_LINE));
    return s;
}

static void schedule_nodes(plan *p, const staged_node *order, bool hoisted, const plan_options *o) {
    const graph *g = &p->graph;
    plan_segment *last = NULL;
    for (const staged_node *next = order + 1; next < order + g->node_count; next++) {
        const node *n = &g->nodes[next->id];
        if (is_leaf(n) || is_view(n) || n->hoisted != hoisted) continue;
        const segment_kind kind = kind_of(g, n);
        if (!last || last->kind != kind) {
            last = &p->segments[p->segment_count++];
            *last = (plan_segment){kind, p->step_count};
        }
        p->schedule[p->step_count] = next->id;
        p->steps[p->step_count++] = make_step(p, n, kind, o);
        last->end = p->step_count;
    }
}

static bool list_weights(plan *p, gesso_error *err) {
    graph *g = &p->graph;
    card_weights *list = &p->card_weights;
    for (node_id id = 1; id < g->node_count; id++) {
        const node *n = &g->nodes[id];
        p->has_host_weights |= n->op == OP_WEIGHT && !n->on_device;
        if (n->op != OP_WEIGHT || !n->on_device) continue;
        if (!(list->items = arena_grow(&g->memory, list->items, list->count, sizeof *list->items, err))) return false;
        weight_set *set;
        const stored_weight *w = network_find_weight(p->network, n->name, &set);
        p->offsets[id] = list->count;
        list->items[list->count++] = (card_weight){set, (int)(w - set->items), n->type};
    }
    return true;
}

static bool lay_out(plan *p, const plan_options *o, gesso_error *err) {
    graph *g = &p->graph;
    staged_node *order = arena_alloc(&g->memory, g->node_count, sizeof *order, err);
    p->schedule = arena_alloc(&g->memory, g->node_count, sizeof *p->schedule, err);
    p->steps = arena_alloc(&g->memory, g->node_count, sizeof *p->steps, err);
    p->segments = arena_alloc(&g->memory, g->node_count, sizeof *p->segments, err);
    p->offsets = arena_alloc(&g->memory, g->node_count, sizeof *p->offsets, err);
    if (!order || !p->schedule || !p->steps || !p->segments || !p->offsets) return false;
    sort_into_stages(g, order);
    schedule_nodes(p, order, true, o);
    p->hoisted_count = p->step_count;
    schedule_nodes(p, order, false, o);
    for (side s = HOST; s <= (p->home.card ? CARD : HOST); s++) {
        if (!place_tensors(g, s == CARD, p->schedule, p->step_count, p->offsets, &p->memory[s].bytes, err))
            return false;
        p->memory[s].bytes += p->memory[s].workspace_bytes;
    }
    return list_weights(p, err);
}

plan *plan_create(const network *n, const input_shapes *shapes, const plan_options *o, gesso_error *err) {
    plan *p = network_check_shapes(n, shapes, err) ? allocate(1, sizeof *p, err) : NULL;
    if (!p) return NULL;
    p->network = n;
    p->shapes = *shapes;
    p->home = n->weights->home;
    pass_options passes = o->passes;
    passes.accepts = has_kernel;
    passes.target = p->home.card ? accelerator_target(p->home.card) : o->host;
    if (network_build(n, shapes, &p->graph, err) && run_passes(&p->graph, n->name, &passes, err) &&
        (!p->home.card || share_with_card(p, o, err)) && lay_out(p, o, err))
        return p;
    plan_destroy(p);
    return NULL;
}

void plan_destroy(plan *p) {
    if (p) graph_free(&p->graph);
    free(p);
}

static void *address_of(const plan *p, node_id id) {
    const node *n = &p->graph.nodes[id];
    if (n->op == OP_WEIGHT)
        return n->on_device ? p->card_weights.items[p->offsets[id]].data
                            : network_find_weight(p->network, n->name, NULL)->data;
    const plan_memory *m = &p->memory[n->on_device];
    return n->op == OP_CONSTANT && !n->on_device ? (void *)n->value : m->start + m->workspace_bytes + p->offsets[id];
}

tensor_view plan_view(const plan *p, node_id id) {
    return (tensor_view){p->graph.nodes[id].type, address_of(p, graph_source(&p->graph, id))};
}

bool plan_attach(plan *p, char *host_memory, char *card_memory) {
    bool moved = card_memory != p->memory[CARD].start;
    p->memory[HOST].start = host_memory;
    p->memory[CARD].start = card_memory;
    for (int index = 0; index < p->step_count; index++) {
        op_call *call = &p->steps[index].call;
        const node *n = &p->graph.nodes[p->schedule[index]];
        call->out = plan_view(p, p->schedule[index]);
        for (int i = 0; i < MAX_OPERANDS; i++) {
            if (!n->in[i]) continue;
            const tensor_view operand = plan_view(p, n->in[i]);
            moved |= p->graph.nodes[n->in[i]].on_device && operand.data != call->in[i].data;
            call->in[i] = operand;
        }
    }
    return moved;
}

static dtype precision_of(const step *s) {
    dtype narrowest = s->call.out.type.dtype == DTYPE_I32 ? DTYPE_F32 : s->call.out.type.dtype;
    for (const tensor_view *v = s->call.in; v < s->call.in + MAX_OPERANDS && narrowest != DTYPE_I8; v++)
        if (v->type.dtype == DTYPE_F16 || v->type.dtype == DTYPE_BF16 || v->type.dtype == DTYPE_I8)
            narrowest = v->type.dtype;
    return narrowest;
}

gesso_layer plan_layer(const plan *p, int index) {
    const step *s = &p->steps[index];
    const node *n = &p->graph.nodes[p->schedule[index]];
    gesso_layer layer = {.part = p->network->name,
                         .name = n->name,
                         .op = op_name(n->op),
                         .kernel = s->kernel->name,
                         .precision = dtype_name(precision_of(s)),
                         .rank = n->type.shape.rank,
                         .offset = p->memory[n->on_device].workspace_bytes + p->offsets[p->schedule[index]],
                         .bytes = type_bytes(&n->type),
                         .hoisted = n->hoisted,
                         .flops = op_flops(&s->call),
                         .executed_flops = step_flops(s),
                         .device = accelerator_name(n->on_device ? p->home.card : NULL),
                         .fallback = n->fallback};
    memcpy(layer.shape, n->type.shape.dims, sizeof layer.shape);
    return layer;
}
