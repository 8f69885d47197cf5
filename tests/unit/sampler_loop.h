// The sampling loop on the host, as plan.h describes it.
#pragma once

#include "support.h"

#include "base/text.h"
#include "diffusion/noise.h"
#include "sampling/plan.h"

enum { ELEMENTS = 6 };

// NULL is a model without a config.
static inline bool read_training(json_t *settings, training_schedule *training) {
    config c = {json_incref(settings), "scheduler_config.json", .err = &err};
    training_schedule_read(&c, training);
    return config_close(&c);
}

// An `end` of 0 is the end of the schedule.
static inline sampling_plan make_plan(const sampling_options *options, const training_schedule *training, int first,
                                      int end) {
    static noise_levels levels;
    sampling s;
    sampling_plan plan;
    must(sampling_read(options, &s, &err));
    sampling_levels(&s, training, &levels);
    must(sampling_plan_make(&s, training, &levels, first, end ? end : levels.steps, &plan, &err));
    return plan;
}

// As in tools/reference/sampler_runs.py.
static inline void stand_in(const float *x, double t, float *predicted) {
    for (int i = 0; i < ELEMENTS; i++)
        predicted[i] =
            (float)((1 - exp(-0.05 - t / 200)) * x[i] + 0.3 * cos(t / 40) * tanh((double)x[(i + 1) % ELEMENTS]));
}

static inline tensor_view floats(shape s, const void *values) {
    return (tensor_view){{DTYPE_F32, LAYOUT_PLAIN, s}, (void *)values};
}

static inline void run_op(op_id op, tensor_view x, tensor_view other, void *result) {
    op_call call = {op, .in = {x, other}, .out.data = result};
    must(op_infer(&call, &err));
    op_run_reference(&call);
}

static inline void combine_rows(void *result, int rows, const float *coefficients, int columns, const void *terms) {
    run_op(OP_COMBINE, floats(SHAPE(columns, ELEMENTS), terms), floats(SHAPE(rows, columns), coefficients), result);
}

// In fp32, by the ops that the pipeline uses. A quantile of 0 is no thresholding.
static inline void run_plan(const sampling_plan *plan, float quantile, noise_source *noise, float *latents) {
    const int count = plan->registers;
    float terms[TERMS][ELEMENTS] = {0}, next[MAX_REGISTERS][ELEMENTS], x[ELEMENTS];
    memcpy(terms[LATENTS], latents, sizeof x);
    for (const sampling_stage *stage = plan->stages; stage < plan->stages + plan->count; stage++) {
        const stage_matrices m = sampling_stage_matrices(stage, count);
        combine_rows(x, 1, m.input, count, terms);
        stand_in(x, (float)stage->timestep, terms[count]);
        combine_rows(x, 1, m.denoise, count + 1, terms);
        if (quantile) run_op(OP_THRESHOLD, floats(SHAPE(1, ELEMENTS), x), floats(SHAPE(2), (float[]){quantile, 1}), x);
        memcpy(terms[count], x, sizeof x);
        if (stage->draws) noise_fill(noise, terms[count + 1], ELEMENTS);
        combine_rows(next, count, m.update, count + 2, terms);
        memcpy(terms, next, count * sizeof x);
    }
    for (int i = 0; i < ELEMENTS; i++) latents[i] = (float)(terms[LATENTS][i] * plan->result_scale);
}

static inline double sum_of(const weighted_sum *weights, const double *terms) {
    double sum = 0;
    for (int term = 0; term < TERMS; term++) sum += weights->of[term] * terms[term];
    return sum;
}

// One element in double precision, with the perfect model for unit Gaussian data. The result is linear in the start
// and in each stage's noise, which is 1 at `noisy_stage` and 0 elsewhere.
static inline double run_on_gaussian(const sampling_plan *plan, double start, int noisy_stage) {
    double terms[TERMS] = {[LATENTS] = start}, next[MAX_REGISTERS];
    for (int i = 0; i < plan->count; i++) {
        const sampling_stage *stage = &plan->stages[i];
        terms[PREDICTION] = sum_of(&stage->input, terms) * stage->sigma / hypot(stage->sigma, 1);
        terms[DENOISED] = sum_of(&stage->denoise, terms);
        terms[NOISE] = i == noisy_stage && stage->draws;
        for (int r = 0; r < MAX_REGISTERS; r++) next[r] = sum_of(&stage->update[r], terms);
        memcpy(terms, next, sizeof next);
    }
    return terms[LATENTS];
}

static inline double variance_on_gaussian(const sampling_plan *plan, double start_spread) {
    double variance = pow(run_on_gaussian(plan, start_spread, -1), 2);
    for (int i = 0; i < plan->count; i++) variance += pow(run_on_gaussian(plan, 0, i), 2);
    return variance;
}
