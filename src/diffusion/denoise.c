#include "diffusion/denoise.h"

#include "diffusion/feature_cache.h"
#include "diffusion/segments.h"

#include <string.h>

static int rows_per_step(const segment *g) {
    return unet_rows_per_step(&g->denoising->model->unet, prompts_in_use(&g->conditions) * g->pictures);
}

// A ControlNet that pools was trained to steer the prompt alone, so the negative prompt's rows get no strength.
static int unsteered_rows(const segment *g, int guest) {
    return g->step->controls[guest]->pooled ? (prompts_in_use(&g->conditions) - 1) * g->pictures : 0;
}

static int strength_rows(const segment *g, int guest) {
    return unsteered_rows(g, guest) ? unsteered_rows(g, guest) + g->pictures : 1;
}

static bool rescales(const segment *g) {
    return g->denoising->request->options.guidance_rescale > 0 && prompts_in_use(&g->conditions) > 1;
}

// Diffusers puts what lies outside the mask back into the latents after each stage; A1111, into the denoised latents.
static bool mends_latents(const denoising *d) {
    return d->masked && !as_a1111(d->request);
}

static int channels_beside(const denoising *d) {
    return d->model->unet.in_channels - d->model->unet.out_channels;
}

static input_shapes step_shapes(const segment *g, const shape *features) {
    const denoising *d = g->denoising;
    const gesso_generate_options *o = &d->request->options;
    const int64_t registers = d->plan.registers, channels = g->pictures * d->latents.dims[1];
    const int64_t height = d->latents.dims[2], width = d->latents.dims[3], cell = vae_pixels_per_cell(&d->model->vae);
    input_shapes shapes = {{
        [STEP_STATE] = SHAPE(registers, channels, height, width),
        [STEP_ROWS] = SHAPE(rows_per_step(g)),
        [STEP_INPUT_MIX] = SHAPE(1, registers),
        [STEP_DENOISING_MIX] = SHAPE(1, registers + 1),
        [STEP_UPDATE] = SHAPE(registers, registers + 2),
        [STEP_NOISE] = SHAPE(1, channels, height, width),
        [STEP_KNOWN_MIX] = mends_latents(d) ? SHAPE(1, 2) : ABSENT,
        [STEP_TIMESTEPS] = SHAPE(d->plan.count, 1),
        [STEP_GUIDANCE] = SHAPE(1, prompts_in_use(&g->conditions)),
        [STEP_RESCALE] = rescales(g) ? SHAPE(1) : ABSENT,
        [STEP_THRESHOLD] = o->thresholding ? SHAPE(2) : ABSENT,
        [STEP_BESIDE] = channels_beside(d) ? SHAPE(g->pictures, channels_beside(d), height, width) : ABSENT,
        [STEP_REPAINTED] = d->masked ? SHAPE(1, 1, height, width) : ABSENT,
        [STEP_KNOWN] = d->masked ? SHAPE(2, channels, height, width) : ABSENT,
        [STEP_SHORTCUTS] = {SHORTCUT_COUNT,
                            {[SHORTCUT_DOWNSAMPLING] = o->token_downsampling, [SHORTCUT_CACHE_DEPTH] = o->cache_depth}},
        [STEP_CACHED_FEATURES] = g->reuses ? *features : ABSENT,
    }};
    condition_shapes(d->model, &g->conditions, g->pictures, shapes.of + STEP_CONDITIONS);
    for (int i = 0; i < g->step->network.guest_count; i++) {
        shape *own = shapes.of + step_control_inputs(g->step, i);
        own[CONTROL_HINT] = SHAPE(1, RGB, height * cell, width * cell);
        own[CONTROL_STRENGTH] = SHAPE(strength_rows(g, i), 1, 1, 1);
    }
    return shapes;
}

// A segment that keeps its deep features tells the next one their shape.
static plan *bind_segment(const segment *g, session *s, shape *features, gesso_error *err) {
    const input_shapes shapes = step_shapes(g, features);
    plan *p = session_bind(s, &g->step->network, &shapes, err);
    if (p && g->keeps) *features = plan_output_type(p, STEP_DEEP_FEATURES)->shape;
    return p;
}

bool denoise_plan(denoising *d, gesso_error *err) {
    const bool ok = sampling_plan_make(&d->request->sampling, &d->schedule->training, &d->schedule->levels, d->first,
                                       d->end, &d->plan, err);
    d->end_stage = d->plan.count;
    return ok;
}

