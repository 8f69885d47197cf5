#include "diffusion/segments.h"

// A range is a share of all the steps, whichever model takes the last of them.
static bool is_within(const denoising *d, int stage, double start, double end) {
    const double step = d->steps_before + d->plan.stages[stage].step - d->first;
    const double steps = d->steps_before + d->schedule->levels.steps - d->first;
    return step / steps >= start && (as_a1111(d->request) ? step : step + 1) / steps <= end;
}

float control_strength_at(const denoising *d, int control_index, int stage) {
    const gesso_control *c = &d->request->controls[control_index].options;
    return is_within(d, stage, c->start, c->end) ? (float)c->strength : 0;
}

// A bit for each.
static unsigned controls_at(const denoising *d, int stage) {
    unsigned active = 0;
    for (int i = 0; d->hints && i < d->request->control_count; i++)
        active |= (unsigned)(control_strength_at(d, i, stage) != 0) << i;
    return active;
}

// The negative prompt comes first, where there is one.
static int first_prompt_at(const denoising *d, int stage) {
    const gesso_generate_options *o = &d->request->options;
    return is_within(d, stage, o->guidance_start, o->guidance_end) ? 0 : d->conditions.text->prompts - 1;
}

static int wording_at(const denoising *d, int prompt, int stage) {
    return script_wording(&d->conditions.text->script, prompt, d->plan.stages[stage].step,
                          !begins_step(&d->plan, stage));
}

// Deep features hold all that the UNet was told, so they go stale when any of that changes.
static bool is_told_as_before(const denoising *d, int stage) {
    for (int prompt = first_prompt_at(d, stage); prompt < d->conditions.text->prompts; prompt++)
        if (wording_at(d, prompt, stage) != wording_at(d, prompt, stage - 1)) return false;
    return first_prompt_at(d, stage) == first_prompt_at(d, stage - 1) &&
           controls_at(d, stage) == controls_at(d, stage - 1);
}

static bool may_reuse(const segment *g, int stage) {
    const denoising *d = g->denoising;
    return stage < d->end_stage && stage - g->last_whole < d->request->options.cache_interval &&
           is_told_as_before(d, stage);
}

// Whether the stage after the segment can join it.
static bool goes_on(const segment *g) {
    const denoising *d = g->denoising;
    if (d->request->options.cache_interval > 1) return g->reuses && may_reuse(g, g->end);
    return g->end < g->step_end && first_prompt_at(d, g->end) == g->conditions.first_prompt;
}

// Finds how far the stages from here are all steered, or all unsteered, and the network for those.
static void choose_step(segment *g) {
    const denoising *d = g->denoising;
    unsigned used = controls_at(d, g->first);
    const bool steered = used;
    g->step_end = g->first + 1;
    while (g->step_end < d->end_stage && (controls_at(d, g->step_end) != 0) == steered)
        used |= controls_at(d, g->step_end++);
    g->step = steered ? &g->steered : d->step;
    if (steered) step_describe(&g->steered, d->model);
    for (int i = 0; i < MAX_CONTROLS; i++) {
        if (!(used >> i & 1)) continue;
        g->controls[g->steered.network.guest_count] = i;
        step_add_control(&g->steered, &d->request->controls[i]);
    }
}

void segments_begin(segment *g, const denoising *d, int pictures) {
    *g = (segment){d, pictures, .end = d->first_stage, .conditions = d->conditions, .step_end = d->first_stage};
}

bool segments_next(segment *g, session *s) {
    if (g->end == g->denoising->end_stage) return false;
    g->first = g->end++;
    if (g->first == g->step_end) {
        segments_end(g, s);
        choose_step(g);
    }
    g->conditions.first_prompt = first_prompt_at(g->denoising, g->first);
    g->reuses = g->keeps;
    if (!g->reuses) g->last_whole = g->first;
    g->keeps = !g->reuses && may_reuse(g, g->end);
    while (goes_on(g)) g->end++;
    return true;
}

void segments_end(const segment *g, session *s) {
    session_stop(s);
    session_forget(s, &g->steered.network);
}
