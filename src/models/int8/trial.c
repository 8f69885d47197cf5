#include "models/int8/trial.h"

#include <math.h>
#include <stdlib.h>

static const float SHARES[] = {0, 0.25f, 0.5f};

static bool multiply(const device *d, const tensor_view *x, const tensor_view *weights, float *y, gesso_error *err) {
    step s = {{OP_LINEAR, .in = {[DENSE_X] = *x, [DENSE_KERNEL] = *weights}, .out.data = y}};
    if (!op_infer(&s.call, err)) return false;
    s.call.out.data = y;
    s.kernel = cpu_backend.select(&d->target, &s.call);
    void *workspace = aligned_alloc(CACHE_LINE, round_up((int64_t)step_workspace(&d->target, &s), CACHE_LINE));
    if (!workspace) return FAIL_MEMORY(err);
    s.kernel->run(d, &s, workspace);
    free(workspace);
    return true;
}

static double relative_error(const float *actual, const float *expected, int64_t count) {
    double squares = 0, norm = 0;
    for (int64_t i = 0; i < count; i++) {
        squares += pow(actual[i] - expected[i], 2);
        norm += pow(expected[i], 2);
    }
    return squares ? fmin(sqrt(squares / norm), 1) : 0;
}

bool try_in_int8(const device *cpu, const weight_set *set, const stored_weight *w, const tensor_view *sample,
                 calibrated_layer *result, gesso_error *err) {
    const int64_t count = extent(sample, 0) * w->type.shape.dims[0];
    float *expected = allocate(count, 2 * sizeof(float), err);
    void *stored = expected ? allocate(type_bytes(&w->type), 1, err) : NULL; // the int8 form is smaller
    const tensor_view wide = {w->type, stored}, narrow = {{DTYPE_I8, LAYOUT_QUADS, w->type.shape}, stored};
    bool ok = stored && weight_store(set, w, stored, cpu->threads, err) && multiply(cpu, sample, &wide, expected, err);
    result->error = INFINITY;
    for (size_t i = 0; ok && i < COUNT_OF(SHARES); i++) {
        const smoothing tried = {result->smoothing.ranges, SHARES[i]};
        ok = weight_quantise(set, w, &tried, stored, cpu->threads, err) &&
             multiply(cpu, sample, &narrow, expected + count, err);
        const double error = relative_error(expected + count, expected, count);
        if (error < result->error) {
            result->error = error;
            result->smoothing = tried;
        }
    }
    free(expected);
    free(stored);
    return ok;
}
