// Which routine a layer takes. The offers are timed once for each card, set of libraries and shape.
#include "backends/cuda/routines.h"

#include "base/machine.h"

#include <math.h>

enum { MOST_REPEATS = 16 };
static const double TIMED_SECONDS = 5e-4;
static const double HOPELESS = 2; // times the best

static void destroy(card *c, routine *r) {
    if (r->destroy) r->destroy(c, r);
}

static double seconds_for(card *c, const routine *r, const step *s, void *workspace, CUgraphExec repeated) {
    const double start = seconds_now();
    if (repeated)
        (void)CALL(c, "launch a graph", cuGraphLaunch, repeated, c->stream);
    else
        issue_product(c, r, s, workspace);
    card_wait(c);
    return seconds_now() - start;
}

// A short layer is timed in a graph, as it will run: launched by hand, it would only wait for the host.
static double time_routine(card *c, const routine *r, const step *s, void *workspace, double best) {
    seconds_for(c, r, s, workspace, NULL); // loads its code
    const double once = seconds_for(c, r, s, workspace, NULL);
    const int repeats = (int)fmin(TIMED_SECONDS / once, MOST_REPEATS);
    if (repeats < 2 || once > HOPELESS * best + TIMED_SECONDS) return once;
    begin_capture(c);
    for (int i = 0; i < repeats; i++) issue_product(c, r, s, workspace);
    CUgraphExec repeated = end_capture(c);
    if (!repeated) return once;
    seconds_for(c, r, s, workspace, repeated);
    const double seconds = seconds_for(c, r, s, workspace, repeated) / repeats;
    c->api.cuGraphExecDestroy(repeated);
    return seconds;
}

// One that a library then refuses to run is passed over. A fault of the card's outlasts this, and is found again.
static int find_fastest(card *c, const tender *t, const step *s, void *workspace) {
    int fastest = -1;
    double best = INFINITY;
    gesso_error refusal = {GESSO_OK};
    for (int i = 0; i < t->count && card_ok(c); i++) {
        const double seconds = time_routine(c, &t->offers[i], s, workspace, best);
        if (!card_ok(c)) {
            refusal = c->problem;
        } else if (seconds < best) {
            best = seconds;
            fastest = i;
        }
        c->problem.status = GESSO_OK;
        card_wait(c);
    }
    if (fastest < 0 && card_ok(c))
        report(c->base.observer, GESSO_LOG_WARNING, "%s, so slower kernels will run", refusal.message);
    return fastest;
}

static tender ask(card *c, const op_call *call, const step *s, int wanted) {
    tender t = {call, s->may_round, wanted};
    if (call->op == OP_LINEAR)
        ask_cublaslt(c, &t);
    else
        ask_cudnn(c, &t);
    return t;
}

// Destroys the rest. An index of -1 takes none, and gives gesso's own kernel.
static routine accept_offer(card *c, tender *t, int index) {
    for (int i = 0; i < t->count; i++)
        if (i != index) destroy(c, &t->offers[i]);
    return index >= 0 ? t->offers[index] : (routine){0};
}

// What a library does only on a plan's first run must not happen in a capture.
static routine accept_untimed(card *c, tender *t, int index, const step *s, void *workspace) {
    const routine r = accept_offer(c, t, index);
    issue_product(c, &r, s, workspace);
    return r;
}

static routine decide(card *c, const step *s, void *workspace, const char *key) {
    const int remembered = s->variant ? MAP_ABSENT : memo_get(&c->choices, key);
    if (s->variant == VARIANT_OWN_KERNEL || remembered == OWN_KERNEL) return (routine){0};
    const op_call call = tendered_of(s, workspace);
    if (remembered != MAP_ABSENT) {
        tender same = ask(c, &call, s, remembered);
        if (same.count) return accept_untimed(c, &same, 0, s, workspace);
    }
    tender t = ask(c, &call, s, EVERY_OFFER);
    if (!t.count) return (routine){0};
    if (s->variant) return accept_untimed(c, &t, s->variant == VARIANT_FIRST_OFFER ? 0 : t.count - 1, s, workspace);
    // The libraries are weak where a row is no multiple of 16 bytes, as at a network's two ends.
    const bool is_ragged = extent(call.in, -1) % VECTOR || extent(&call.out, -1) % VECTOR;
    if (is_ragged && t.count < MAX_OFFERS) t.offers[t.count++] = (routine){0};
    // If none ran, nothing is remembered: the cause may pass, as a lack of memory does.
    const int fastest = find_fastest(c, &t, s, workspace);
    if (fastest >= 0 && card_ok(c)) memo_put(&c->choices, key, t.offers[fastest].id, &c->problem);
    return accept_offer(c, &t, fastest);
}

// Gives its index, or MAP_ABSENT. One that met a problem is kept only so that it is destroyed in the end.
static int add_routine(card *c, const step *s, void *workspace, const text *key) {
    if (!may_continue(c->base.observer, &c->problem) || !card_ok(c)) return MAP_ABSENT;
    if (!c->routine_count) memo_recall(&c->choices);
    const char *kept = arena_copy(&c->memory, key->chars, key->length, &c->problem);
    routine *all = kept ? arena_grow(&c->memory, c->routines, c->routine_count, sizeof *all, &c->problem) : NULL;
    if (!all) return MAP_ABSENT;
    const int index = c->routine_count++;
    c->routines = all;
    c->routines[index] = decide(c, s, workspace, kept);
    if (card_ok(c)) map_put_name(&c->routine_index, &c->memory, kept, index, &c->problem);
    return index;
}

routine choose_routine(card *c, const step *s, void *workspace) {
    text key = {0};
    text_printf(&key, "%s, %s, %d %d ", c->base.target.title, c->base.software, s->variant, s->may_round);
    op_spell(&s->call, &key);
    int index = text_finish(&key, &c->problem) ? map_get_name(&c->routine_index, key.chars) : MAP_ABSENT;
    if (index == MAP_ABSENT) index = add_routine(c, s, workspace, &key);
    text_free(&key);
    return index == MAP_ABSENT ? (routine){0} : c->routines[index];
}

void free_routines(card *c) {
    for (int i = 0; i < c->routine_count; i++) destroy(c, &c->routines[i]);
    if (c->cublaslt) c->api.cublasLtDestroy(c->cublaslt);
    close_cudnn(c);
    memo_free(&c->choices);
    arena_free(&c->memory);
}
