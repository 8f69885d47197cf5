#include "diffusion/pipeline.h"

#include "diffusion/noise.h"

#include <stdlib.h>

static const part_id NEEDED_PARTS[] = {PART_TEXT_ENCODER, PART_UNET, PART_VAE_DECODER};

struct pipeline {
    model *model;
    const observer *observer;
    session *session;
    vocabulary vocabulary;
    training_schedule training;
    network step;
    decoder decoder;
    char known_words[512]; // for a model that knows few
    bool keep_parts;
    size_t parts_kept;
};

bool pipeline_check_model(const model *m, gesso_error *err) {
    for (size_t i = 0; i < COUNT_OF(NEEDED_PARTS); i++)
        if (!m->parts[NEEDED_PARTS[i]].present)
            return FAIL(err, GESSO_UNSUPPORTED, "%s has no %s, so it cannot make pictures%s", m->source.name,
                        PARTS[NEEDED_PARTS[i]].name, is_vae(NEEDED_PARTS[i]) ? "; add one with --vae" : "");
    if (m->unet.context_width != m->clip.width)
        return FAIL(err, GESSO_UNSUPPORTED, "%s: the text encoder's width is %d, but the UNet takes %d", m->source.name,
                    m->clip.width, m->unet.context_width);
    const int latent = m->vae.latent_channels;
    if (m->unet.in_channels != latent || m->unet.out_channels != latent || m->vae.out_channels != 3)
        return FAIL(
            err, GESSO_UNSUPPORTED,
            "%s: the UNet takes %d channels and gives %d, and the VAE turns %d into %d; that is not text to image",
            m->source.name, m->unet.in_channels, m->unet.out_channels, latent, m->vae.out_channels);
    return true;
}

static config open_document(const model *m, const char *name, gesso_error *err) {
    const document *d = model_document(m, name);
    return d ? config_open(d->content, d->path, err) : (config){.path = name, .err = err};
}

static bool read_documents(pipeline *p, gesso_error *err) {
    config c = open_document(p->model, "scheduler/scheduler_config.json", err);
    training_schedule_read(&c, &p->training);
    if (!config_close(&c)) return false;
    c = open_document(p->model, "model_index.json", err);
    const char *words = json_string_value(config_get(&c, "_known_words"));
    if (words) list_word(p->known_words, sizeof p->known_words, words);
    return config_close(&c) && vocabulary_load(&p->vocabulary, p->model, err);
}

static bool apply_profiles(pipeline *p, const session_options *options, gesso_error *err) {
    size_t most = 0;
    for (size_t i = 0, size; i < COUNT_OF(NEEDED_PARTS); i++) {
        const network *n = &p->model->parts[NEEDED_PARTS[i]].network;
        if (!session_tune(p->session, n, err) || !profile_memory(n, options, &size, err)) return false;
        if (size > most) most = size;
    }
    return (!most && !p->keep_parts) || session_reserve(p->session, most, err);
}

pipeline *pipeline_create(model *m, const session_options *options, bool keep_parts, gesso_error *err) {
    pipeline *p = pipeline_check_model(m, err) ? allocate(1, sizeof *p, err) : NULL;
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

static weight_set *needed_weights(const pipeline *p, size_t index) {
    return &p->model->parts[NEEDED_PARTS[index]].weights;
}

void pipeline_destroy(pipeline *p) {
    if (!p) return;
    session_destroy(p->session);
    while (p->parts_kept) weights_release(needed_weights(p, --p->parts_kept));
    vocabulary_free(&p->vocabulary);
    free(p);
}

static bool keep_parts(pipeline *p, gesso_error *err) {
    for (; p->keep_parts && p->parts_kept < COUNT_OF(NEEDED_PARTS); p->parts_kept++)
        if (!weights_hold(needed_weights(p, p->parts_kept), session_threads(p->session), p->observer, err))
            return false;
    return true;
}

static bool note_unknown_words(const pipeline *p, const encoded_text *text, gesso_error *err) {
    if (!*p->known_words) return true;
    token_list known;
    if (!tokenize(&p->vocabulary, p->known_words, &known, err)) return false;
    const int32_t *prompt = text->ids + (size_t)(text->prompts - 1) * text->length;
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
    const int cell = vae_pixels_per_cell(&m->vae), guided = o->cfg_scale > 1;
    const char *const prompts[] = {o->negative_prompt, o->prompt};
    denoising d = {&p->step,
                   &p->training,
                   r->sampler,
                   .guidance = o->cfg_scale,
                   .text = text,
                   .latents = SHAPE(1, m->vae.latent_channels, o->height / cell, o->width / cell),
                   .observer = p->observer};
    schedule_levels(r->schedule, &p->training, r->sampler->spacing, o->steps, &d.levels);
    bool tiled = o->vae_tiling;
    if (!guided && *o->negative_prompt)
        report(p->observer, GESSO_LOG_WARNING, "the negative prompt has no effect at a guidance scale of 1 or less");
    // Every stage is checked before the first one runs.
    if (!encode_text_prepare(text, s, m, &p->vocabulary, prompts + !guided, 1 + guided, err) ||
        !denoise_check(&d, s, m, err) || !decode_check(&p->decoder, s, &d.latents, &tiled, err) ||
        !note_unknown_words(p, text, err) || !begin_image(r, m, &d.latents, image, err) || !keep_parts(p, err))
        return false;

    report_progress(p->observer, GESSO_STAGE_ENCODE_TEXT, PARTS[PART_TEXT_ENCODER].name, 0, 1);
    if (!encode_text(text, s, m, err)) return false;
    report_progress(p->observer, GESSO_STAGE_ENCODE_TEXT, PARTS[PART_TEXT_ENCODER].name, 1, 1);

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
