// What a sampler is written with. It does its arithmetic on weighted sums in place of tensors, and the planner turns
// that into stages.
#pragma once

#include "sampling/plan.h"

enum { MEMORY = MAX_REGISTERS - 1 };

struct planner {
    // A call of the model begins a new stage. Only these two keep their meaning across it.
    weighted_sum x, memory[MEMORY];

    noise_level from, to;
    int step;
    int taken;                  // how many steps went before this one, in this stretch, not counting those skipped
    double past_sigmas[MEMORY]; // where they began, the latest first
    int last_order;             // for the sampler's own use

    const sampling *settings;
    const training_schedule *training;
    const noise_levels *levels;
    sampling_plan *out;
};

// Takes p->x from p->from to p->to, which is lower, with at most two calls of the model.
typedef void step_planner(planner *p);

// Calls the model on p->x, and returns the denoised latents.
weighted_sum denoised_at(planner *p, noise_level level);
// The same, but returns the predicted noise, which is the slope of x against sigma.
weighted_sum slope_at(planner *p, noise_level level);
// Unit noise. It can be drawn once after each call of the model.
weighted_sum draw_noise(planner *p);

// a + weight * b.
static inline weighted_sum plus(weighted_sum a, double weight, weighted_sum b) {
    for (int term = 0; term < TERMS; term++) a.of[term] += weight * b.of[term];
    return a;
}

static inline weighted_sum times(double weight, weighted_sum a) {
    return plus((weighted_sum){0}, weight, a);
}

// Euler's step: straight toward the denoised latents, until this share of the noise is left.
static inline weighted_sum toward(weighted_sum x, weighted_sum denoised, double kept) {
    return plus(times(kept, x), 1 - kept, denoised);
}

// Puts a value at the front of a history, and drops the oldest.
static inline void remember(weighted_sum *history, int length, weighted_sum value) {
    while (--length) history[length] = history[length - 1];
    history[0] = value;
}

static inline int steps_left(const planner *p) {
    return p->levels->steps - p->step;
}

// An ancestral step goes too far, `down`, and then adds noise of strength `up` to arrive at its level.
typedef struct {
    double down, up;
} overshoot;

overshoot overshoot_by(double eta, double from, double to);
// Diffusers' DDIM and PNDM go one stride of timesteps, whether or not the schedule's next level lies there.
double sigma_a_stride_below(const planner *p);
// They then take the latents, at unit variance, to be of the level that they should have reached.
weighted_sum relabel(weighted_sum x, double actual_sigma, double claimed_sigma);
