#include "diffusion/first_latents.h"

#include "imaging/mask.h"

#include <stdlib.h>
#include <string.h>

bool holds_to_mask(const request *r, const model *m) {
    return is_masked(r) && (as_a1111(r) || !is_inpainter(m) || r->refiner);
}

// Diffusers inpaints at full strength from noise alone.
static bool starts_from_picture(const request *r) {
    return r->options.init_image && (!is_masked(r) || r->options.strength < 1 || as_a1111(r));
}

// By each cell's first pixel.
static bool mark_cells(const raster *mask, int cell, planes *out, gesso_error *err) {
    if (!planes_create(out, 1, mask->height / cell, mask->width / cell, err)) return false;
    for (int y = 0; y < out->height; y++)
        for (int x = 0; x < out->width; x++)
            out->values[y * out->width + x] = is_marked(*pixel_at(mask, x * cell, y * cell));
    return true;
}

static bool prepare_masks(latent_source *source, const pipeline *p, const request *r, const raster *mask,
                          gesso_error *err) {
    const int cell = vae_pixels_per_cell(&p->model->vae);
    raster small = {0};
    const bool ok =
        mark_cells(mask, cell, &source->marked, err) &&
        (as_a1111(r) ? raster_resize(mask, mask->width / cell, mask->height / cell, FILTER_BICUBIC, &small, err) &&
                           mark_cells(&small, 1, &source->repainted, err)
                     : mark_cells(mask, cell, &source->repainted, err));
    raster_free(&small);
    for (size_t i = 0; ok && i < planes_size(&source->repainted); i++)
        if (source->repainted.values[i]) return true;
    return ok && FAIL(err, GESSO_INVALID_ARGUMENT,
                      "the mask is too thin for the model, which paints cells of %d pixels; widen it, or paint it "
                      "larger, with -W or --only-masked",
                      cell);
}

bool latent_source_prepare(latent_source *source, const pipeline *p, const request *r, const canvas *c,
                           gesso_error *err) {
    return (!is_masked(r) || prepare_masks(source, p, r, &c->mask, err)) &&
           (!(starts_from_picture(r) || holds_to_mask(r, p->model)) ||
            encode_picture(&p->encoder, &c->picture, NULL, &source->moments, err)) &&
           (!is_inpainter(p->model) ||
            encode_picture(&p->encoder, &c->picture, &c->mask, &source->masked_moments, err));
}

void latent_source_free(latent_source *source) {
    free(source->moments.values);
    free(source->masked_moments.values);
    free(source->repainted.values);
    free(source->marked.values);
}

void draw_first_noise(const request *r, int64_t seed, noise_source *noise, float *values, size_t count) {
    noise_fill(noise, values, (int64_t)count);
    if (r->options.noise_seed_delta) noise_seed(noise, r->options.rng, (uint64_t)seed + r->options.noise_seed_delta);
}

// One picture's share of a batch.
typedef struct {
    size_t size, cells;
    int64_t seed;
    noise_source *source;
    float *latents, *clean, *noise;
} share;

static share share_of(const pass *p, const latent_batch *b, int index) {
    const size_t cells = shape_product(&p->latents, 2, 4), size = cells * p->latents.dims[1];
    return (share){.size = size,
                   .cells = cells,
                   .seed = p->request->options.seed + b->first + index,
                   .source = &b->noise[index],
                   .latents = b->state + index * size,
                   .clean = b->known + index * size,
                   .noise = b->known + (b->count + index) * size};
}

static void add_noise(const pass *p, const share *s) {
    for (size_t i = 0; i < s->size; i++) s->latents[i] = (float)(s->clean[i] + s->noise[i] * pass_plan(p)->first_sigma);
}

// The draws come in diffusers' order. A1111's seed does not reach its VAE, so the means stand in for those draws.
void start_picture(const latent_source *source, const pass *p, const latent_batch *b, int index) {
    const request *r = p->request;
    const vae_config *vae = &p->stretches->pipeline->model->vae;
    const gesso_fill fill = is_masked(r) ? r->options.mask_fill : GESSO_FILL_ORIGINAL;
    const share s = share_of(p, b, index);
    noise_source *for_vae = as_a1111(r) ? NULL : s.source;
    noise_seed(s.source, r->options.rng, s.seed);
    if (source->moments.values) draw_latents(vae, &source->moments, for_vae, s.clean);
    draw_first_noise(r, s.seed, s.source, s.noise, s.size);
    if (source->masked_moments.values) {
        float *beside = b->beside + index * (s.cells + s.size);
        memcpy(beside, source->marked.values, s.cells * sizeof(float));
        draw_latents(vae, &source->masked_moments, for_vae, beside + s.cells);
    } else if (is_masked(r) && for_vae) {
        noise_fill(for_vae, s.latents, (int64_t)s.size); // diffusers draws for the masked picture even so
    }
    for (size_t i = 0; (fill == GESSO_FILL_NOISE || fill == GESSO_FILL_NOTHING) && i < s.size; i++)
        if (b->repainted[i % s.cells]) s.clean[i] = fill == GESSO_FILL_NOISE ? s.noise[i] : 0;
    if (starts_from_picture(r))
        add_noise(p, &s);
    else
        for (size_t i = 0; i < s.size; i++) s.latents[i] = (float)(s.noise[i] * pass_plan(p)->noise_scale);
    for (size_t i = 0; p->masked && i < s.size; i++)
        if (b->repainted[i % s.cells]) s.clean[i] = s.noise[i] = 0;
}

void restart_picture(const pass *p, const latent_batch *b, int index) {
    const request *r = p->request;
    const share s = share_of(p, b, index);
    if (as_a1111(r)) noise_seed(s.source, r->options.rng, s.seed);
    draw_first_noise(r, s.seed, s.source, s.noise, s.size);
    add_noise(p, &s);
}
