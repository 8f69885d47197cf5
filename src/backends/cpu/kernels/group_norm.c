// GroupNorm: sums over bands of pixels in fp32, combined in fp64.
//
// A band sums each channel's distance from its first pixel, so a large mean does not swamp a small variance.
#include "backends/cpu/kernels/kernels.h"

#include <math.h>

enum { PIVOT, SUM, SQUARES, MOMENTS };

typedef struct {
    const op_call *call;
    int64_t pictures, pixels, channels;
    int64_t bands, stride; // the bands depend on one picture's shape alone
    float *moments;        // [picture][band][MOMENTS][stride]
    float *affine;
} norm_job;

static norm_job plan_norm(const op_call *call) {
    const tensor_view *x = &call->in[NORM_X];
    norm_job j = {.call = call, .pictures = extent(x, 0), .channels = joined_channels(call)};
    j.pixels = rows_per_item(x);
    j.bands = max64(clamp64(j.pixels / 16, 1, 128), j.pixels / 2048);
    j.stride = round_up(j.channels, PANEL);
    return j;
}

static int64_t moment_floats(const norm_job *j) {
    return j->pictures * j->bands * MOMENTS * j->stride;
}

INLINE void sum_pixels(const float *x, int64_t channels, const int pixels, float *moments, int64_t stride) {
    for (int64_t c = 0; c < channels; c += LANES) {
        const vec pivot = vload(moments + PIVOT * stride + c);
        vec sum = vload(moments + SUM * stride + c), squares = vload(moments + SQUARES * stride + c);
        UNROLL
        for (int i = 0; i < pixels; i++) {
            prefetch_near(x + (pixels + i) * channels + c);
            const vec distance = vload_some(x + i * channels + c, channels - c) - pivot;
            sum += distance;
            squares = vfma(distance, distance, squares);
        }
        vstore(moments + SUM * stride + c, sum);
        vstore(moments + SQUARES * stride + c, squares);
    }
}

static int64_t band_start(const norm_job *j, int64_t band) {
    return band / j->bands * j->pixels + share_start(j->pixels, j->bands, band % j->bands);
}

static void sum_band(void *job, int64_t band, int thread) {
    const norm_job *j = job;
    const int64_t first = band_start(j, band), end = band_start(j, band + 1);
    float *moments = j->moments + band * MOMENTS * j->stride;
    memset(moments, 0, MOMENTS * j->stride * sizeof(float));
    for (const tensor_view *x = &j->call->in[NORM_X]; x <= &j->call->in[NORM_TAIL] && present(x); x++) {
        const int64_t channels = extent(x, -1);
        const float *data = x->data;
        memcpy(moments + PIVOT * j->stride, data + first * channels, channels * sizeof(float));
        int64_t pixel = first;
        for (; pixel + 4 <= end; pixel += 4) sum_pixels(data + pixel * channels, channels, 4, moments, j->stride);
        for (; pixel < end; pixel++) sum_pixels(data + pixel * channels, channels, 1, moments, j->stride);
        moments += channels;
    }
}

static void finish_group(void *job, int64_t piece, int thread) {
    const norm_job *j = job;
    const int64_t groups = j->call->attrs.norm.groups, size = j->channels / groups;
    const int64_t picture = piece / groups, first = piece % groups * size;
    const double origin = j->moments[(picture * j->bands * MOMENTS + PIVOT) * j->stride + first];
    double sum = 0, squares = 0;
    for (int64_t band = picture * j->bands; band < (picture + 1) * j->bands; band++) {
        const float *moments = j->moments + band * MOMENTS * j->stride;
        const double pixels = (double)(band_start(j, band + 1) - band_start(j, band));
        for (int64_t c = first; c < first + size; c++) {
            const double pivot = moments[PIVOT * j->stride + c] - origin, distance = moments[SUM * j->stride + c];
            sum += distance + pixels * pivot;
            squares += moments[SQUARES * j->stride + c] + pivot * (2 * distance + pixels * pivot);
        }
    }
    const double count = (double)(j->pixels * size), mean = sum / count;
    const double deviation = sqrt(fabs(squares / count - mean * mean) + j->call->attrs.norm.epsilon);
    const float *scale = j->call->in[NORM_SCALE].data, *shift = j->call->in[NORM_SHIFT].data;
    float *factor = j->affine + 2 * picture * j->channels, *offset = factor + j->channels;
    for (int64_t c = first; c < first + size; c++) {
        factor[c] = (float)(scale[c] / deviation);
        offset[c] = (float)(shift[c] - (origin + mean) * scale[c] / deviation);
    }
}

static void normalise_band(void *job, int64_t band, int thread) {
    const norm_job *j = job;
    const int64_t channels = j->channels, end = band_start(j, band + 1) * channels;
    const float *x = j->call->in[NORM_X].data, *factor = j->affine + band / j->bands * 2 * channels;
    float *y = j->call->out.data;
    for (int64_t at = band_start(j, band) * channels; at < end; at += channels) {
        for (int64_t c = 0, left = channels; left > 0; c += LANES, left -= LANES) {
            const vec normal = vfma(vload_some(x + at + c, left), vload_some(factor + c, left),
                                    vload_some(factor + channels + c, left));
            vstore_some(y + at + c, left, vactivate(j->call->attrs.norm.act, normal));
        }
    }
}

static bool accepts(const op_call *call) {
    if (present(&call->in[NORM_LIKE])) return false;
    return !present(&call->in[NORM_TAIL]) || extent(&call->in[NORM_X], -1) % PANEL == 0;
}

static size_t workspace(const target *t, const step *s) {
    const norm_job j = plan_norm(&s->call);
    return (moment_floats(&j) + j.pictures * 2 * j.channels) * sizeof(float);
}

static void run(const device *d, const step *s, void *scratch) {
    const bool whole = s->call.op == OP_GROUP_NORM;
    norm_job j = plan_norm(&s->call);
    j.moments = scratch;
    j.affine = whole ? j.moments + moment_floats(&j) : s->call.out.data;
    pool_run(d->threads, j.pictures * j.bands, sum_band, &j);
    pool_run(d->threads, j.pictures * s->call.attrs.norm.groups, finish_group, &j);
    if (whole) pool_run(d->threads, j.pictures * j.bands, normalise_band, &j);
}

KERNEL(group_norm) = {OP_GROUP_NORM, "group_norm", accepts, workspace, .run = run};
KERNEL(group_affine) = {OP_GROUP_AFFINE, "group_norm", accepts, workspace, .run = run};
