#include "diffusion/pipeline.h"

#include "diffusion/noise.h"

#include <stdlib.h>

enum { FEW_STEPS = 8 };

struct pipeline {
    model *model;
    const observer *observer;
    session *session;
    vocabulary vocabularies[TEXT_ENCODERS];
    training_schedule training;
    network step;
    decoder decoder;
    char known_words[512]; // for a model that knows few
    bool zeros_for_no_negative;
    bool keep_parts, kept[PART_COUNT];
};

static config open_document(const model *m, const char *name, gesso_error *err) {
    const document *d = model_document(m, name);
    return d ? config_open(d->content, d->path, err) : (config){.path = name, .err = err};
}

static bool read_documents(pipeline *p, gesso_error *err) {
    config c = open_document(p->model, SCHEDULER_DOCUMENT, err);
    training_schedule_read(&c, &p->training);
    if (!config_close(&c)) return false;
    c = open_document(p->model, INDEX_DOCUMENT, err);
    const char *words = json_string_value(config_get(&c, "_known_words"));
    if (words) list_word(p->known_words, sizeof p->known_words, words);
    p->zeros_for_no_negative = p->model->unet.pooled_width && config_flag(&c, "force_zeros_for_empty_prompt", true);
    bool ok = config_close(&c);
    for (part_id id = 0; ok && is_text_encoder(id); id++)
        ok = !uses_encoder(p->model, id) || vocabulary_load(&p->vocabularies[id], p->model, id, err);
    return ok;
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
    for (int i = 0; i < TEXT_ENCODERS; i++) vocabulary_free(&p->vocabularies[i]);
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
static void note_late_start(const pipeline *p, const noise_levels *levels) {
    if (levels->steps <= FEW_STEPS && levels->timesteps[0] < 0.9 * p->training.count)
        report(p->observer, GESSO_LOG_WARNING,
               "with so few steps, this schedule starts at timestep %.0f of %d and leaves noise in the picture; models "
               "for few steps need trailing timesteps",
               levels->timesteps[0], p->training.count);
}

static bool note_unknown_words(const pipeline *p, const encoded_text *text, gesso_error *err) {
    if (!*p->known_words || !text->ids[PART_TEXT_ENCODER]) return true;
    token_list known;
    if (!tokenize(&p->vocabularies[PART_TEXT_ENCODER], p->known_words, &known, err)) return false;
    const int32_t *prompt = text->ids[PART_TEXT_ENCODER] + (size_t)(text->prompts - 1) * text->length;
    bool found = false;
    for (int i = 0; i < text->length; i++)
        for (int j = 0; j < known.count; j++) found |= prompt[i] == known.ids[j];
    free(known.ids);
    if (!found)
        report(p->observer, GESSO_LOG_WARNING, "the prompt has none of the words that the model %s knows: %s",
               p->model->source.name, p->known_words);
    return true;
}

static bool begin_image(const request *r, const model *m, const shape *latents, gesso_image *image, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    text parameters = {0};
    request_describe(r, m, &parameters);
    const bool described = text_finish(&parameters, err);
    *image = (gesso_image){o->width,
                           o->height,
                           3,
                           .seed = o->seed,
                           .parameters = parameters.chars,
                           .latents = {"latents", GESSO_F32, latents->rank}};
    memcpy(image->latents.shape, latents->dims, sizeof latents->dims);
    return described && (image->pixels = allocate((size_t)o->width * o->height, 3, err)) &&
           (image->latents.data = allocate(shape_count(latents), sizeof(float), err));
}

static bool paint(pipeline *p, const request *r, encoded_text *text, gesso_image *image, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    const model *m = p->model;
    session *s = p->session;
    const int cell = vae_pixels_per_cell(&m->vae), guided = o->cfg_scale > 1 && !m->unet.guidance_width;
    const char *const prompts[] = {o->negative_prompt, o->prompt};
    denoising d = {&p->step,
                   &p->training,
                   r->sampler,
                   .model = m,
                   .conditions = {text, o->width, o->height, o->cfg_scale},
                   .latents = SHAPE(1, m->vae.latent_channels, o->height / cell, o->width / cell),
                   .observer = p->observer};
    schedule_levels(r->schedule, &p->training, r->sampler->spacing, o->steps, &d.levels);
    bool tiled = o->vae_tiling;
    if (!guided && *o->negative_prompt)
        report(p->observer, GESSO_LOG_WARNING, "the negative prompt has no effect %s",
               m->unet.guidance_width ? "on a model that takes the guidance scale as an input"
                                      : "at a guidance scale of 1 or less");
    // Every stage is checked before the first one runs.
    if (!encode_text_prepare(text, s, m, p->vocabularies, prompts + !guided, 1 + guided, err) ||
        !denoise_check(&d, s, err) || !decode_check(&p->decoder, s, &d.latents, &tiled, err) ||
        !note_unknown_words(p, text, err) || !begin_image(r, m, &d.latents, image, err) || !keep_parts(p, err))
        return false;
    note_late_start(p, &d.levels);

    if (!encode_text(text, s, m, p->observer, err)) return false;
    if (guided && !*o->negative_prompt && p->zeros_for_no_negative) encoded_text_clear(text, m, 0);

    const tensor_view latents = {{DTYPE_F32, LAYOUT_PLAIN, d.latents}, image->latents.data};
    noise_source noise;
    noise_seed(&noise, o->rng, o->seed);
    noise_fill(&noise, latents.data, element_count(&latents));
    return denoise(&d, s, latents.data, err) && decode(&p->decoder, s, &latents, tiled, image->pixels, err);
}

bool text_to_image(pipeline *p, request *r, gesso_image *image, gesso_error *err) {
    encoded_text text = {0};
    const bool ok = request_fit(r, p->model, err) && paint(p, r, &text, image, err);
    encoded_text_free(&text);
    return ok;
}
