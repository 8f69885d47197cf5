#include "diffusion/picture_options.h"

#include "base/text.h"
#include "imaging/mask.h"
#include "sampling/spelling.h"

#include <math.h>

enum { MAX_BLUR = 256, MAX_HIRES_SCALE = 8, LEAST_TILE = 16, STEEPEST_GRADIENT = 2040, MAX_CONTROL_STRENGTH = 100 };

static const enlarger ENLARGERS[] = {
    {"latent", "Latent", FILTER_BILINEAR, true},
    {"latent-bicubic", "Latent (bicubic)", FILTER_BICUBIC, true},
    {"latent-nearest", "Latent (nearest-exact)", FILTER_NEAREST, true},
    {"lanczos", "Lanczos", FILTER_LANCZOS},
    {"nearest", "Nearest", FILTER_NEAREST},
};

bool request_mask(const request *r, raster *out, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    const raster source = raster_of(o->mask ? o->mask : o->init_image);
    if (!o->mask && !o->mask_by_alpha) return raster_create(out, source.width, source.height, GREY, err);
    return mask_from_picture(&source, o->mask_by_alpha, o->invert_mask, out, err);
}

static const char *what_repaints(const gesso_generate_options *o) {
    if (o->mask_by_alpha) return o->invert_mask ? "opaque" : "transparent";
    return o->invert_mask ? "black" : "white";
}

static bool check_marks(const request *r, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    if (!o->mask && !o->mask_by_alpha) return true;
    raster mask = {0};
    const bool ok = request_mask(r, &mask, err) &&
                    (mask_count_marked(&mask) ||
                     FAIL(err, GESSO_INVALID_ARGUMENT,
                          "the mask is empty: what is %s gets repainted, and none of it is", what_repaints(o)));
    raster_free(&mask);
    return ok;
}

static bool check_mask(const request *r, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    for (int side = 0; side < 4; side++)
        if (!check_range("margin", o->outpaint[side], 0, MAX_PICTURE_SIDE, err)) return false;
    if (!check_range("mask's blur", o->mask_blur, 0, MAX_BLUR, err) ||
        !check_range("mask's padding", o->mask_padding, 0, MAX_PICTURE_SIDE, err))
        return false;
    if ((unsigned)o->mask_fill > GESSO_FILL_NOTHING) return FAIL(err, GESSO_INVALID_ARGUMENT, "no such fill");
    if (!is_masked(r))
        return !o->only_masked || FAIL(err, GESSO_INVALID_ARGUMENT, "to paint only what is masked, give a mask");
    if (!o->init_image)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "a mask or a margin needs a picture; give one with -i");
    if (o->mask && !check_image(o->mask, "mask", err)) return false;
    if (o->mask && (o->mask->width != o->init_image->width || o->mask->height != o->init_image->height))
        return FAIL(err, GESSO_INVALID_ARGUMENT,
                    "the mask is %dx%d, but the picture is %dx%d; they must be the same size", o->mask->width,
                    o->mask->height, o->init_image->width, o->init_image->height);
    return check_marks(r, err);
}

static bool check_control(const gesso_control *c, const gesso_generate_options *o, gesso_error *err) {
    if (!c->image && !o->init_image)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "a ControlNet needs a picture; give one with --control-image");
    if ((unsigned)c->filter > GESSO_FILTER_CANNY) return FAIL(err, GESSO_INVALID_ARGUMENT, "no such filter");
    return (!c->image || check_image(c->image, "control image", err)) &&
           check_range("ControlNet's strength", c->strength, -MAX_CONTROL_STRENGTH, MAX_CONTROL_STRENGTH, err) &&
           check_range("ControlNet's start", c->start, 0, 1, err) &&
           check_range("ControlNet's end", c->end, c->start, 1, err) &&
           check_range("lower threshold for edges", c->canny_low, 0, STEEPEST_GRADIENT, err) &&
           check_range("upper threshold for edges", c->canny_high, c->canny_low, STEEPEST_GRADIENT, err);
}

static bool find_enlarger(const char *name, const enlarger **found, gesso_error *err) {
    char known[128] = "";
    for (const enlarger *e = ENLARGERS; e < ENLARGERS + COUNT_OF(ENLARGERS); e++) {
        *found = e;
        if (is_spelled(name, e->name) || same_string(name, e->label)) return true;
        list_word(known, sizeof known, e->name);
    }
    return FAIL(err, GESSO_INVALID_ARGUMENT, "there is no hires upscaler '%s'; choose one of %s", name, known);
}

static bool read_hires(request *r, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    if (!find_enlarger(o->hires_upscaler ? o->hires_upscaler : ENLARGERS->name, &r->enlarger, err)) return false;
    if (o->hires_scale == 0) return true;
    if (is_masked(r))
        return FAIL(err, GESSO_INVALID_ARGUMENT, "the hires fix repaints everything, so it takes no mask");
    return check_range("hires scale", o->hires_scale, 1, MAX_HIRES_SCALE, err) &&
           check_range("hires strength", o->hires_strength, 0, 1, err) &&
           check_range("number of hires steps", o->hires_steps, 0, MAX_STEPS, err);
}

bool picture_options_read(request *r, gesso_error *err) {
    gesso_generate_options *o = &r->options;
    if (o->strength < 0) o->strength = is_masked(r) ? 1 : 0.75;
    if ((unsigned)o->resize > GESSO_RESIZE_CROP) return FAIL(err, GESSO_INVALID_ARGUMENT, "no such way to resize");
    for (int i = 0; i < r->control_count; i++)
        if (!check_control(&r->controls[i].options, o, err)) return false;
    return (!o->init_image || check_image(o->init_image, "picture", err)) &&
           check_range("strength", o->strength, 0, 1, err) && check_mask(r, err) && read_hires(r, err) &&
           check_range("refiner's start", o->refiner_at, 0, 1, err) &&
           check_range("noise level", o->noise_level, 0, MAX_TRAINING_STEPS, err) &&
           check_range("tile size", o->tile_size, LEAST_TILE, MAX_PICTURE_SIDE, err) &&
           check_range("batch size", o->batch_size, 1, MAX_BATCH_SIZE, err);
}

static int in_proportion(int side, int given, int of_given) {
    return (int)clamp64(llround((double)side * given / of_given), 1, INT32_MAX);
}

bool picture_options_fit(request *r, gesso_error *err) {
    gesso_generate_options *o = &r->options;
    const gesso_image *picture = o->init_image ? o->init_image : r->controls->options.image;
    if (!o->width) o->width = o->height ? in_proportion(picture->width, o->height, picture->height) : picture->width;
    if (!o->height) o->height = in_proportion(picture->height, o->width, picture->width);
    return (o->width <= MAX_PICTURE_SIDE && o->height <= MAX_PICTURE_SIDE) ||
           FAIL(err, GESSO_INVALID_ARGUMENT,
                "the picture would be %dx%d, but a side goes up to %d; make it smaller with -W or -H", o->width,
                o->height, MAX_PICTURE_SIDE);
}
