// The x4 upscaler: its UNet sees a noisy copy of the small picture beside latents of the same size.
//
// Tiles share one field of noise, so they agree where they overlap. Their latents are blended, and then their pixels.
#include "diffusion/paint.h"

#include "diffusion/first_latents.h"
#include "diffusion/shortcuts.h"
#include "diffusion/viewer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_OVERLAP = 32, USUAL_MAX_NOISE_LEVEL = 350 };

// Equal tiles, spread evenly along one axis.
typedef struct {
    int size, tile, count;
} tiling;

typedef struct {
    pipeline *pipeline;
    request *request;
    tiling across, down;
    double sigma; // of the small picture's noise
    planes picture, noisy, noise, latents, weights;
    viewer viewer;
    pass pass;
    latent_batch batch;
    bool tiled; // the decoding of each tile
} upscaling;

static tiling tile_axis(int size, int tile) {
    const int overlap = (int)min64(tile / 4, MOST_OVERLAP);
    return size <= tile ? (tiling){size, size, 1} : (tiling){size, tile, (int)ceil_div(size - overlap, tile - overlap)};
}

static int tile_start(const tiling *t, int index) {
    return index ? (int)share_start(t->size - t->tile, t->count - 1, index) : 0;
}

static bool read_noise_level(upscaling *u, gesso_error *err) {
    const model *m = u->pipeline->model;
    const int level = u->request->options.noise_level;
    training_schedule *schedule = allocate(1, sizeof *schedule, err);
    if (!schedule) return false;
    config own = model_config(m, model_document(m, LOW_RES_DOCUMENT) ? LOW_RES_DOCUMENT : SCHEDULER_DOCUMENT, err);
    training_schedule_read(&own, schedule);
    bool ok = config_close(&own);
    if (ok) {
        config index = model_config(m, INDEX_DOCUMENT, err);
        const int stated = config_int(&index, "max_noise_level", USUAL_MAX_NOISE_LEVEL, 0, INT32_MAX);
        const int most = (int)min64(stated, min64(schedule->count, m->unet.class_count) - 1);
        ok = config_close(&index) &&
             (level <= most || FAIL(err, GESSO_INVALID_ARGUMENT, "the noise level is %d, but %s takes 0 to %d", level,
                                    m->source.name, most));
    }
    if (ok) u->sigma = schedule->sigmas[level];
    free(schedule);
    return ok;
}

static bool prepare(upscaling *u, gesso_error *err) {
    pipeline *p = u->pipeline;
    gesso_generate_options *o = &u->request->options;
    const raster given = raster_of(o->init_image);
    const int factor = vae_pixels_per_cell(&p->model->vae), channels = p->model->vae.latent_channels;
    if (given.width > MAX_PICTURE_SIDE / factor || given.height > MAX_PICTURE_SIDE / factor)
        return FAIL(err, GESSO_INVALID_ARGUMENT,
                    "the picture is %dx%d, but %d times that is past the limit of %d a side", given.width, given.height,
                    factor, MAX_PICTURE_SIDE);
    o->width = factor * given.width;
    o->height = factor * given.height;
    u->across = tile_axis(given.width, o->tile_size);
    u->down = tile_axis(given.height, o->tile_size);
    u->pass.request = u->request;
    u->pass.latents = SHAPE(1, channels, u->down.tile, u->across.tile);
    if (!shortcuts_settle(u->request, p->model, u->down.tile, u->across.tile, p->observer, err) ||
        !viewer_open(&u->viewer, p, u->request, err))
        return false;
    u->pass.previewer = u->viewer.previewer;
    u->tiled = o->vae_tiling;
    raster flat = {0};
    const bool ok = read_noise_level(u, err) && pass_prepare(&u->pass, p, NULL, err) &&
                    decode_check(u->viewer.decoder, &u->pass.latents, &u->tiled, err) &&
                    batch_create(&u->batch, &u->pass, err) && raster_flatten(&given, o->background, &flat, err) &&
                    picture_planes(&flat, -1, &u->picture, err) &&
                    planes_create(&u->noisy, RGB, given.height, given.width, err) &&
                    planes_create(&u->noise, channels, given.height, given.width, err) &&
                    planes_create(&u->latents, channels, given.height, given.width, err) &&
                    planes_create(&u->weights, 1, given.height, given.width, err);
    raster_free(&flat);
    if (ok && u->across.count * u->down.count > 1)
        report(p->observer, GESSO_LOG_NOTE, "upscaling in %d overlapping tiles", u->across.count * u->down.count);
    return ok;
}

static float *value_at(const planes *p, int plane, int y, int x) {
    return p->values + ((size_t)plane * p->height + y) * p->width + x;
}

static void cut_tile(const upscaling *u, const planes *from, int row, int column, double scale, float *to) {
    for (int plane = 0; plane < from->count; plane++)
        for (int y = 0; y < u->down.tile; y++) {
            const float *line = value_at(from, plane, tile_start(&u->down, row) + y, tile_start(&u->across, column));
            for (int x = 0; x < u->across.tile; x++) *to++ = (float)(line[x] * scale);
        }
}

