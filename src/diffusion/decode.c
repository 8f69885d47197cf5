#include "diffusion/decode.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// In cells of the latents. Every tile is normalised by one survey, which is as large as a tile, and is pieced together
// from patches all over the picture.
enum { TILE = 64, PATCH = 8 };

void decoder_describe(decoder *d, const model *m, session *s, const observer *o) {
    *d = (decoder){.vae = &m->vae, .whole = &m->parts[PART_VAE_DECODER].network, .session = s, .observer = o};
    vae_describe_trunk(d->vae, &d->trunk);
    vae_describe_crown(d->vae, &d->crown);
    d->trunk.name = d->crown.name = d->whole->name;
    d->trunk.weights = d->crown.weights = d->whole->weights;
}

static input_shapes crown_shapes(const decoder *d, const shape *latents) {
    shape tile = d->crown.inputs[CROWN_TILE].shape;
    tile.dims[1] = min64(latents->dims[2], TILE);
    tile.dims[2] = min64(latents->dims[3], TILE);
    return (input_shapes){{tile, tile}};
}

bool decode_check(const decoder *d, const shape *latents, bool *tiled, gesso_error *err) {
    session *s = d->session;
    const input_shapes shapes = {{*latents}}, tiles = crown_shapes(d, latents);
    const bool is_large = max64(latents->dims[2], latents->dims[3]) > TILE;
    const bool can_tile = is_large && !d->vae->imported_decoder && 4 * vae_crown_reach(d->vae) <= TILE;
    if (*tiled && is_large && d->vae->imported_decoder)
        report(d->observer, GESSO_LOG_WARNING, "an ONNX decoder cannot work in tiles; take a checkpoint's with --vae");
    *tiled &= can_tile;
    if (!*tiled) {
        if (session_can_run(s, d->whole, &shapes, err)) return true;
        if (err->status != GESSO_OUT_OF_MEMORY || !can_tile) return false;
        report(d->observer, GESSO_LOG_NOTE, "%s, so it will work in tiles", err->message);
        *tiled = true;
    }
    return network_check_shapes(d->whole, &shapes, err) && session_can_run(s, &d->trunk, &shapes, err) &&
           session_can_run(s, &d->crown, &tiles, err);
}

// A stretch of one axis, in cells: what goes into the network, and the part of it whose result is kept.
typedef struct {
    int64_t start, size, keep_from, keep_to;
} window;

// From the decoder's range of -1 to 1.
static uint8_t level_of(float colour) {
    const float value = colour / 2 + .5f;
    if (value <= 0) return 0;
    return value >= 1 ? WHITE : (uint8_t)lrintf(value * WHITE);
}

static void write_pixels(const decoder *d, const float *colours, window down, window across, int64_t width,
                         uint8_t *pixels) {
    const int64_t scale = vae_pixels_per_cell(d->vae), line = across.size * scale, plane = down.size * scale * line;
    for (int64_t y = down.keep_from * scale; y < down.keep_to * scale; y++)
        for (int64_t x = across.keep_from * scale; x < across.keep_to * scale; x++) {
            const float *from = colours + (y - down.start * scale) * line + x - across.start * scale;
            for (int c = 0; c < RGB; c++) pixels[(y * width * scale + x) * RGB + c] = level_of(from[c * plane]);
        }
}

static float *allocate_colours(const decoder *d, int64_t height, int64_t width, gesso_error *err) {
    const int64_t scale = vae_pixels_per_cell(d->vae);
    return allocate(RGB * height * scale * width * scale, sizeof(float), err);
}

static bool decode_whole(const decoder *d, const tensor_view *latents, uint8_t *pixels, gesso_error *err) {
    const int64_t height = extent(latents, 2), width = extent(latents, 3);
    report_progress(d->observer, GESSO_STAGE_DECODE, d->whole->name, 0, 1);
    float *colours = allocate_colours(d, height, width, err);
    const bool ok = colours && session_run_once(d->session, d->whole, &(input_shapes){{latents->type.shape}},
                                                latents->data, colours, err);
    if (ok) {
        write_pixels(d, colours, (window){0, height, 0, height}, (window){0, width, 0, width}, width, pixels);
        report_progress(d->observer, GESSO_STAGE_DECODE, d->whole->name, 1, 1);
    }
    free(colours);
    return ok;
}

static int64_t window_count(int64_t size, int reach) {
    return size <= TILE ? 1 : ceil_div(size - 2 * reach, TILE - 2 * reach);
}

