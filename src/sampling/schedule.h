// The noise levels that a run visits.
#pragma once

#include "sampling/training.h"

enum { MAX_STEPS = 1000 };

// Diffusers' scheduler classes, and A1111, each space the same schedule in their own way.
typedef enum {
    SPACING_CONTINUOUS, // as Euler: timesteps may be fractions
    SPACING_DPM2,       // the same, but whole on the Karras schedule
    SPACING_DISCRETE,   // as DPM-Solver: they are whole, and the last lies a step above zero
    SPACING_DDIM,       // they are whole, where the schedule is one of timesteps
    SPACING_A1111,      // fractions, and always from the greatest noise down
} spacing;

typedef struct {
    double timestep, sigma;
} noise_level;

typedef struct schedule schedule;

typedef struct {
    const schedule *schedule;
    int steps;
    noise_level at[MAX_STEPS + 2]; // falling; step i goes from at[i] to at[i + 1]
    int stride;                    // how many timesteps diffusers' DDIM takes a step to be, or 0
    bool wide_start;               // the first latents are noise times sqrt(sigma^2 + 1), not times sigma
} noise_levels;

struct schedule {
    const char *name, *label; // the label is A1111's, where A1111 has the schedule
    // Sets levels->at[0] to [steps - 1]. The level after them comes already set, and is seldom changed.
    void (*fill)(const training_schedule *training, spacing style, noise_levels *levels);
    const char *alias;
};

extern const schedule SCHEDULES[]; // up to one without a name
extern const schedule CUSTOM_SCHEDULE;

// By name, label or alias, however it is spelled.
const schedule *schedule_named(const char *name, gesso_error *err);
// There may be one step more than MAX_STEPS.
void schedule_levels(const schedule *s, const training_schedule *training, spacing style, int steps, run_end end,
                     noise_levels *levels);
// The last of the `steps` + 1 sigmas is where the run ends.
void custom_levels(const double *sigmas, const training_schedule *training, spacing style, int steps,
                   noise_levels *levels);
