#include "diffusion/pass.h"

#include <math.h>
#include <stdlib.h>

enum { FEW_STEPS = 8 };

static const double A1111_GREATEST_STRENGTH = 0.999;
static const double LATE_START = 0.9; // of the timesteps of training

// A1111 takes one step more than diffusers does. In a second pass, it lengthens the schedule so as to take them all.
static bool choose_steps(pass *p, const pipeline *base, int *first, gesso_error *err) {
    request *r = p->request;
    run_schedule *schedule = &p->stretches->schedule;
    const int asked = r->sampling.steps;
    const double capped = fmin(p->strength, A1111_GREATEST_STRENGTH);
    const bool takes_all = as_a1111(r) && p->earlier_steps && capped > 0 && !r->sampling.sigmas;
    if (takes_all) r->sampling.steps = (int)fmin(asked / capped, MAX_STEPS);
    const bool ok = request_schedule(r, &base->training, schedule, err);
    r->sampling.steps = asked;
    if (!ok) return false;
    const int steps = schedule->levels.steps;
    int taken = steps;
    if (takes_all)
        taken = asked;
    else if (p->from_picture)
        taken = as_a1111(r) ? (int)(capped * steps) + 1 : (int)(p->strength * steps);
    *first = (int)max64(steps - taken, 0);
    return taken || p->strength == 0 ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "a strength of %g takes none of the %d steps; raise one or the other",
                p->strength, steps);
}

// The first latents are pure noise, so a run whose first timestep says otherwise needs many steps to recover.
static void note_late_start(const pipeline *base, const run_schedule *run) {
    const double first = run->levels.at[0].timestep;
    if (run->levels.steps <= FEW_STEPS && first < LATE_START * run->training.count)
        report(base->observer, GESSO_LOG_WARNING,
               "with so few steps, this schedule starts at timestep %.0f of %d and leaves noise in the picture; models "
               "for few steps need trailing timesteps",
               first, run->training.count);
}

static void note_idle_settings(const pipeline *base, const request *r) {
    if (!is_guided(r, base->model) && *r->options.negative_prompt)
        report(base->observer, GESSO_LOG_WARNING, "the negative prompt has no effect %s",
               base->model->unet.guidance_width ? "on a model that takes the guidance scale as an input"
                                                : "at a guidance scale of 1 or less");
    if (*r->sampling.ignored)
        report(base->observer, GESSO_LOG_WARNING, "these settings have no effect on this run of %s: %s",
               r->sampling.sampler->name, r->sampling.ignored);
}

static bool prepare_hints(pass *p, gesso_error *err) {
    const request *r = p->request;
    bool ok = true;
    for (int i = 0; ok && i < r->control_count; i++) {
        raster hint = {0};
        planes values = {0};
        ok = canvas_hint(p->canvas, r, &r->controls[i].options, &hint, err) && picture_planes(&hint, 0, &values, err);
        p->hints[i] = values.values;
        raster_free(&hint);
    }
    return ok;
}

static bool add_stretch(pass *p, pipeline *by, int pass_start, int first, int end, gesso_error *err) {
    const request *r = p->request;
    const int cell = vae_pixels_per_cell(&by->model->vae);
    stretch *s = &p->stretches[p->count++];
    if (s > p->stretches) s->schedule = p->stretches->schedule;
    s->schedule.training.prediction = by->training.prediction;
    s->pipeline = by;
    s->denoising = (denoising){
        .step = &by->step,
        .model = by->model,
        .request = r,
        .schedule = &s->schedule,
        .first = first,
        .end = end,
        .conditions = {.text = &s->text,
                       .width = (int)p->latents.dims[3] * cell,
                       .height = (int)p->latents.dims[2] * cell,
                       .guidance = r->options.cfg_scale,
                       .noise_level = r->options.noise_level},
        .latents = p->latents,
        .masked = p->masked,
        .hints = s == p->stretches ? p->hints : NULL,
        .observer = p->stretches->pipeline->observer,
        .previewer = p->previewer,
        .steps_before = first - pass_start,
        .done = first - pass_start,
        .total = s->schedule.levels.steps - pass_start,
    };
    const text_job job = {r, is_guided(r, by->model), pass_start, p->earlier_steps};
    return encode_text_prepare(&s->text, &by->reader, &job, by->session, err) && denoise_plan(&s->denoising, err);
}

// Diffusers' refiner starts afresh, at the first step below a timestep.
static bool share_steps(pass *p, pipeline *base, pipeline *refiner, int first, gesso_error *err) {
    const run_schedule *run = &p->stretches->schedule;
    const double cutoff = nearbyint(run->training.count - p->request->options.refiner_at * run->training.count);
    const int steps = run->levels.steps;
    int middle = first;
    while (middle < steps && run->levels.at[middle].timestep >= cutoff) middle++;
    return add_stretch(p, base, first, first, middle, err) && add_stretch(p, refiner, first, middle, steps, err);
}

