#include "passes/place.h"

#include "ir/selection.h"

#include <stdlib.h>

// Round figures for a desktop: they only have to tell a few small nodes from a stretch of real work.
static const double CPU_FLOPS = 2e11, CPU_BYTES_PER_SECOND = 2e10, LINK_BYTES_PER_SECOND = 1e10, LINK_SECONDS = 1e-5;

// Nodes on the device that reach one another without the CPU's help.
typedef struct {
    node_id leader;
    double work_seconds, copy_seconds;
    bool forced;
} island;

static bool computes(const node *n) {
    return n->op && !is_leaf(n) && !is_view(n);
}

static bool is_forced(const placement *p, const node *n) {
    return is_selected(p->wishes.device_ops, n->op, n->name);
}

static bool assign(const graph *g, node *n, const placement *p, gesso_error *err) {
    const op_call call = graph_call(g, n);
    const bool forced = is_forced(p, n), accepted = p->accepts(p->target, &call);
    if (!accepted && (forced || p->wishes.no_fallback))
        return FAIL(err, GESSO_UNSUPPORTED, "%s (%s) has no kernel on %s, and may not fall back to the cpu", n->name,
                    op_name(n->op), p->device_name);
    const bool forbidden = !forced && is_selected(p->wishes.cpu_ops, n->op, n->name);
    if (forbidden && p->wishes.no_fallback)
        return FAIL(err, GESSO_UNSUPPORTED, "%s (%s) is to run on the cpu, but nothing may fall back to it", n->name,
                    op_name(n->op));
    if (!accepted)
        n->fallback = "the device has no kernel for it";
    else if (forbidden)
        n->fallback = "it was asked to stay on the cpu";
    else if (!forced && is_selected(p->cpu_scopes, n->op, n->name))
        n->fallback = "its part is on the cpu";
    n->on_device = !n->fallback;
    return !n->on_device || shape_count(&n->type.shape) <= INT32_MAX ||
           FAIL(err, GESSO_OUT_OF_MEMORY, "%s is %s, which is too large for %s", n->name,
                label_shape(&n->type.shape).chars, p->device_name);
}

static island *island_of(island *all, node_id id) {
    while (all[id].leader != id) id = all[id].leader = all[all[id].leader].leader;
    return &all[id];
}

static void find_islands(const graph *g, island *all) {
    for (node_id id = 0; id < g->node_count; id++) {
        all[id].leader = id;
        for (int i = 0; g->nodes[id].on_device && i < MAX_OPERANDS; i++) {
            const node_id source = graph_source(g, g->nodes[id].in[i]);
            if (g->nodes[source].on_device) island_of(all, source)->leader = id;
        }
    }
}

static void weigh_islands(const graph *g, const placement *p, island *all) {
    for (node_id id = 1; id < g->node_count; id++) {
        const node *n = &g->nodes[id];
        if (!computes(n)) continue;
        const op_call call = graph_call(g, n);
        island *own = island_of(all, id);
        own->work_seconds += op_flops(&call) / CPU_FLOPS + 2 * (double)type_bytes(&n->type) / CPU_BYTES_PER_SECOND;
        own->forced |= is_forced(p, n);
        for (int i = 0; i < MAX_OPERANDS; i++) {
            const node_id source = graph_source(g, n->in[i]);
            const node *from = &g->nodes[source];
            if (!computes(from) || from->on_device == n->on_device) continue;
            island *payer = n->on_device ? own : island_of(all, source);
            payer->copy_seconds += LINK_SECONDS + (double)type_bytes(&from->type) / LINK_BYTES_PER_SECOND;
        }
    }
}

bool assign_devices(graph *g, const placement *p, gesso_error *err) {
    for (node *n = g->nodes; n < g->nodes + g->node_count; n++)
        if (computes(n) && !assign(g, n, p, err)) return false;
    island *all = allocate(g->node_count, sizeof *all, err);
    if (!all) return false;
    find_islands(g, all);
    weigh_islands(g, p, all);
    for (node_id id = 1; id < g->node_count; id++) {
        const island *own = island_of(all, id);
        if (!g->nodes[id].on_device || own->forced || own->work_seconds >= own->copy_seconds) continue;
        g->nodes[id].on_device = false;
        g->nodes[id].fallback = "its island is too small to pay for the copies";
    }
    free(all);
    return true;
}