// The profile belongs to the UNet on its own.
static bool check_profile(const denoising *d, gesso_error *err) {
    const int pictures = (int)d->latents.dims[0];
    input_shapes alone = {{d->latents, SHAPE(1)}};
    alone.of[UNET_SAMPLE].dims[0] *= d->conditions.text->prompts;
    alone.of[UNET_SAMPLE].dims[1] += channels_beside(d);
    condition_shapes(d->model, &d->conditions, pictures, alone.of + UNET_CONDITIONS);
    return network_check_shapes(&d->model->parts[PART_UNET].network, &alone, err);
}

static bool check_fixed_size(const denoising *d, gesso_error *err) {
    const int64_t *taken = d->model->parts[PART_UNET].network.inputs[UNET_SAMPLE].shape.dims, *asked = d->latents.dims;
    const long long cell = vae_pixels_per_cell(&d->model->vae);
    return taken[2] < 0 || taken[3] < 0 || (taken[2] == asked[2] && taken[3] == asked[3]) ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "the UNet of %s was exported for %lldx%lld alone, and so not %lldx%lld",
                d->model->source.name, taken[3] * cell, taken[2] * cell, asked[3] * cell, asked[2] * cell);
}

bool denoise_check(const denoising *d, session *s, gesso_error *err) {
    bool ok = check_fixed_size(d, err) && check_profile(d, err);
    segment g;
    shape features = ABSENT;
    for (segments_begin(&g, d, (int)d->latents.dims[0]); ok && segments_next(&g, s);) {
        const plan *p = bind_segment(&g, s, &features, err);
        ok = p && session_check_fits(s, p, err);
    }
    segments_end(&g, s);
    return ok;
}

static bool write_settings(const segment *g, session *s, gesso_error *err) {
    const denoising *d = g->denoising;
    const gesso_generate_options *o = &d->request->options;
    const float scale = d->conditions.guidance;
    const float guidance[] = {prompts_in_use(&g->conditions) == 2 ? 1 - scale : 1, scale}; // a weight for each prompt
    const float limit[] = {o->threshold_ratio, o->threshold_floor};
    float timesteps[MAX_STAGES];
    for (int i = 0; i < d->plan.count; i++) timesteps[i] = (float)d->plan.stages[i].timestep;
    return session_write(s, STEP_TIMESTEPS, DTYPE_F32, timesteps, err) &&
           session_write(s, STEP_GUIDANCE, DTYPE_F32, guidance, err) &&
           (!rescales(g) || session_write(s, STEP_RESCALE, DTYPE_F32, &o->guidance_rescale, err)) &&
           (!o->thresholding || session_write(s, STEP_THRESHOLD, DTYPE_F32, limit, err));
}

static bool write_pictures(const segment *g, session *s, const latent_batch *b, gesso_error *err) {
    const denoising *d = g->denoising;
    for (int i = 0; i < g->step->network.guest_count; i++)
        if (!session_write(s, step_control_inputs(g->step, i) + CONTROL_HINT, DTYPE_F32, d->hints[g->controls[i]], err))
            return false;
    return session_write(s, STEP_STATE, DTYPE_F32, b->state, err) &&
           (!channels_beside(d) || session_write(s, STEP_BESIDE, DTYPE_F32, b->beside, err)) &&
           (!d->masked || (session_write(s, STEP_REPAINTED, DTYPE_F32, b->repainted, err) &&
                           session_write(s, STEP_KNOWN, DTYPE_F32, b->known, err)));
}

// The hoisted work is done again whenever an edit changes the prompt.
static bool follow_prompt(const segment *g, session *s, int index, gesso_error *err) {
    const denoising *d = g->denoising;
    const bool changed =
        encoded_text_seek(d->conditions.text, d->plan.stages[index].step, !begins_step(&d->plan, index));
    if (!changed && index > g->first) return true;
    return write_conditions(d->model, &g->conditions, g->pictures, s, STEP_CONDITIONS, err) &&
           session_run_hoisted(s, err);
}

static bool write_strengths(const segment *g, session *s, int stage, gesso_error *err) {
    float strengths[MAX_PROMPTS * MAX_BATCH_SIZE];
    for (int i = 0; i < g->step->network.guest_count; i++) {
        for (int row = 0; row < strength_rows(g, i); row++)
            strengths[row] = row < unsteered_rows(g, i) ? 0 : control_strength_at(g->denoising, g->controls[i], stage);
        if (!session_write(s, step_control_inputs(g->step, i) + CONTROL_STRENGTH, DTYPE_F32, strengths, err))
            return false;
    }
    return true;
}

