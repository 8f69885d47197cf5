#include "imaging/raster.h"

#include <stdlib.h>
#include <string.h>

bool check_image(const gesso_image *image, const char *name, gesso_error *err) {
    if (!image->pixels) return FAIL(err, GESSO_INVALID_ARGUMENT, "the %s has no pixels", name);
    if (image->channels < GREY || image->channels > RGBA)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "the %s has %d channels, but must have 1 to 4", name, image->channels);
    return (image->width > 0 && image->height > 0 && (int64_t)image->width * image->height <= MAX_PICTURE_PIXELS) ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "the %s is %dx%d, but must have from 1 to %d million pixels", name,
                image->width, image->height, MAX_PICTURE_PIXELS / 1000000);
}

bool raster_create(raster *out, int width, int height, int channels, gesso_error *err) {
    *out = (raster){width, height, channels, allocate((size_t)width * height, channels, err)};
    return out->pixels;
}

void raster_free(raster *r) {
    free(r->pixels);
    *r = (raster){0};
}

bool raster_replace(raster *r, raster *next, bool made) {
    free(r->pixels);
    *r = *next;
    *next = (raster){0};
    return made;
}

bool raster_crop(const raster *from, region r, raster *out, gesso_error *err) {
    if (!raster_create(out, r.width, r.height, from->channels, err)) return false;
    for (int y = 0; y < r.height; y++)
        for (int x = 0; x < r.width; x++)
            memcpy(pixel_at(out, x, y),
                   pixel_at(from, (int)clamp64(r.left + x, 0, from->width - 1),
                            (int)clamp64(r.top + y, 0, from->height - 1)),
                   from->channels);
    return true;
}

bool raster_flatten(const raster *from, uint32_t background, raster *out, gesso_error *err) {
    if (!raster_create(out, from->width, from->height, RGB, err)) return false;
    const uint8_t *in = from->pixels;
    for (size_t i = 0; i < raster_area(from); i++, in += from->channels)
        for (int c = 0; c < RGB; c++)
            out->pixels[i * RGB + c] =
                mix_levels((uint8_t)(background >> (16 - 8 * c)), in[from->channels < RGB ? 0 : c],
                           has_alpha(from) ? in[from->channels - 1] : WHITE);
    return true;
}

bool raster_turn_upright(const raster *from, int orientation, raster *out, gesso_error *err) {
    const bool sideways = orientation >= 5;
    const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
    const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    if (!raster_create(out, sideways ? from->height : from->width, sideways ? from->width : from->height,
                       from->channels, err))
        return false;
    for (int y = 0; y < from->height; y++)
        for (int x = 0; x < from->width; x++) {
            const int across = from_right ? from->width - 1 - x : x, down = from_bottom ? from->height - 1 - y : y;
            memcpy(sideways ? pixel_at(out, down, across) : pixel_at(out, across, down), pixel_at(from, x, y),
                   from->channels);
        }
    return true;
}

void raster_paste(const raster *onto, const raster *patch, int left, int top, const raster *mask) {
    for (int y = 0; y < patch->height; y++)
        for (int x = 0; x < patch->width; x++) {
            const int amount = mask ? *pixel_at(mask, left + x, top + y) : WHITE;
            uint8_t *under = pixel_at(onto, left + x, top + y);
            for (int c = 0; c < onto->channels; c++) under[c] = mix_levels(under[c], pixel_at(patch, x, y)[c], amount);
        }
}
