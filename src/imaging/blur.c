#include "imaging/blur.h"

#include <math.h>
#include <stdlib.h>

enum { PASSES = 3, WEIGHT_BITS = 24 };

// Gwosdek and others' extended box: the pixel just past each end counts in part, so that any variance can be had.
typedef struct {
    int radius;
    uint32_t inner_weight, end_weight;
} box;

static box box_for(float deviation) {
    const float variance = deviation * deviation / PASSES, whole = floorf((sqrtf(12 * variance + 1) - 1) / 2);
    const float part =
        (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) / (6 * (variance - (whole + 1) * (whole + 1)));
    const int radius = (int)(whole + part);
    const uint32_t inner = (uint32_t)((float)(1 << WEIGHT_BITS) / ((whole + part) * 2 + 1));
    return (box){radius, inner, ((1 << WEIGHT_BITS) - (2 * radius + 1) * inner) / 2};
}

static void blur_line(uint8_t *line, int size, size_t stride, box b, uint8_t *copy) {
    for (int pass = 0; pass < PASSES; pass++) {
        for (int i = 0; i < size; i++) copy[i] = line[i * stride];
        uint32_t sum = 0;
        for (int i = -b.radius; i <= b.radius; i++) sum += copy[clamp64(i, 0, size - 1)];
        for (int i = 0; i < size; i++) {
            const uint32_t before = copy[max64(i - b.radius - 1, 0)], after = copy[min64(i + b.radius + 1, size - 1)];
            line[i * stride] =
                (sum * b.inner_weight + (before + after) * b.end_weight + (1 << (WEIGHT_BITS - 1))) >> WEIGHT_BITS;
            sum += after - copy[max64(i - b.radius, 0)];
        }
    }
}

bool raster_blur(const raster *r, float deviation, gesso_error *err) {
    if (deviation == 0) return true;
    uint8_t *copy = allocate(max64(r->width, r->height), 1, err);
    if (!copy) return false;
    const box b = box_for(deviation);
    for (int c = 0; c < r->channels; c++) {
        for (int y = 0; y < r->height; y++) blur_line(pixel_at(r, 0, y) + c, r->width, r->channels, b, copy);
        for (int x = 0; x < r->width; x++)
            blur_line(pixel_at(r, x, 0) + c, r->height, (size_t)r->width * r->channels, b, copy);
    }
    free(copy);
    return true;
}