// A1111 swaps the model under the running sampler, at any call.
static bool share_stages(pass *p, pipeline *base, pipeline *refiner, int first, gesso_error *err) {
    const run_schedule *run = &p->stretches->schedule;
    if (!add_stretch(p, base, first, first, run->levels.steps, err) ||
        !add_stretch(p, refiner, first, first, run->levels.steps, err))
        return false;
    const sampling_plan *plan = pass_plan(p);
    const int count = run->training.count;
    int middle = 0;
    while (middle < plan->count &&
           (count - 1 - round(plan->stages[middle].timestep)) / count < p->request->options.refiner_at)
        middle++;
    p->stretches[0].denoising.end_stage = p->stretches[1].denoising.first_stage = middle;
    return true;
}

static bool add_stretches(pass *p, pipeline *base, pipeline *refiner, int first, gesso_error *err) {
    if (!refiner) return add_stretch(p, base, first, first, p->stretches->schedule.levels.steps, err);
    if (as_a1111(p->request)) return share_stages(p, base, refiner, first, err);
    return share_steps(p, base, refiner, first, err);
}

static bool is_idle(const stretch *s) {
    return s->denoising.first_stage == s->denoising.end_stage;
}

// Each model minds only its own share of a card, so where the two do not both fit, the one that waits clears it.
static void make_way_for(const pass *p, const stretch *s) {
    const int64_t wanted = 2 * (int64_t)weights_bytes(&s->pipeline->model->parts[PART_UNET].weights);
    for (const stretch *other = p->stretches; other < p->stretches + p->count; other++)
        if (other->pipeline != s->pipeline) session_make_way(other->pipeline->session, wanted);
}

bool pass_prepare(pass *p, pipeline *base, pipeline *refiner, gesso_error *err) {
    int first;
    if (!choose_steps(p, base, &first, err) || !prepare_hints(p, err)) return false;
    if (!p->earlier_steps) note_idle_settings(base, p->request);
    if (!add_stretches(p, base, refiner, first, err)) return false;
    for (const stretch *s = p->stretches; s < p->stretches + p->count; s++) {
        make_way_for(p, s);
        if (!denoise_check(&s->denoising, s->pipeline->session, err)) return false;
    }
    if (refiner && is_idle(&p->stretches[1]))
        report(base->observer, GESSO_LOG_WARNING, "no step is late enough for the refiner; start it before %g",
               p->request->options.refiner_at);
    if (!p->from_picture) note_late_start(base, &p->stretches->schedule);
    return true;
}

// From the last, so that the model which samples first is the one left on the card.
bool pass_read_prompts(pass *p, gesso_error *err) {
    for (int i = p->count - 1; i >= 0; i--) {
        stretch *s = &p->stretches[i];
        make_way_for(p, s);
        if (!is_idle(s) && !encode_text(&s->text, s->pipeline->session, err)) return false;
    }
    return true;
}

bool pass_run(const pass *p, const latent_batch *b, gesso_error *err) {
    for (const stretch *s = p->stretches; s < p->stretches + p->count; s++) {
        make_way_for(p, s);
        if (!denoise(&s->denoising, s->pipeline->session, b, err)) return false;
    }
    make_way_for(p, p->stretches);
    const double scale = p->stretches[p->count - 1].denoising.plan.result_scale;
    const int64_t cells = shape_product(&p->latents, 2, 4), size = b->count * p->latents.dims[1] * cells;
    for (int64_t i = 0; i < size; i++)
        b->state[i] = p->masked && !b->repainted[i % cells] ? b->known[i] : (float)(b->state[i] * scale);
    return true;
}

void pass_free(pass *p) {
    for (stretch *s = p->stretches; s < p->stretches + p->count; s++) {
        denoise_free(&s->denoising);
        encoded_text_free(&s->text);
    }
    for (int i = 0; i < MAX_CONTROLS; i++) free(p->hints[i]);
}

bool batch_create(latent_batch *b, const pass *p, gesso_error *err) {
    const unet_config *u = &p->stretches->pipeline->model->unet;
    const size_t pictures = p->latents.dims[0], cells = pictures * shape_product(&p->latents, 2, 4);
    return (b->noise = allocate(pictures, sizeof *b->noise, err)) &&
           (b->state = allocate(cells * u->out_channels, (MAX_REGISTERS + 2) * sizeof(float), err)) &&
           (b->beside = allocate(cells * (u->in_channels - u->out_channels), sizeof(float), err)) &&
           (b->known = allocate(cells * u->out_channels, 2 * sizeof(float), err));
}

void batch_free(latent_batch *b) {
    free(b->noise);
    free(b->state);
    free(b->beside);
    free(b->known);
}
