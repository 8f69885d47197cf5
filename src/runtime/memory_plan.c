#include "runtime/memory_plan.h"

#include "backends/backend.h"

#include <limits.h>
#include <stdlib.h>

enum { FOREVER = INT_MAX };
// Each buffer is compared with all the others in its wave. A model's graph fits in one; a vast graph takes several.
enum { WAVE = 4096 };

// A stretch of memory, which a tensor shares with its views and with results that are written over it.
typedef struct {
    node_id id;
    int born, dies; // the first and last steps that touch it
    size_t size, offset;
} buffer;

typedef struct {
    const graph *graph;
    node_id *owner; // of each node's buffer
    buffer *buffers;
} planner;

static buffer *buffer_of(const planner *p, node_id id) {
    while (p->owner[id] != id) id = p->owner[id];
    return &p->buffers[id];
}

static void find_lifetimes(planner *p, const node_id *schedule, int count) {
    const graph *g = p->graph;
    for (node_id id = 0; id < g->node_count; id++) {
        const node *n = &g->nodes[id];
        p->owner[id] = id && is_view(n) ? p->owner[n->in[0]] : id;
        // Inputs keep their values, so that a caller has to write only those that change.
        if (n->op == OP_INPUT || (n->op == OP_CONSTANT && n->on_device))
            p->buffers[id] = (buffer){id, -1, FOREVER, type_bytes(&n->type), 0};
    }
    for (int time = 0; time < count; time++) {
        const node *n = &g->nodes[schedule[time]];
        p->buffers[schedule[time]] = (buffer){schedule[time], time, time, type_bytes(&n->type), 0};
        for (int i = 0; i < MAX_OPERANDS; i++) {
            buffer *b = buffer_of(p, n->in[i]);
            if (b->dies != FOREVER) b->dies = g->nodes[b->id].hoisted && !n->hoisted ? FOREVER : time;
        }
    }
    for (int i = 0; i < g->output_count; i++) buffer_of(p, g->outputs[i].node)->dies = FOREVER;
}

static bool may_overwrite(const planner *p, const node *n, int slot, int time) {
    const buffer *b = buffer_of(p, n->in[slot]);
    if (n->on_device) return false; // a library may read an operand again after it has begun to write
    if (!(op_describe(n->op)->flags & OP_OVERWRITES(slot)) || !b->size || b->dies != time) return false;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (i != slot && buffer_of(p, n->in[i]) == b) return false;
    return type_equal(&p->graph->nodes[n->in[slot]].type, &n->type);
}

static void share_with_dying_operands(planner *p, const node_id *schedule, int count) {
    for (int time = 0; time < count; time++) {
        const node_id id = schedule[time];
        const node *n = &p->graph->nodes[id];
        for (int slot = 0; slot < MAX_OPERANDS && p->owner[id] == id; slot++) {
            if (!may_overwrite(p, n, slot, time)) continue;
            buffer *old = buffer_of(p, n->in[slot]);
            old->dies = p->buffers[id].dies;
            p->buffers[id].size = 0;
            p->owner[id] = old->id;
        }
    }
}

static int largest_first(const void *left, const void *right) {
    const buffer *a = *(buffer *const *)left, *b = *(buffer *const *)right;
    if (a->size == b->size) return a->id - b->id;
    return a->size < b->size ? 1 : -1;
}

static int earliest_first(const void *left, const void *right) {
    const buffer *a = *(buffer *const *)left, *b = *(buffer *const *)right;
    return a->born != b->born ? a->born - b->born : a->id - b->id;
}

typedef struct {
    buffer **placed; // in order of offset
    int count;
    size_t floor, total; // nothing more goes below the floor
} floor_plan;

// The tightest gap among the placed buffers that are alive at the same time.
static size_t find_gap(const floor_plan *f, const buffer *b) {
    size_t end = f->floor, best = 0, best_gap = SIZE_MAX;
    for (int i = 0; i < f->count; i++) {
        const buffer *other = f->placed[i];
        if (other->dies < b->born || other->born > b->dies) continue;
        if (other->offset >= end + b->size && other->offset - end < best_gap) {
            best = end;
            best_gap = other->offset - end;
        }
        if (other->offset + other->size > end) end = other->offset + other->size;
    }
    return best_gap == SIZE_MAX ? end : best;
}

static void place(floor_plan *f, buffer *b, int alignment) {
    b->size = round_up((int64_t)b->size, alignment);
    b->offset = find_gap(f, b);
    if (b->offset + b->size > f->total) f->total = b->offset + b->size;
    int at = f->count++;
    for (; at > 0 && f->placed[at - 1]->offset > b->offset; at--) f->placed[at] = f->placed[at - 1];
    f->placed[at] = b;
}

// Forgets the buffers that are dead by then. If too many live on, the rest of the plan goes above them all.
static void begin_wave(floor_plan *f, int time) {
    int alive = 0;
    for (int i = 0; i < f->count; i++)
        if (f->placed[i]->dies >= time) f->placed[alive++] = f->placed[i];
    f->count = alive > WAVE ? 0 : alive;
    if (alive > WAVE) f->floor = f->total;
}

// The list of placed buffers takes the room that they leave in `order`.
static size_t place_all(buffer **order, int count, int alignment) {
    floor_plan f = {order};
    qsort(order, count, sizeof(buffer *), earliest_first);
    for (int first = 0; first < count; first += WAVE) {
        const int end = (int)min64(first + WAVE, count);
        begin_wave(&f, order[first]->born);
        qsort(order + first, end - first, sizeof(buffer *), largest_first);
        for (int i = first; i < end; i++) place(&f, order[i], alignment);
    }
    return f.total;
}

bool place_tensors(const graph *g, bool on_device, const node_id *schedule, int count, size_t *offsets, size_t *size,
                   gesso_error *err) {
    arena scratch = {0};
    planner p = {g, arena_alloc(&scratch, g->node_count, sizeof(node_id), err),
                 arena_alloc(&scratch, g->node_count, sizeof(buffer), err)};
    buffer **order = arena_alloc(&scratch, g->node_count, sizeof(buffer *), err);
    const bool ok = p.owner && p.buffers && order;
    if (ok) {
        find_lifetimes(&p, schedule, count);
        share_with_dying_operands(&p, schedule, count);
        int buffers = 0;
        for (node_id id = 1; id < g->node_count; id++)
            if (p.buffers[id].size && g->nodes[id].on_device == on_device) order[buffers++] = &p.buffers[id];
        *size = place_all(order, buffers, on_device ? CARD_ALIGNMENT : CACHE_LINE);
        for (node_id id = 1; id < g->node_count; id++)
            if (g->nodes[id].on_device == on_device) offsets[id] = buffer_of(&p, id)->offset;
    }
    arena_free(&scratch);
    return ok;
}
