#include "diffusion/canvas.h"

#include "diffusion/picture_options.h"
#include "imaging/blur.h"
#include "imaging/canny.h"
#include "imaging/mask.h"

#include <math.h>

static region all_of(int width, int height) {
    return (region){0, 0, width, height};
}

static bool crop(raster *r, region part, gesso_error *err) {
    raster next = {0};
    return (!part.left && !part.top && part.width == r->width && part.height == r->height) ||
           raster_replace(r, &next, raster_crop(r, part, &next, err));
}

static bool resize(raster *r, int width, int height, gesso_error *err) {
    raster next = {0};
    return (width == r->width && height == r->height) ||
           raster_replace(r, &next, raster_resize(r, width, height, FILTER_LANCZOS, &next, err));
}

// The largest size of these proportions that fits within the limits.
static region shrink_to_fit(int width, int height, int width_limit, int height_limit) {
    const double scale = fmin((double)width_limit / width, (double)height_limit / height);
    return all_of((int)fmax(round(width * scale), 1), (int)fmax(round(height * scale), 1));
}

static bool fit(raster *r, int width, int height, gesso_resize how, gesso_error *err) {
    region middle = shrink_to_fit(width, height, r->width, r->height);
    middle.left = (r->width - middle.width) / 2;
    middle.top = (r->height - middle.height) / 2;
    return (how == GESSO_RESIZE_STRETCH || crop(r, middle, err)) && resize(r, width, height, err);
}

static bool flatten(const gesso_image *image, const gesso_generate_options *o, raster *out, gesso_error *err) {
    const raster given = raster_of(image);
    return raster_flatten(&given, o->background, out, err);
}

// Takes what is as large as the result, and gives the part of the frame that is used.
static bool cut_out(const canvas *c, const raster *whole, raster *out, gesso_error *err) {
    return raster_crop(whole, c->place, out, err) && resize(out, c->used.width, c->used.height, err);
}

static bool fill_frame(const canvas *c, raster *r, gesso_error *err) {
    return crop(r, all_of(c->width, c->height), err);
}

static void frame_all(canvas *c, int width, int height, int cell) {
    c->result_width = width;
    c->result_height = height;
    c->place = c->used = all_of(width, height);
    c->width = (int)round_up(width, cell);
    c->height = (int)round_up(height, cell);
}

// `inner` has the picture's size, and the result's corner as seen from the picture's: left and top are not positive.
static void mark_margins(const raster *mask, region inner) {
    for (int y = 0; y < mask->height; y++)
        for (int x = 0; x < mask->width; x++)
            if (x < -inner.left || x >= inner.width - inner.left || y < -inner.top || y >= inner.height - inner.top)
                *pixel_at(mask, x, y) = WHITE;
}

static bool prepare_mask(canvas *c, const request *r, region inner, const observer *to, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    const region outer = {inner.left, inner.top, c->result_width, c->result_height};
    const raster given = o->mask ? raster_of(o->mask) : (raster){0};
    if (!o->mask_by_alpha && !is_opaque(&given))
        report(to, GESSO_LOG_WARNING,
               "the mask is partly transparent, which counts as black; if that is what to repaint, add --mask-alpha");
    if (!request_mask(r, &c->blend, err) || !fit(&c->blend, inner.width, inner.height, o->resize, err) ||
        !crop(&c->blend, outer, err))
        return false;
    mark_margins(&c->blend, inner);
    const size_t marked = mask_count_marked(&c->blend);
    if (!marked) return FAIL(err, GESSO_INVALID_ARGUMENT, "the mask is empty once it is brought to the picture's size");
    if (marked == raster_area(&c->blend))
        report(to, GESSO_LOG_WARNING, "the mask covers the whole picture, so none of it is kept");
    if (!raster_blur(&c->blend, o->mask_blur, err)) return false;
    mark_margins(&c->blend, inner); // nothing lies under them to blend with
    return mask_count_marked(&c->blend) ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "a blur of %g leaves nothing of the mask; blur it less", o->mask_blur);
}

