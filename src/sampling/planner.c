#include "sampling/planner.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// A step is of zero length if fp32 could hardly tell its ends apart.
static const double LEAST_STEP = 1e-6;

static weighted_sum only(int term) {
    weighted_sum sum = {0};
    sum.of[term] = 1;
    return sum;
}

// Makes the latest stage leave the sampler's values in the registers.
static void end_stage(planner *p) {
    if (p->out->count) {
        weighted_sum *update = p->out->stages[p->out->count - 1].update;
        update[LATENTS] = p->x;
        memcpy(update + 1, p->memory, sizeof p->memory);
    }
    p->x = only(LATENTS);
    for (int i = 0; i < MEMORY; i++) p->memory[i] = only(1 + i);
}

static weighted_sum denoised_from(prediction kind, double sigma) {
    const double variance = sigma * sigma + 1;
    if (kind == PREDICT_EPSILON) return (weighted_sum){{[LATENTS] = 1, [PREDICTION] = -sigma}};
    if (kind == PREDICT_V) return (weighted_sum){{[LATENTS] = 1 / variance, [PREDICTION] = -sigma / sqrt(variance)}};
    return only(PREDICTION);
}

weighted_sum denoised_at(planner *p, noise_level level) {
    end_stage(p);
    p->out->stages[p->out->count++] = (sampling_stage){
        .step = p->step,
        .timestep = level.timestep,
        .sigma = level.sigma,
        .input = times(1 / hypot(level.sigma, 1), p->x),
        .denoise = denoised_from(p->training->prediction, level.sigma),
    };
    return only(DENOISED);
}

weighted_sum slope_at(planner *p, noise_level level) {
    const weighted_sum denoised = denoised_at(p, level);
    return times(1 / level.sigma, plus(p->x, -1, denoised));
}

weighted_sum draw_noise(planner *p) {
    p->out->stages[p->out->count - 1].draws = 1;
    return only(NOISE);
}

// In fp32, as the references do it: over a long step most digits of `down` cancel, and DPM2 a calls the model by it.
overshoot overshoot_by(double eta, double from, double to) {
    if (eta == 0) return (overshoot){to, 0};
    const float before = (float)from * (float)from, after = (float)to * (float)to;
    const float up = fminf((float)eta * sqrtf(after * fmaxf(before - after, 0) / before), (float)to);
    return (overshoot){sqrtf(after - up * up), up};
}

double sigma_a_stride_below(const planner *p) {
    if (!p->levels->stride) return p->to.sigma;
    const double timestep = p->from.timestep - p->levels->stride;
    return timestep < 0 ? p->levels->at[p->levels->steps].sigma : training_sigma(p->training, timestep);
}

weighted_sum relabel(weighted_sum x, double actual_sigma, double claimed_sigma) {
    return times(hypot(claimed_sigma, 1) / hypot(actual_sigma, 1), x);
}

// Clears the updates whose results nothing reads, and counts the registers that remain.
static void drop_dead_registers(sampling_plan *p) {
    unsigned live = 1u << LATENTS;
    for (int i = p->count - 1; i >= 0; i--) {
        unsigned read = 1u << LATENTS;
        for (int r = 0; r < MAX_REGISTERS; r++) {
            weighted_sum *row = &p->stages[i].update[r];
            if (!(live >> r & 1))
                *row = (weighted_sum){0};
            else if (r >= p->registers)
                p->registers = r + 1;
            for (int term = 0; term < MAX_REGISTERS; term++) read |= (unsigned)(row->of[term] != 0) << term;
        }
        live = read;
    }
}

bool sampling_plan_make(const sampling *s, const training_schedule *training, const noise_levels *levels, int first,
                        int end, sampling_plan *out, gesso_error *err) {
    *out = (sampling_plan){.registers = 1};
    if (first < 0 || first > end || end > levels->steps)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "a schedule of %d steps has no stretch from %d to %d", levels->steps,
                    first, end);
    if (!(out->stages = allocate(2 * (end - first) + 1, sizeof *out->stages, err))) return false;

    planner p = {.settings = s, .training = training, .levels = levels, .out = out};
    for (p.step = first; p.step < end; p.step++) {
        p.from = levels->at[p.step];
        p.to = levels->at[p.step + 1];
        if (p.to.sigma >= p.from.sigma * (1 - LEAST_STEP)) continue;
        s->sampler->plan_step(&p);
        memmove(p.past_sigmas + 1, p.past_sigmas, sizeof p.past_sigmas - sizeof *p.past_sigmas);
        p.past_sigmas[0] = p.from.sigma;
        p.taken++;
    }
    end_stage(&p);
    drop_dead_registers(out);

    const bool unit_variance = s->sampler->flags & UNIT_VARIANCE && !s->as_a1111;
    out->first_sigma = levels->at[first].sigma;
    out->last_sigma = levels->at[end].sigma;
    out->noise_scale = unit_variance || levels->wide_start ? hypot(out->first_sigma, 1) : out->first_sigma;
    out->result_scale = unit_variance && end == levels->steps ? 1 / hypot(out->last_sigma, 1) : 1;
    return true;
}

void sampling_plan_free(sampling_plan *p) {
    free(p->stages);
    *p = (sampling_plan){0};
}

// Writes the weights of the registers and of the first few other terms, and returns where they end.
static float *write_row(float *row, const weighted_sum *sum, int registers, int others) {
    for (int r = 0; r < registers; r++) *row++ = (float)sum->of[r];
    for (int i = 0; i < others; i++) *row++ = (float)sum->of[MAX_REGISTERS + i];
    return row;
}

stage_matrices sampling_stage_matrices(const sampling_stage *stage, int registers) {
    stage_matrices m = {0};
    write_row(m.input, &stage->input, registers, 0);
    write_row(m.denoise, &stage->denoise, registers, 1);
    float *row = m.update;
    for (int r = 0; r < registers; r++) row = write_row(row, &stage->update[r], registers, 2);
    return m;
}
