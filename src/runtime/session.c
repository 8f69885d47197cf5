// A session's plans, and the memory and weights that the started one runs on.
#include "runtime/session_state.h"

#include "base/machine.h"
#include "base/text.h"

#include <stdlib.h>

session *session_create(const session_options *options, gesso_error *err) {
    session *s = allocate(1, sizeof *s, err);
    if (!s) return NULL;
    s->options = options;
    s->host.backend = options->target.backend;
    s->threads = pool_create(options->target.threads, err);
    if (s->threads) s->host.device = s->host.backend->open(&options->target, s->threads, &options->observer, err);
    if (s->host.device) return s;
    session_destroy(s);
    return NULL;
}

// The one that it has or will have. A model has no more cards than a session has lanes.
static lane *lane_of(session *s, const accelerator *card) {
    lane *l = s->cards;
    while (l->card && l->card != card) l++;
    return l;
}

static lane *open_lane(session *s, accelerator *card, gesso_error *err) {
    lane *l = lane_of(s, card);
    if (l->card) return l;
    const target *t = accelerator_target(card);
    device *opened = t->backend->open(t, s->threads, &s->options->observer, err);
    if (!opened) return NULL;
    *l = (lane){card, t->backend, opened};
    return l;
}

static void discard_programs(session *s, plan *p) {
    for (plan_segment *g = p->segments; g < p->segments + p->segment_count; g++) {
        const lane *l = g->kind == RUNS_ON_CARD ? lane_of(s, p->home.card) : &s->host;
        if (g->program) l->backend->discard(l->device, g->program);
        g->program = NULL;
    }
}

static void drop_plan(session *s, plan *p) {
    if (p) discard_programs(s, p);
    plan_destroy(p);
}

static void free_memory(session *s, lane *l) {
    if (l->memory && l->card) accelerator_free(l->card, l->memory, l->memory_bytes);
    if (l->memory && !l->card) l->backend->release(l->device, l->memory, l->memory_bytes);
    if (!l->card) s->touched_bytes = 0;
    l->memory = NULL;
    l->memory_bytes = 0;
}

void session_destroy(session *s) {
    if (!s) return;
    s->reserved = false;
    session_stop(s);
    for (int i = 0; i < KEPT_PLANS; i++) drop_plan(s, s->plans[i]);
    for (lane *l = s->cards; l < s->cards + MAX_CARDS && l->card; l++) {
        l->backend->close(l->device);
        free_memory(s, l);
    }
    if (s->host.device) s->host.backend->close(s->host.device);
    tuning_free(&s->tuning);
    pool_destroy(s->threads);
    free(s);
}

pool *session_threads(const session *s) {
    return s->threads;
}

static bool plan_is_for(const plan *p, const network *n, const input_shapes *shapes) {
    if (!p || p->network != n || p->home.moves != n->weights->home.moves) return false;
    for (int i = 0; i < n->input_count; i++)
        if (!shape_equal(&p->shapes.of[i], &shapes->of[i])) return false;
    return true;
}

plan *session_bind(session *s, const network *n, const input_shapes *shapes, gesso_error *err) {
    const session_options *o = s->options;
    int at = 0;
    while (at < KEPT_PLANS && !plan_is_for(s->plans[at], n, shapes)) at++;
    if (at == KEPT_PLANS) {
        const plan_options how = {&o->target,
                                  {o->disabled_passes, o->dump_folder, .observer = &o->observer},
                                  o->wishes,
                                  s->tuning.variants.values.count ? &s->tuning : NULL,
                                  o->card_variant};
        plan *fresh = plan_create(n, shapes, &how, err);
        if (!fresh) return NULL;
        at = KEPT_PLANS - 1; // the oldest makes way, unless it is started
        if (s->started && s->plans[at] == s->started) at--;
        drop_plan(s, s->plans[at]);
        s->plans[at] = fresh;
    }
    plan *p = s->plans[at];
    memmove(s->plans + 1, s->plans, at * sizeof(plan *));
    return s->plans[0] = p;
}

void session_forget(session *s, const network *n) {
    int kept = 0;
    for (int i = 0; i < KEPT_PLANS; i++) {
        plan *p = s->plans[i];
        s->plans[i] = NULL;
        if (p && p->network == n)
            drop_plan(s, p);
        else
            s->plans[kept++] = p;
    }
}