static bool frame_mask(canvas *c, const request *r, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    if (o->only_masked) {
        c->place = mask_surroundings(&c->blend, o->mask_padding, o->width, o->height);
        c->used = shrink_to_fit(c->place.width, c->place.height, o->width, o->height);
        c->width = o->width;
        c->height = o->height;
    }
    if (!cut_out(c, &c->blend, &c->mask, err) || !fill_frame(c, &c->mask, err)) return false;
    if (!as_a1111(r) || o->only_masked) return true;
    // A1111 blends through a mask of twice the levels that the model sees.
    for (size_t i = 0; i < raster_area(&c->blend); i++)
        c->blend.pixels[i] = (uint8_t)min64(2 * c->blend.pixels[i], WHITE);
    return true;
}

static bool check_size(int width, int height, const char *cure, gesso_error *err) {
    return (width <= MAX_PICTURE_SIDE && height <= MAX_PICTURE_SIDE) ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "the picture would be %dx%d, but a side goes up to %d; %s", width, height,
                MAX_PICTURE_SIDE, cure);
}

bool canvas_prepare(canvas *c, const request *r, int cell, const observer *to, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    const int *margin = o->outpaint;
    const region inner = {-margin[GESSO_LEFT], -margin[GESSO_TOP], o->only_masked ? o->init_image->width : o->width,
                          o->only_masked ? o->init_image->height : o->height};
    frame_all(c, inner.width + margin[GESSO_LEFT] + margin[GESSO_RIGHT],
              inner.height + margin[GESSO_TOP] + margin[GESSO_BOTTOM], cell);
    if (!o->only_masked && !check_size(c->width, c->height, "make the margins smaller", err)) return false;
    if (!o->init_image) return true;
    if (!flatten(o->init_image, o, &c->whole, err) || !fit(&c->whole, inner.width, inner.height, o->resize, err) ||
        !crop(&c->whole, (region){inner.left, inner.top, c->result_width, c->result_height}, err))
        return false;
    if (is_masked(r) && (!prepare_mask(c, r, inner, to, err) || !frame_mask(c, r, err))) return false;
    if (!cut_out(c, &c->whole, &c->picture, err) || !fill_frame(c, &c->picture, err)) return false;
    if (is_masked(r)) return o->mask_fill == GESSO_FILL_ORIGINAL || mask_fill_in(&c->picture, &c->mask, err);
    raster_free(&c->whole);
    return true;
}

bool canvas_enlarge(const canvas *small, double scale, int cell, canvas *c, gesso_error *err) {
    const int width = (int)(small->width * scale) / cell * cell, height = (int)(small->height * scale) / cell * cell;
    frame_all(c, small->result_width * width / small->width, small->result_height * height / small->height, cell);
    c->width = width;
    c->height = height;
    return check_size(width, height, "lower the hires scale", err);
}

void canvas_free(canvas *c) {
    raster_free(&c->whole);
    raster_free(&c->blend);
    raster_free(&c->picture);
    raster_free(&c->mask);
}

bool canvas_hint(const canvas *c, const request *r, const gesso_control *own, raster *out, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    const bool at_hand = !own->image && c->whole.pixels;
    raster whole = {0};
    // Edges are traced last, so that they are one pixel wide where the network sees them.
    const bool ok = (at_hand || (flatten(own->image ? own->image : o->init_image, o, &whole, err) &&
                                 fit(&whole, c->result_width, c->result_height, o->resize, err))) &&
                    cut_out(c, at_hand ? &c->whole : &whole, out, err) && fill_frame(c, out, err) &&
                    (own->filter != GESSO_FILTER_CANNY || trace_edges(out, own->canny_low, own->canny_high, err));
    raster_free(&whole);
    return ok;
}

bool canvas_finish(const canvas *c, raster *frame, gesso_error *err) {
    if (!crop(frame, c->used, err) || !resize(frame, c->place.width, c->place.height, err)) return false;
    if (!c->whole.pixels) return true;
    raster result = {0};
    const bool ok = raster_crop(&c->whole, all_of(c->result_width, c->result_height), &result, err);
    if (ok) raster_paste(&result, frame, c->place.left, c->place.top, &c->blend);
    return raster_replace(frame, &result, ok);
}
