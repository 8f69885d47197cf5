// Running the started plan, segment by segment.
#include "runtime/session_state.h"

#include "base/machine.h"
#include "runtime/compare.h"

static const lane *runner_of(const session *s, const plan_segment *g) {
    return g->kind == RUNS_ON_HOST ? &s->host : s->card;
}

static bool launch(session *s, const plan_segment *g, int first, int end, gesso_error *err) {
    const lane *l = runner_of(s, g);
    const backend *b = l->backend;
    if (segment_computes(g)) return b->launch(l->device, g->program, first - g->first, end - g->first, err);
    for (const step *copy = s->started->steps + first; copy < s->started->steps + end; copy++)
        if (!(g->kind == UPLOADS ? b->upload : b->download)(l->device, copy->call.out.data, copy->call.in->data,
                                                            type_bytes(&copy->call.out.type), err))
            return false;
    return true;
}

bool session_wait(session *s, gesso_error *err) {
    return !s->card || s->card->backend->wait(s->card->device, err);
}

static bool run_and_report(session *s, const plan_segment *g, int index, gesso_error *err) {
    const session_options *o = s->options;
    const op_call *call = &s->started->steps[index].call;
    const lane *l = runner_of(s, g);
    const bool compare = o->compare_layers && segment_computes(g);
    device *card = g->kind == RUNS_ON_CARD ? l->device : NULL;
    comparison c;
    if (compare && !comparison_begin(&c, call, card, o->compare_every_row, s->threads, err)) return false;

    gesso_layer layer = plan_layer(s->started, index);
    if (segment_computes(g)) layer.kernel = l->backend->kernel_name(g->program, index - g->first);
    const pool_totals before = pool_tally(s->threads);
    const double start = seconds_now();
    bool ok = launch(s, g, index, index + 1, err) && session_wait(s, err);
    layer.seconds = seconds_now() - start;
    const pool_totals after = pool_tally(s->threads);
    layer.pieces = after.pieces - before.pieces;
    layer.serial_seconds = card ? 0 : layer.seconds - (after.parallel_seconds - before.parallel_seconds);
    if (compare) ok = comparison_end(&c, call, card, &layer.error, ok ? err : &(gesso_error){0}) && ok;
    if (ok) o->observer.on_layer(o->observer.user, &layer);
    return ok;
}

static bool run_segments(session *s, int first, int end, gesso_error *err) {
    const plan *p = s->started;
    const bool reports = s->options->observer.on_layer;
    for (const plan_segment *g = p->segments; g < p->segments + p->segment_count; g++) {
        if (g->first < first || g->end > end) continue;
        if (!reports && !launch(s, g, g->first, g->end, err)) return false;
        for (int index = g->first; reports && index < g->end; index++)
            if (!run_and_report(s, g, index, err)) return false;
    }
    return true;
}

bool session_run_hoisted(session *s, gesso_error *err) {
    return run_segments(s, 0, s->started->hoisted_count, err) && session_wait(s, err);
}

bool session_run(session *s, gesso_error *err) {
    return run_segments(s, s->started->hoisted_count, s->started->step_count, err) && session_wait(s, err);
}

bool session_enqueue(session *s, gesso_error *err) {
    return run_segments(s, 0, s->started->step_count, err);
}

bool session_run_once(session *s, const network *n, const input_shapes *shapes, const void *input, float *output,
                      gesso_error *err) {
    plan *p = session_bind(s, n, shapes, err);
    const bool ok = p && session_start(s, p, err) && session_write(s, 0, n->inputs[0].dtype, input, err) &&
                    session_run(s, err) && session_read(s, 0, DTYPE_F32, output, err);
    session_stop(s);
    return ok;
}