// A tile counts for most where it sees furthest.
static void blend_latents(const upscaling *u, int row, int column) {
    const planes tile = {u->latents.count, u->down.tile, u->across.tile, u->batch.state};
    const int top = tile_start(&u->down, row), left = tile_start(&u->across, column);
    for (int y = 0; y < tile.height; y++)
        for (int x = 0; x < tile.width; x++) {
            const float weight = (float)(min64(y + 1, tile.height - y) * min64(x + 1, tile.width - x));
            float *total = value_at(&u->weights, 0, top + y, left + x);
            *total += weight;
            const float share = weight / *total;
            for (int plane = 0; plane < tile.count; plane++) {
                float *mean = value_at(&u->latents, plane, top + y, left + x);
                *mean = *mean * (1 - share) + *value_at(&tile, plane, y, x) * share;
            }
        }
}

static bool sample_tiles(upscaling *u, int64_t seed, gesso_error *err) {
    noise_seed(u->batch.noise, u->request->options.rng, seed);
    noise_fill(u->batch.noise, u->noisy.values, (int64_t)planes_size(&u->noisy));
    for (size_t i = 0; i < planes_size(&u->noisy); i++)
        u->noisy.values[i] = (float)((u->picture.values[i] + u->sigma * u->noisy.values[i]) / hypot(u->sigma, 1));
    draw_first_noise(u->request, seed, u->batch.noise, u->noise.values, planes_size(&u->noise));
    memset(u->weights.values, 0, planes_size(&u->weights) * sizeof(float));
    denoising *d = &u->pass.stretches->denoising;
    const int tiles = u->across.count * u->down.count, steps = d->end - d->first;
    for (int index = 0; index < tiles; index++) {
        const int row = index / u->across.count, column = index % u->across.count;
        d->done = index * steps;
        d->total = tiles * steps;
        cut_tile(u, &u->noisy, row, column, 1, u->batch.beside);
        cut_tile(u, &u->noise, row, column, d->plan.noise_scale, u->batch.state);
        if (!pass_run(&u->pass, &u->batch, err)) return false;
        blend_latents(u, row, column);
    }
    return true;
}

// Lays a tile or a strip over those before it, fading it in where they overlap.
static void fade_in(const raster *onto, const raster *piece, const tiling *t, int index, bool downward) {
    const int factor = (downward ? piece->height : piece->width) / t->tile, start = factor * tile_start(t, index);
    const int overlap = index ? factor * (tile_start(t, index - 1) + t->tile) - start : 0;
    for (int y = 0; y < piece->height; y++)
        for (int x = 0; x < piece->width; x++) {
            const int along = downward ? y : x;
            const int amount = along < overlap ? (2 * along + 1) * WHITE / (2 * overlap) : WHITE;
            uint8_t *under = downward ? pixel_at(onto, x, start + y) : pixel_at(onto, start + x, y);
            for (int c = 0; c < RGB; c++) under[c] = mix_levels(under[c], pixel_at(piece, x, y)[c], amount);
        }
}

static bool decode_tiles(upscaling *u, raster *result, gesso_error *err) {
    const pipeline *p = u->pipeline;
    const gesso_generate_options *o = &u->request->options;
    const planes tile = {u->latents.count, u->down.tile, u->across.tile, u->batch.state};
    raster strip = {0};
    bool ok = raster_create(result, o->width, o->height, RGB, err) &&
              raster_create(&strip, o->width, tile.height * vae_pixels_per_cell(&p->model->vae), RGB, err);
    for (int row = 0; ok && row < u->down.count; row++) {
        for (int column = 0; ok && column < u->across.count; column++) {
            raster pixels = {0};
            cut_tile(u, &u->latents, row, column, 1, tile.values);
            ok = decode(u->viewer.decoder, &tile, u->tiled, &pixels, err);
            if (ok) fade_in(&strip, &pixels, &u->across, column, false);
            raster_free(&pixels);
        }
        if (ok) fade_in(result, &strip, &u->down, row, true);
    }
    raster_free(&strip);
    return ok;
}

// Each part is loaded once for all the tiles.
static bool upscale_one(upscaling *u, int64_t seed, raster *result, gesso_error *err) {
    const pipeline *p = u->pipeline;
    weight_set *unet_weights = p->step.network.weights, *decoder_weights = u->viewer.decoder->whole->weights;
    if (!weights_hold_for_stage(unet_weights, session_threads(p->session), p->observer, err)) return false;
    const bool sampled = sample_tiles(u, seed, err);
    weights_release_after_stage(unet_weights);
    if (!sampled || !weights_hold_for_stage(decoder_weights, session_threads(p->session), p->observer, err))
        return false;
    const bool decoded = decode_tiles(u, result, err);
    weights_release_after_stage(decoder_weights);
    return decoded;
}

bool upscale(pipeline *p, request *r, int count, const picture_sink *sink, gesso_error *err) {
    upscaling *u = allocate(1, sizeof *u, err);
    if (!u) return false;
    u->pipeline = p;
    u->request = r;
    u->batch.count = 1;
    bool ok = prepare(u, err) && pipeline_keep_parts(p, r, err) && pass_read_prompts(&u->pass, err) &&
              viewer_prepare(&u->viewer, p, err);
    for (; ok && u->batch.first < count; u->batch.first++) {
        const int64_t seed = r->options.seed + u->batch.first;
        raster result = {0};
        ok = upscale_one(u, seed, &result, err) && deliver(sink, &result, &u->latents, seed, err);
        raster_free(&result);
    }
    free(u->picture.values);
    free(u->noisy.values);
    free(u->noise.values);
    free(u->latents.values);
    free(u->weights.values);
    pass_free(&u->pass);
    batch_free(&u->batch);
    viewer_close(&u->viewer);
    free(u);
    return ok;
}