// A plan that no one hears about.
static plan *plan_quietly(const network *n, const input_shapes *shapes, const session_options *o, gesso_error *err) {
    return plan_create(n, shapes, &(plan_options){&o->target, {o->disabled_passes}}, err);
}

bool session_tune(session *s, const network *n, gesso_error *err) {
    if (!n->profile.given || n->weights->home.card) return true;
    const session_options *o = s->options;
    plan *p = plan_quietly(n, &n->profile.opt, o, err);
    if (!p) return false;
    gesso_error too_large;
    if (!session_check_fits(s, p, &too_large)) { // the engine may be meant for a larger machine
        report(&o->observer, GESSO_LOG_NOTE, "%s, so it is not tuned here", too_large.message);
        plan_destroy(p);
        return true;
    }
    if (!s->tuning.variants.values.count) tuning_recall(&s->tuning);
    const double start = seconds_now();
    const int measured = tuning_measure(&s->tuning, s->host.device, p->steps, p->step_count, err);
    if (measured > 0)
        report(&o->observer, GESSO_LOG_NOTE, "%s: tuned %d layers for this machine in %.1f s", n->name, measured,
               seconds_now() - start);
    plan_destroy(p);
    return measured >= 0;
}

bool profile_memory(const network *n, const session_options *options, size_t *size, gesso_error *err) {
    const input_shapes *corners[] = {&n->profile.min, &n->profile.opt, &n->profile.max, NULL};
    int64_t workspace = 0, tensors = 0;
    for (size_t i = 0; n->profile.given && !n->weights->home.card && corners[i]; i++) {
        plan *p = plan_quietly(n, corners[i], options, err);
        if (!p) return false;
        tensors = max64(tensors, (int64_t)(p->memory[HOST].bytes - p->memory[HOST].workspace_bytes));
        for (step *s = p->steps; s < p->steps + p->step_count; s++)
            for (; s->variant < KERNEL_VARIANTS; s->variant++)
                workspace = max64(workspace, (int64_t)step_workspace(&options->target, s));
        plan_destroy(p);
    }
    *size = workspace + tensors;
    return true;
}

static void release_host_weights(const network *n, int sets) {
    while (sets--) weights_release(network_weights(n, sets));
}

static int host_sets(const plan *p) {
    return p->has_host_weights || !p->home.card ? 1 + p->network->guest_count : 0;
}

static bool hold_weights(session *s, plan *p, gesso_error *err) {
    int held = 0;
    while (held < host_sets(p) &&
           weights_hold(network_weights(p->network, held), s->threads, &s->options->observer, err))
        held++;
    const bool ok =
        held == host_sets(p) && (!p->home.card || accelerator_hold(p->home.card, &p->card_weights, s->threads, err));
    if (ok)
        p->network->weights->running++;
    else
        release_host_weights(p->network, held);
    return ok;
}

static void release_weights(const plan *p) {
    p->network->weights->running--;
    release_host_weights(p->network, host_sets(p));
    if (p->home.card) accelerator_release(p->home.card, &p->card_weights);
}

static uint64_t generation_of(const network *n) {
    uint64_t sum = 0;
    for (int i = 0; i <= n->guest_count; i++) sum += network_weights(n, i)->generation;
    return sum;
}

// Its weights may go now, and so may the caller's stream.
static void leave_card(const lane *card) {
    gesso_error ignored;
    card->backend->wait(card->device, &ignored);
    card->backend->use_stream(card->device, NULL, &ignored);
}

static void leave_plan(session *s) {
    if (s->card) leave_card(s->card);
    if (s->started) release_weights(s->started);
    s->started = NULL;
    s->card = NULL;
}

static bool grow_memory(session *s, lane *l, size_t size, gesso_error *err) {
    if (l->memory && size <= l->memory_bytes) return true;
    leave_plan(s);
    free_memory(s, l);
    l->memory = l->card ? accelerator_alloc(l->card, size, err) : l->backend->alloc(l->device, size, err);
    l->memory_bytes = l->memory ? size : 0;
    return l->memory;
}

bool session_reserve(session *s, size_t size, gesso_error *err) {
    s->reserved = true;
    const double room = (double)available_memory() + (double)s->touched_bytes;
    if ((double)size > room)
        return FAIL(err, GESSO_OUT_OF_MEMORY, "the shape profile needs %s of working memory, but only %s is free",
                    label_bytes((double)size).chars, label_bytes(room).chars);
    return grow_memory(s, &s->host, size, err);
}

