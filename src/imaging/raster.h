// Pictures in memory, and moving their pixels about.
#pragma once

#include "base/error.h"

enum { GREY = 1, RGB = 3, RGBA = 4, WHITE = 255 };
enum { MAX_PICTURE_PIXELS = 128000000 };

// Rows run from the top down, with no padding. An even number of channels ends in alpha, which is not premultiplied.
// A function that makes one fills in `out`, whose pixels are for free() even after a failure.
typedef struct {
    int width, height, channels;
    uint8_t *pixels;
} raster;

typedef struct {
    int left, top, width, height;
} region;

static inline size_t raster_area(const raster *r) {
    return (size_t)r->width * r->height;
}

static inline uint8_t *pixel_at(const raster *r, int x, int y) {
    return r->pixels + ((size_t)y * r->width + x) * r->channels;
}

static inline bool has_alpha(const raster *r) {
    return r->channels % 2 == 0;
}

// `amount` is from 0, which gives `from` exactly, to 255, which gives `to`.
static inline uint8_t mix_levels(int from, int to, int amount) {
    return (uint8_t)((from * (WHITE - amount) + to * amount + WHITE / 2) / WHITE);
}

// Whether a caller's image has pixels and a possible size. `name` is for the message.
bool check_image(const gesso_image *image, const char *name, gesso_error *err);

static inline raster raster_of(const gesso_image *image) {
    return (raster){image->width, image->height, image->channels, image->pixels};
}

// Black.
bool raster_create(raster *out, int width, int height, int channels, gesso_error *err);
void raster_free(raster *r);
// Frees `r`, and moves `next` into its place. Returns `made`, so that it can wrap the call that made `next`.
bool raster_replace(raster *r, raster *next, bool made);

// The region may reach outside the picture, whose edges are then repeated.
bool raster_crop(const raster *from, region r, raster *out, gesso_error *err);
// RGB, over a background of 0xRRGGBB.
bool raster_flatten(const raster *from, uint32_t background, raster *out, gesso_error *err);
// Undoes an EXIF orientation, from 1 to 8.
bool raster_turn_upright(const raster *from, int orientation, raster *out, gesso_error *err);
// Lays `patch` over `onto`, through a mask as large as `onto`, or whole if that is NULL.
void raster_paste(const raster *onto, const raster *patch, int left, int top, const raster *mask);