// What is kept lies out of reach of every cut edge, so neighbours agree and need no blending.
static window window_at(int64_t size, int reach, int64_t index) {
    const int64_t start = index * (TILE - 2 * reach), last = window_count(size, reach) - 1;
    return (window){clamp64(size - TILE, 0, start), min64(size, TILE), index ? start + reach : 0,
                    index == last ? size : start + TILE - reach};
}

// Each patch comes from the middle of its share of the axis.
static int64_t surveyed_cell(int64_t size, int64_t index) {
    return size <= TILE ? index : (2 * (index / PATCH) + 1) * size * PATCH / (2 * TILE) - PATCH / 2 + index % PATCH;
}

typedef struct {
    int64_t height, width, channels;
    float *features, *tile, *colours;
} tiling;

// With no windows, gathers the survey.
static void gather_tile(const tiling *t, const window *down, const window *across) {
    float *to = t->tile;
    for (int64_t y = 0; y < min64(t->height, TILE); y++)
        for (int64_t x = 0; x < min64(t->width, TILE); x++, to += t->channels) {
            const int64_t row = down ? down->start + y : surveyed_cell(t->height, y);
            const int64_t column = across ? across->start + x : surveyed_cell(t->width, x);
            memcpy(to, t->features + (row * t->width + column) * t->channels, t->channels * sizeof(float));
        }
}

static bool decode_each_tile(const decoder *d, const tiling *t, uint8_t *pixels, gesso_error *err) {
    session *s = d->session;
    const int reach = vae_crown_reach(d->vae);
    const int64_t columns = window_count(t->width, reach), count = columns * window_count(t->height, reach);
    report(d->observer, GESSO_LOG_NOTE, "decoding in %lld overlapping tiles", (long long)count);
    report_progress(d->observer, GESSO_STAGE_DECODE, d->whole->name, 0, count);
    gather_tile(t, NULL, NULL);
    if (!session_write(s, CROWN_SURVEY, DTYPE_F32, t->tile, err) || !session_run_hoisted(s, err)) return false;
    for (int64_t index = 0; index < count; index++) {
        const window down = window_at(t->height, reach, index / columns),
                     across = window_at(t->width, reach, index % columns);
        gather_tile(t, &down, &across);
        if (!session_write(s, CROWN_TILE, DTYPE_F32, t->tile, err) || !session_run(s, err) ||
            !session_read(s, 0, DTYPE_F32, t->colours, err))
            return false;
        write_pixels(d, t->colours, down, across, t->width, pixels);
        report_progress(d->observer, GESSO_STAGE_DECODE, d->whole->name, index + 1, count);
    }
    return true;
}

static bool decode_tiles(const decoder *d, const tensor_view *latents, uint8_t *pixels, gesso_error *err) {
    session *s = d->session;
    const input_shapes tiles = crown_shapes(d, &latents->type.shape);
    tiling t = {extent(latents, 2), extent(latents, 3), tiles.of[0].dims[3]};
    plan *crown;
    const bool ok =
        (t.features = allocate(t.height * t.width * t.channels, sizeof(float), err)) &&
        (t.tile = allocate(shape_count(&tiles.of[0]), sizeof(float), err)) &&
        (t.colours = allocate_colours(d, TILE, TILE, err)) &&
        session_run_once(s, &d->trunk, &(input_shapes){{latents->type.shape}}, latents->data, t.features, err) &&
        (crown = session_bind(s, &d->crown, &tiles, err)) && session_start(s, crown, err) &&
        decode_each_tile(d, &t, pixels, err);
    session_stop(s);
    free(t.features);
    free(t.tile);
    free(t.colours);
    return ok;
}

bool decode(const decoder *d, const planes *latents, bool tiled, raster *out, gesso_error *err) {
    const int cell = vae_pixels_per_cell(d->vae);
    const tensor_type type = {DTYPE_F32, LAYOUT_PLAIN, SHAPE(1, latents->count, latents->height, latents->width)};
    float *unscaled = allocate(planes_size(latents), sizeof(float), err);
    if (!unscaled) return false;
    for (size_t i = 0; i < planes_size(latents); i++) unscaled[i] = latents->values[i] / d->vae->scale + d->vae->shift;
    const bool ok = raster_create(out, latents->width * cell, latents->height * cell, RGB, err) &&
                    (tiled ? decode_tiles : decode_whole)(d, &(tensor_view){type, unscaled}, out->pixels, err);
    free(unscaled);
    return ok;
}
