#include "runtime/quantise.h"

#include "base/quads.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef float line[PANEL]; // one input's weights in a panel

// An input that a calibration never saw moving may still do so.
static const float LEAST_RANGE = 1e-3f; // of the largest

typedef struct {
    const tensor_view *to;
    const line *from;
    int64_t panels, depth;
    const smoothing *smoothing;
    float least_range;
    float *inverses; // of the inputs' scales
    bool dither;
    atomic_bool not_finite;
} quantising;

static float input_scale(const quantising *q, int64_t in, double squares) {
    const smoothing *s = q->smoothing;
    const double size = sqrt(squares / (double)extent(q->to, 0));
    if (s->as_given) return 1;
    if (!s->ranges || !q->least_range || !size) return (float)size;
    return (float)(pow(size, 1 - s->share) * powf(fmaxf(s->ranges[in], q->least_range), -s->share));
}

static void scale_inputs(void *job, int64_t block, int thread) {
    quantising *q = job;
    double squares[PANEL] = {0};
    for (int64_t panel = 0; panel < q->panels; panel++) {
        const line *weights = q->from + panel * q->depth + block * PANEL;
        for (int in = 0; in < PANEL; in++)
            for (int out = 0; out < PANEL; out++) squares[in] += (double)weights[in][out] * weights[in][out];
    }
    for (int64_t in = block * PANEL; in < (block + 1) * PANEL; in++) {
        const float scale = in < extent(q->to, 1) ? input_scale(q, in, squares[in % PANEL]) : 0;
        if (!isfinite(squares[in % PANEL])) atomic_store(&q->not_finite, true);
        quad_input_scales(q->to)[in] = isnormal(scale) ? scale : 0;
        q->inverses[in] = isnormal(scale) ? 1 / scale : 0;
    }
}

// From 0 to 1, and the same for a weight every time.
INLINE float noise_at(uint32_t index) {
    index = (index ^ index >> 15) * 0x2c1b3c6du;
    index = (index ^ index >> 12) * 0x297a2d39u;
    return (float)(int32_t)(index >> 16) * 0x1p-16f;
}

static void quantise_panel(void *job, int64_t panel, int thread) {
    const quantising *q = job;
    const line *weights = q->from + panel * q->depth;
    quad_panel *to = quad_panel_of(q->to, panel);
    line largest = {0}, factors;
    int32_t sums[PANEL] = {0}, levels[PANEL];
    for (int64_t in = 0; in < q->depth; in++)
        for (int out = 0; out < PANEL; out++) {
            const float size = fabsf(weights[in][out] * q->inverses[in]);
            largest[out] = size > largest[out] ? size : largest[out];
        }
    for (int out = 0; out < PANEL; out++) {
        to->scales[out] = largest[out] / MAX_LEVEL;
        factors[out] = isnormal(to->scales[out]) ? 1 / to->scales[out] : 0;
    }
    for (int64_t in = 0; in < q->depth; in++) {
        for (int out = 0; out < PANEL; out++) {
            const float lift = q->dither ? noise_at((uint32_t)((panel * q->depth + in) * PANEL + out)) : 0.5f;
            const int32_t level = (int32_t)(weights[in][out] * q->inverses[in] * factors[out] + MAX_LEVEL + lift);
            levels[out] = (level < 2 * MAX_LEVEL ? level : 2 * MAX_LEVEL) - MAX_LEVEL;
            sums[out] += levels[out];
        }
        for (int out = 0; out < PANEL; out++) to->levels[in / QUAD][out][in % QUAD] = (int8_t)levels[out];
    }
    memcpy(to->sums, sums, sizeof sums);
}

bool quantise_kernel(const tensor_view *to, const float *panels, const smoothing *s, bool dither, const char *name,
                     pool *threads, gesso_error *err) {
    quantising q = {to, (const line *)panels, ceil_div(extent(to, 0), PANEL), round_up(extent(to, 1), PANEL),
                    s,  .dither = dither};
    if (!(q.inverses = allocate(q.depth, sizeof(float), err))) return false;
    for (int64_t in = 0; s->ranges && in < extent(to, 1); in++)
        q.least_range = fmaxf(q.least_range, LEAST_RANGE * s->ranges[in]);
    pool_run(threads, q.depth / PANEL, scale_inputs, &q);
    if (!q.not_finite) pool_run(threads, q.panels, quantise_panel, &q);
    free(q.inverses);
    return !q.not_finite || FAIL(err, GESSO_NOT_FINITE, "the weight %s holds NaN or infinity", name);
}
