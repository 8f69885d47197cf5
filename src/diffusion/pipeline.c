#include "diffusion/pipeline.h"

#include <stdlib.h>

enum { FEW_STEPS = 8 };

struct pipeline {
    model *model;
    const observer *observer;
    session *session;
    text_reader reader;
    training_schedule training;
    network step;
    decoder decoder;
    bool keep_parts, kept[PART_COUNT];
};

static bool read_documents(pipeline *p, gesso_error *err) {
    config c = model_config(p->model, SCHEDULER_DOCUMENT, err);
    training_schedule_read(&c, &p->training);
    p->training.is_xl = p->model->unet.pooled_width;
    return config_close(&c) && text_reader_open(&p->reader, p->model, p->observer, err);
}

static bool apply_profiles(pipeline *p, const session_options *options, gesso_error *err) {
    size_t most = 0, size;
    for (part_id id = 0; id < PART_COUNT; id++) {
        const network *n = &p->model->parts[id].network;
        if (!picture_needs(p->model, id)) continue;
        if (!session_tune(p->session, n, err) || !profile_memory(n, options, &size, err)) return false;
        if (size > most) most = size;
    }
    return (!most && !p->keep_parts) || session_reserve(p->session, most, err);
}

pipeline *pipeline_create(model *m, const session_options *options, bool keep_parts, gesso_error *err) {
    pipeline *p = check_paints(m, err) ? allocate(1, sizeof *p, err) : NULL;
    if (!p) return NULL;
    p->model = m;
    p->observer = &options->observer;
    p->keep_parts = keep_parts;
    denoise_describe(m, &p->step);
    decoder_describe(&p->decoder, m, p->observer);
    if (read_documents(p, err) && (p->session = session_create(options, err)) && apply_profiles(p, options, err))
        return p;
    pipeline_destroy(p);
    return NULL;
}

void pipeline_destroy(pipeline *p) {
    if (!p) return;
    session_destroy(p->session);
    for (part_id id = 0; id < PART_COUNT; id++)
        if (p->kept[id]) weights_release(&p->model->parts[id].weights);
    text_reader_close(&p->reader);
    free(p);
}

static bool keep_parts(pipeline *p, gesso_error *err) {
    for (part_id id = 0; p->keep_parts && id < PART_COUNT; id++) {
        if (p->kept[id] || !picture_needs(p->model, id)) continue;
        p->kept[id] = weights_hold(&p->model->parts[id].weights, session_threads(p->session), p->observer, err);
        if (!p->kept[id]) return false;
    }
    return true;
}

// The first latents are pure noise, so a run whose first timestep says otherwise needs many steps to recover.
static void note_late_start(const pipeline *p, const run_schedule *run) {
    const double first = run->levels.at[0].timestep;
    if (run->levels.steps <= FEW_STEPS && first < 0.9 * run->training.count)
        report(p->observer, GESSO_LOG_WARNING,
               "with so few steps, this schedule starts at timestep %.0f of %d and leaves noise in the picture; models "
               "for few steps need trailing timesteps",
               first, run->training.count);
}

static void note_idle_settings(const pipeline *p, const request *r, bool guided) {
    if (!guided && *r->options.negative_prompt)
        report(p->observer, GESSO_LOG_WARNING, "the negative prompt has no effect %s",
               p->model->unet.guidance_width ? "on a model that takes the guidance scale as an input"
                                             : "at a guidance scale of 1 or less");
    if (*r->sampling.ignored)
        report(p->observer, GESSO_LOG_WARNING, "these settings have no effect on this run of %s: %s",
               r->sampling.sampler->name, r->sampling.ignored);
}

static bool begin_image(const request *r, const shape *latents, gesso_image *image, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    *image = (gesso_image){o->width, o->height, 3, .seed = o->seed, .latents = {"latents", GESSO_F32, latents->rank}};
    memcpy(image->latents.shape, latents->dims, sizeof latents->dims);
    return (image->pixels = allocate((size_t)o->width * o->height, 3, err)) &&
           (image->latents.data = allocate(shape_count(latents), sizeof(float), err));
}

// Leaves the source ready for the sampler's own draws.
static void draw_first_latents(const denoising *d, noise_source *noise, float *latents) {
    const gesso_generate_options *o = &d->request->options;
    const int64_t size = shape_count(&d->latents);
    noise_seed(noise, o->rng, o->seed);
    noise_fill(noise, latents, size);
    for (int64_t i = 0; i < size; i++) latents[i] = (float)(latents[i] * d->plan.noise_scale);
    if (o->noise_seed_delta) noise_seed(noise, o->rng, (uint64_t)o->seed + o->noise_seed_delta);
}

static bool paint(pipeline *p, denoising *d, gesso_image *image, gesso_error *err) {
    const request *r = d->request;
    session *s = p->session;
    const text_job job = {r, .guided = r->options.cfg_scale > 1 && !p->model->unet.guidance_width};
    bool tiled = r->options.vae_tiling;
    note_idle_settings(p, r, job.guided);
    // Every stage is checked before the first one runs.
    if (!encode_text_prepare(d->conditions.text, &p->reader, &job, s, err) || !denoise_prepare(d, s, err) ||
        !decode_check(&p->decoder, s, &d->latents, &tiled, err) || !begin_image(r, &d->latents, image, err) ||
        !keep_parts(p, err))
        return false;
    note_late_start(p, d->schedule);

    const tensor_view latents = {{DTYPE_F32, LAYOUT_PLAIN, d->latents}, image->latents.data};
    noise_source noise;
    draw_first_latents(d, &noise, latents.data);
    return encode_text(d->conditions.text, s, err) && denoise(d, s, latents.data, &noise, err) &&
           decode(&p->decoder, s, &latents, tiled, image->pixels, err);
}

bool text_to_image(pipeline *p, request *r, gesso_image *image, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    const model *m = p->model;
    const int cell = vae_pixels_per_cell(&m->vae);
    run_schedule *run = allocate(1, sizeof *run, err);
    bool ok = run && request_fit(r, m, err) && request_schedule(r, &p->training, run, err);
    if (ok) {
        encoded_text text = {0};
        denoising d = {&p->step,
                       m,
                       r,
                       run,
                       .end = run->levels.steps,
                       .conditions = {&text, o->width, o->height, o->cfg_scale},
                       .latents = SHAPE(1, m->vae.latent_channels, o->height / cell, o->width / cell),
                       .observer = p->observer};
        ok = paint(p, &d, image, err);
        denoise_free(&d);
        encoded_text_free(&text);
    }
    free(run);
    return ok;
}
