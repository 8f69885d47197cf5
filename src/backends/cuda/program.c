// A stretch of steps as one CUDA graph.
#include "backends/cuda/routines.h"

#include <stdlib.h>

typedef struct {
    const step *steps;
    int count;
    void *workspace;
    CUgraphExec graph; // NULL if it could not be captured
    routine routines[];
} card_program;

// Only this thread is kept from what a capture forbids, so other contexts may work meanwhile.
void begin_capture(card *c) {
    c->capturing = CALL(c, "begin a graph", cuStreamBeginCapture, c->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

CUgraphExec end_capture(card *c) {
    CUgraph recorded = NULL;
    CUgraphExec ready = NULL;
    const CUresult result = c->capturing ? c->api.cuStreamEndCapture(c->stream, &recorded) : CUDA_SUCCESS;
    const bool ok = card_ok(c) && driver_ok(&c->api, result, "record a graph", &c->problem) &&
                    CALL(c, "make a graph", cuGraphInstantiateWithFlags, &ready, recorded, 0);
    if (recorded) c->api.cuGraphDestroy(recorded);
    return ok ? ready : NULL;
}

static void issue_steps(card *c, const card_program *p, int first, int end) {
    for (int i = first; i < end && card_ok(c); i++) {
        const step *s = &p->steps[i];
        if (s->kernel->run)
            s->kernel->run(&c->base, s, p->workspace);
        else
            issue_product(c, &p->routines[i], s, p->workspace);
    }
}

static void record(card *c, card_program *p) {
    begin_capture(c);
    issue_steps(c, p, 0, p->count);
    if ((p->graph = end_capture(c))) return;
    report(c->base.observer, GESSO_LOG_WARNING, "%s; the layers will be launched one by one", c->problem.message);
    c->problem.status = GESSO_OK;
}

// On the card's own stream: the caller's may be one that cannot be captured.
program *prepare_program(device *d, const step *steps, int count, void *workspace, gesso_error *err) {
    card_program *p = allocate(1, sizeof *p + count * sizeof(routine), err);
    if (!p) return NULL;
    p->steps = steps;
    p->count = count;
    p->workspace = workspace;
    card *c = card_enter(d);
    CUstream callers = c->stream;
    card_wait(c);
    c->stream = c->own_stream;
    for (int i = 0; i < count && card_ok(c); i++)
        if (!steps[i].kernel->run) p->routines[i] = choose_routine(c, &steps[i], workspace);
    memo_save(&c->choices, d->observer);
    if (card_wait(c)) record(c, p);
    c->stream = callers;
    if (card_leave(c, err)) return (program *)p;
    free(p);
    return NULL;
}

bool launch_program(device *d, program *prepared, int first, int end, gesso_error *err) {
    const card_program *p = (card_program *)prepared;
    if (!may_continue(d->observer, err)) return false;
    card *c = card_enter(d);
    if (p->graph && end - first == p->count)
        (void)CALL(c, "launch a graph", cuGraphLaunch, p->graph, c->stream);
    else
        issue_steps(c, p, first, end);
    return card_leave(c, err);
}

void discard_program(device *d, program *prepared) {
    card_program *p = (card_program *)prepared;
    card *c = card_enter(d);
    if (p->graph) c->api.cuGraphExecDestroy(p->graph);
    card_leave(c, NULL);
    free(p);
}

const char *program_kernel_name(const program *prepared, int index) {
    const card_program *p = (const card_program *)prepared;
    return p->routines[index].name ? p->routines[index].name : p->steps[index].kernel->name;
}
