#include "runtime/compare.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_SAMPLES = 12 };

// The first and last rows are among them: edges are where kernels go wrong.
static int64_t sampled_unit(const comparison *c, int64_t sample) {
    return share_start(c->units - 1, max64(c->samples - 1, 1), sample);
}

static void run_sample(void *job, int64_t sample, int thread) {
    const comparison *c = job;
    op_describe(c->call.op)->reference(&c->call, sampled_unit(c, sample));
}

bool comparison_begin(comparison *c, const op_call *call, pool *threads, gesso_error *err) {
    *c = (comparison){*call, op_units(call), min64(op_units(call), MAX_SAMPLES)};
    c->call.out.data = allocate(type_bytes(&call->out.type), 1, err);
    if (c->call.out.data) pool_run(threads, c->samples, run_sample, c);
    return c->call.out.data;
}

double comparison_end(comparison *c, const op_call *call) {
    const int64_t size = element_count(&call->out) / c->units;
    const float *expected = c->call.out.data, *actual = call->out.data;
    double error = 0, norm = 0;
    for (int64_t sample = 0; sample < c->samples; sample++) {
        for (int64_t i = sampled_unit(c, sample) * size, end = i + size; i < end; i++) {
            error += pow((double)actual[i] - expected[i], 2);
            norm += pow(expected[i], 2);
        }
    }
    free(c->call.out.data);
    return error == 0 ? 0 : sqrt(error / norm);
}
