// A sampler is a table of coefficients. It knows nothing of models or devices.
//
// The loop keeps a few registers, each the size of the latents. At each step the model denoises the first of them,
// and every register is then replaced by a weighted sum of the registers and that result.
#pragma once

#include "diffusion/schedule.h"

enum { LATENTS, LAST_DENOISED, REGISTERS, DENOISED = REGISTERS, TERMS };

typedef struct {
    double next[REGISTERS][TERMS];
} sampler_step;

typedef struct {
    const char *name, *label; // the label is A1111's
    const char *usual_schedule;
    spacing spacing;
    // The first latents are noise times sigma, or, for a sampler that keeps their variance at one, sqrt(sigma^2 + 1).
    bool unit_variance;
    // Fills in a zeroed step, from sigmas[index] to sigmas[index + 1].
    void (*plan_step)(const noise_levels *levels, int index, sampler_step *step);
} sampler;

// Takes A1111's spellings too, in any letter case, where the schedule may be part of the name. A NULL schedule is the
// sampler's usual one.
bool find_sampler(const char *name, const char *schedule_name, const sampler **s, const schedule **levels,
                  gesso_error *err);