static bool check_host_fits(const session *s, const plan *p, gesso_error *err) {
    double needed = (double)p->memory[HOST].bytes;
    for (int i = 0; i < host_sets(p); i++) {
        weight_set *weights = network_weights(p->network, i);
        needed += weights_are_held(weights) ? 0 : (double)weights_bytes(weights);
    }
    if (needed <= (double)s->touched_bytes) return true;
    const double room = (double)available_memory() + (double)s->touched_bytes;
    return needed <= room || FAIL(err, GESSO_OUT_OF_MEMORY, "%s needs %s of memory at this size, but only %s is free",
                                  p->network->name, label_bytes(needed).chars, label_bytes(room).chars);
}

bool session_check_fits(session *s, const plan *p, gesso_error *err) {
    if (p == s->started) return true;
    return check_host_fits(s, p, err) &&
           (!p->home.card ||
            accelerator_check_fits(p->home.card, p->network->name, &p->card_weights, (int64_t)p->memory[CARD].bytes,
                                   (int64_t)lane_of(s, p->home.card)->memory_bytes, err));
}

bool session_can_run(session *s, const network *n, const input_shapes *shapes, gesso_error *err) {
    const plan *p = session_bind(s, n, shapes, err);
    return p && session_check_fits(s, p, err);
}

// A program on a card is kept for as long as nothing that it points at has moved.
static bool prepare_programs(session *s, plan *p, const lane *card, gesso_error *err) {
    if (plan_attach(p, s->host.memory, card ? card->memory : NULL)) discard_programs(s, p);
    for (plan_segment *g = p->segments; g < p->segments + p->segment_count; g++) {
        const lane *l = g->kind == RUNS_ON_CARD ? card : &s->host;
        if (!l || !segment_computes(g) || (g->program && l == card)) continue;
        if (g->program) l->backend->discard(l->device, g->program);
        if (!(g->program = l->backend->prepare(l->device, p->steps + g->first, g->end - g->first, l->memory, err)))
            return false;
    }
    return true;
}

static bool upload_constants(const plan *p, const lane *card, gesso_error *err) {
    for (node_id id = 1; id < p->graph.node_count; id++) {
        const node *n = &p->graph.nodes[id];
        if (n->op == OP_CONSTANT && n->on_device &&
            !card->backend->upload(card->device, plan_view(p, id).data, n->value, type_bytes(&n->type), err))
            return false;
    }
    return true;
}

static bool lay_out_plan(session *s, plan *p, lane *card, gesso_error *err) {
    if (!grow_memory(s, &s->host, p->memory[HOST].bytes, err)) return false;
    if (!card) return prepare_programs(s, p, NULL, err);
    return grow_memory(s, card, p->memory[CARD].bytes, err) &&
           card->backend->use_stream(card->device, s->stream, err) && prepare_programs(s, p, card, err) &&
           upload_constants(p, card, err);
}

bool session_start(session *s, plan *p, gesso_error *err) {
    if (s->started == p && s->generation == generation_of(p->network)) return true;
    lane *card = p->home.card ? open_lane(s, p->home.card, err) : NULL;
    if (p->home.card && !card) return false;
    if (card && !accelerator_has_room(card->card, &p->card_weights, (int64_t)p->memory[CARD].bytes)) {
        leave_plan(s);
        free_memory(s, card);
    }
    if (!hold_weights(s, p, err)) return false;
    leave_plan(s);
    if (!lay_out_plan(s, p, card, err)) {
        if (card) leave_card(card);
        release_weights(p);
        return false;
    }
    s->touched_bytes = max64((int64_t)s->touched_bytes, (int64_t)p->memory[HOST].bytes);
    s->started = p;
    s->card = card;
    s->generation = generation_of(p->network);
    return true;
}

void session_stop(session *s) {
    leave_plan(s);
    if (!s->reserved) free_memory(s, &s->host);
}

void session_make_way(session *s, int64_t wanted) {
    for (lane *l = s->cards; l < s->cards + MAX_CARDS && l->card; l++) {
        if (wanted && !accelerator_is_tight(l->card, wanted)) continue;
        free_memory(s, l);
        if (wanted) accelerator_vacate(l->card, NULL);
    }
}

bool session_use_stream(session *s, void *stream, gesso_error *err) {
    s->stream = stream;
    return !s->card || s->card->backend->use_stream(s->card->device, stream, err);
}
