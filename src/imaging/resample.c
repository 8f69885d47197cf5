#include "imaging/resample.h"

#include <math.h>
#include <stdlib.h>

enum { WEIGHT_BITS = 22 };

static const double REACH[] = {
    [FILTER_NEAREST] = 0.5, [FILTER_BILINEAR] = 1, [FILTER_BICUBIC] = 2, [FILTER_LANCZOS] = 3};

// Keys' cubic. Pillow and PyTorch choose different slopes for it.
static const double PILLOW_SLOPE = -0.5, PYTORCH_SLOPE = -0.75;

static double sinc(double x) {
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

static double response(filter f, double distance, double slope) {
    const double x = fabs(distance);
    if (f == FILTER_NEAREST) return distance > -0.5 && distance <= 0.5;
    if (x >= REACH[f]) return 0;
    if (f == FILTER_BILINEAR) return 1 - x;
    if (f == FILTER_LANCZOS) return sinc(x) * sinc(x / 3);
    return x < 1 ? ((slope + 2) * x - (slope + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * slope;
}

// Weighs the pixels from *first on for one pixel of the result, and returns how many there are.
static int weigh(filter f, int size, double scale, int index, int *first, int32_t *weights) {
    const double stretch = f == FILTER_NEAREST ? 1 : fmax(scale, 1), centre = (index + 0.5) * scale;
    *first = (int)max64((int)floor(centre - REACH[f] * stretch + 0.5), 0);
    const int count = (int)min64((int)floor(centre + REACH[f] * stretch + 0.5), size) - *first;
    double total = 0;
    for (int i = 0; i < count; i++) total += response(f, (*first + i - centre + 0.5) / stretch, PILLOW_SLOPE);
    for (int i = 0; i < count; i++)
        weights[i] = (int32_t)lround(response(f, (*first + i - centre + 0.5) / stretch, PILLOW_SLOPE) / total *
                                     (1 << WEIGHT_BITS));
    return count;
}

// Takes `from` as [lines][size][depth] bytes, and changes its middle axis.
static bool resize_axis(const uint8_t *from, size_t lines, int size, size_t depth, int new_size, filter f, uint8_t *to,
                        gesso_error *err) {
    const double scale = (double)size / new_size;
    int32_t *weights = allocate(size, sizeof *weights, err);
    for (int index = 0, first; weights && index < new_size; index++) {
        const int count = weigh(f, size, scale, index, &first, weights);
        for (size_t line = 0; line < lines; line++)
            for (size_t d = 0; d < depth; d++) {
                const uint8_t *in = from + (line * size + first) * depth + d;
                int32_t sum = 1 << (WEIGHT_BITS - 1);
                for (int i = 0; i < count; i++) sum += weights[i] * in[i * depth];
                to[(line * new_size + index) * depth + d] = (uint8_t)clamp64(sum >> WEIGHT_BITS, 0, WHITE);
            }
    }
    const bool ok = weights;
    free(weights);
    return ok;
}

// Changes one side.
static bool resize_side(const raster *from, int width, int height, filter f, raster *out, gesso_error *err) {
    const size_t depth = from->channels;
    return raster_create(out, width, height, from->channels, err) &&
           (height == from->height
                ? resize_axis(from->pixels, height, from->width, depth, width, f, out->pixels, err)
                : resize_axis(from->pixels, 1, from->height, width * depth, height, f, out->pixels, err));
}

bool raster_resize(const raster *from, int width, int height, filter f, raster *out, gesso_error *err) {
    // The order shows in the rounding. This is Pillow's since version 13.
    const bool height_first = from->height - height > 2 * max64(from->width - width, 0);
    raster between = {0};
    *out = between;
    const bool ok =
        resize_side(from, height_first ? from->width : width, height_first ? height : from->height, f, &between, err) &&
        resize_side(&between, width, height, f, out, err);
    raster_free(&between);
    return ok;
}

bool planes_create(planes *out, int count, int height, int width, gesso_error *err) {
    *out = (planes){count, height, width};
    return (out->values = allocate(planes_size(out), sizeof(float), err));
}

enum { TAPS = 4 };

typedef struct {
    int64_t at[TAPS];
    double weights[TAPS];
} taps;

static taps taps_for(filter f, int size, int new_size, int index) {
    const double place = (index + 0.5) * size / new_size - 0.5;
    taps t;
    for (int i = 0; i < TAPS; i++) {
        const double neighbour = floor(place) - 1 + i;
        t.at[i] = clamp64((int64_t)neighbour, 0, size - 1);
        t.weights[i] = response(f, neighbour - place, PYTORCH_SLOPE);
    }
    return t;
}

void planes_enlarge(const planes *from, const planes *to, filter f) {
    for (int y = 0; y < to->height; y++)
        for (int x = 0; x < to->width; x++) {
            const taps down = taps_for(f, from->height, to->height, y), across = taps_for(f, from->width, to->width, x);
            for (int64_t p = 0; p < from->count; p++) {
                double sum = 0;
                for (int i = 0; i < TAPS; i++)
                    for (int j = 0; j < TAPS; j++)
                        sum += down.weights[i] * across.weights[j] *
                               from->values[(p * from->height + down.at[i]) * from->width + across.at[j]];
                to->values[(p * to->height + y) * to->width + x] = (float)sum;
            }
        }
}