static bool run_stage(const segment *g, session *s, int index, gesso_error *err) {
    const denoising *d = g->denoising;
    const stage_matrices m = sampling_stage_matrices(&d->plan.stages[index], d->plan.registers);
    const double next_sigma = index + 1 < d->plan.count ? d->plan.stages[index + 1].sigma : d->plan.last_sigma;
    const float known[] = {1, (float)next_sigma};
    int32_t rows[MAX_PROMPTS * MAX_BATCH_SIZE];
    for (int i = 0; i < rows_per_step(g); i++) rows[i] = index * rows_per_step(g) + i;
    return write_strengths(g, s, index, err) && session_write(s, STEP_ROWS, DTYPE_I32, rows, err) &&
           session_write(s, STEP_INPUT_MIX, DTYPE_F32, m.input, err) &&
           session_write(s, STEP_DENOISING_MIX, DTYPE_F32, m.denoise, err) &&
           session_write(s, STEP_UPDATE, DTYPE_F32, m.update, err) &&
           (!mends_latents(d) || session_write(s, STEP_KNOWN_MIX, DTYPE_F32, known, err)) && session_run(s, err) &&
           session_feed_back(s, STEP_NEXT_STATE, STEP_STATE, err);
}

static bool show_previews(const denoising *d, session *s, const latent_batch *b, int done, float *denoised,
                          gesso_error *err) {
    const gesso_generate_options *o = &d->request->options;
    const planes one = {(int)d->latents.dims[1], (int)d->latents.dims[2], (int)d->latents.dims[3]};
    if (!session_read(s, STEP_DENOISED, DTYPE_F32, denoised, err)) return false;
    for (int i = 0; i < b->count; i++) {
        const planes picture = {one.count, one.height, one.width, denoised + i * planes_size(&one)};
        raster drawn = {0};
        const bool ok = preview_draw(d->previewer, &picture, &drawn, err);
        const gesso_image image = {drawn.width, drawn.height, RGB, drawn.pixels, .seed = o->seed + b->first + i};
        if (ok) o->on_preview(o->user, &(gesso_preview){&image, b->first + i, done, d->total});
        raster_free(&drawn);
        if (!ok) return false;
    }
    return true;
}

static bool run_loop(const segment *g, session *s, const latent_batch *b, gesso_error *err) {
    const denoising *d = g->denoising;
    const int64_t size = shape_product(&d->latents, 1, 4);
    float *drawn = b->state + MAX_REGISTERS * size * b->count, *denoised = drawn + size * b->count;
    if (!write_pictures(g, s, b, err) || !write_settings(g, s, err)) return false;
    for (int index = g->first; index < g->end; index++) {
        const sampling_stage *stage = &d->plan.stages[index];
        const int done = d->done + stage->step - d->first;
        if (!follow_prompt(g, s, index, err)) return false;
        if (begins_step(&d->plan, index))
            report_progress(d->observer, GESSO_STAGE_SAMPLE, g->step->network.name, done, d->total);
        for (int i = 0; stage->draws && i < b->count; i++) noise_fill(&b->noise[i], drawn + i * size, size);
        if ((stage->draws || index == g->first) && !session_write(s, STEP_NOISE, DTYPE_F32, drawn, err)) return false;
        if (!run_stage(g, s, index, err)) return false;
        // Reading finds a NaN. One never goes away, so a look after the first stage spares most of a doomed run.
        if (index == 0 && !session_read(s, STEP_NEXT_STATE, DTYPE_F32, b->state, err)) return false;
        if (d->previewer && begins_step(&d->plan, index + 1) && !show_previews(d, s, b, done + 1, denoised, err))
            return false;
    }
    if (g->end == d->plan.count && d->done + d->end - d->first == d->total)
        report_progress(d->observer, GESSO_STAGE_SAMPLE, g->step->network.name, d->total, d->total);
    return session_read(s, STEP_NEXT_STATE, DTYPE_F32, b->state, err);
}

bool denoise(const denoising *d, session *s, const latent_batch *b, gesso_error *err) {
    weight_set *weights = d->step->network.weights;
    const int64_t size = shape_product(&d->latents, 1, 4) * b->count;
    if (d->first_stage == d->end_stage) return true;
    if (d->first_stage == 0) memset(b->state + size, 0, (MAX_REGISTERS - 1) * size * sizeof(float));
    if (!weights_hold_for_stage(weights, session_threads(s), d->observer, err)) return false;
    bool ok = true;
    segment g;
    shape features = ABSENT;
    feature_cache cache = {0};
    for (segments_begin(&g, d, b->count); ok && segments_next(&g, s);) {
        plan *p = bind_segment(&g, s, &features, err);
        ok = p && session_start(s, p, err) && (!g.reuses || feature_cache_feed(&cache, s, STEP_CACHED_FEATURES, err)) &&
             run_loop(&g, s, b, err) && (!g.keeps || feature_cache_fill(&cache, s, p, STEP_DEEP_FEATURES, err));
    }
    segments_end(&g, s);
    feature_cache_free(&cache);
    weights_release_after_stage(weights);
    return ok;
}

void denoise_free(denoising *d) {
    sampling_plan_free(&d->plan);
}
