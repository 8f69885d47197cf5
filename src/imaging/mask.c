#include "imaging/mask.h"

#include "imaging/blur.h"

#include <math.h>
#include <string.h>

// ITU-R 601's weights, in 16 bits.
static int brightness(const uint8_t *pixel, int channels) {
    return channels < RGB ? *pixel : (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 0x8000) >> 16;
}

bool mask_from_picture(const raster *picture, bool by_alpha, bool inverted, raster *out, gesso_error *err) {
    if (!raster_create(out, picture->width, picture->height, GREY, err)) return false;
    const uint8_t *pixel = picture->pixels;
    for (size_t i = 0; i < raster_area(out); i++, pixel += picture->channels) {
        const int alpha = has_alpha(picture) ? pixel[picture->channels - 1] : WHITE;
        const int level = by_alpha ? WHITE - alpha : mix_levels(0, brightness(pixel, picture->channels), alpha);
        out->pixels[i] = (uint8_t)(inverted ? WHITE - level : level);
    }
    return true;
}

size_t mask_count_marked(const raster *mask) {
    size_t count = 0;
    for (size_t i = 0; i < raster_area(mask); i++) count += is_marked(mask->pixels[i]);
    return count;
}

bool is_opaque(const raster *picture) {
    for (size_t i = 1; has_alpha(picture) && i <= raster_area(picture); i++)
        if (picture->pixels[i * picture->channels - 1] != WHITE) return false;
    return true;
}

// About its middle, and then back inside the picture.
static void grow(int *start, int *size, double wanted, int limit) {
    const int more = (int)fmax(fmin(wanted - *size, limit - *size), 0);
    *size += more;
    *start = (int)clamp64(*start - more / 2, 0, limit - *size);
}

region mask_surroundings(const raster *mask, int padding, int width, int height) {
    int64_t left = mask->width, top = mask->height, right = 0, bottom = 0;
    for (int y = 0; y < mask->height; y++)
        for (int x = 0; x < mask->width; x++) {
            if (!*pixel_at(mask, x, y)) continue;
            left = min64(left, max64(x - padding, 0));
            top = min64(top, max64(y - padding, 0));
            right = max64(right, min64(x + 1 + padding, mask->width));
            bottom = min64(y + 1 + padding, mask->height);
        }
    region r = {(int)left, (int)top, (int)(right - left), (int)(bottom - top)};
    const double proportion = (double)width / height;
    if ((double)r.width / r.height > proportion)
        grow(&r.top, &r.height, r.width / proportion, mask->height);
    else
        grow(&r.left, &r.width, r.height * proportion, mask->width);
    return r;
}

// What the mask leaves is laid down again and again, ever less blurred.
static const struct {
    float deviation;
    int coats;
} LAYERS[] = {{256, 1}, {64, 1}, {16, 2}, {4, 4}, {2, 2}, {0, 1}};

// Takes a premultiplied pixel. This rounds as Pillow does, since the model sees the result.
static void lay_over(uint8_t *under, const uint8_t *over) {
    enum { BITS = 7, WHOLE = WHITE << BITS };
    const uint32_t alpha = over[RGB], covered = alpha * WHITE + under[RGB] * (WHITE - alpha);
    if (!alpha) return;
    const uint32_t share = alpha * WHITE * WHOLE / covered;
    for (int c = 0; c < RGB; c++) {
        const uint32_t sum =
            (uint32_t)min64(WHITE * over[c] / alpha, WHITE) * share + under[c] * (WHOLE - share) + (128 << BITS);
        under[c] = (uint8_t)((sum + (sum >> 8)) >> (8 + BITS));
    }
    under[RGB] = (uint8_t)((covered + WHITE / 2) / WHITE);
}

bool mask_fill_in(const raster *picture, const raster *mask, gesso_error *err) {
    const size_t area = raster_area(picture);
    raster layer = {0}, paint = {0};
    bool ok = raster_create(&layer, picture->width, picture->height, RGBA, err) &&
              raster_create(&paint, picture->width, picture->height, RGBA, err);
    for (size_t index = 0; ok && index < COUNT_OF(LAYERS); index++) {
        for (size_t i = 0; i < area; i++)
            for (int c = 0; c < RGBA; c++)
                layer.pixels[i * RGBA + c] =
                    mix_levels(c < RGB ? picture->pixels[i * RGB + c] : WHITE, 0, mask->pixels[i]);
        ok = raster_blur(&layer, LAYERS[index].deviation, err);
        for (int coat = 0; coat < LAYERS[index].coats; coat++)
            for (size_t i = 0; i < area; i++) lay_over(paint.pixels + i * RGBA, layer.pixels + i * RGBA);
    }
    for (size_t i = 0; ok && i < area; i++) memcpy(picture->pixels + i * RGB, paint.pixels + i * RGBA, RGB);
    raster_free(&layer);
    raster_free(&paint);
    return ok;
}
