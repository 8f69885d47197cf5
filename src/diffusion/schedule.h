// Noise levels: those that a model was trained on, and those that a run visits.
//
// A level is a sigma: the latents are the clean ones plus sigma times unit noise.
#pragma once

#include "models/config.h"

enum { MAX_STEPS = 1000, MAX_TRAINING_STEPS = 10000 };

typedef enum { PREDICT_EPSILON, PREDICT_V, PREDICT_SAMPLE } prediction;

typedef struct {
    int count;
    float sigmas[MAX_TRAINING_STEPS]; // rising
    prediction prediction;
} training_schedule;

// From a diffusers scheduler's config. Without one (a zeroed `c`), Stable Diffusion 1's.
void training_schedule_read(config *c, training_schedule *training);

// Diffusers' scheduler classes space the same schedule in two ways.
typedef enum {
    SPACING_CONTINUOUS, // as Euler: timesteps may be fractions
    SPACING_DISCRETE,   // as DPM-Solver: they are whole, and the last lies a step above zero
} spacing;

typedef struct {
    int steps;
    double timesteps[MAX_STEPS];
    double sigmas[MAX_STEPS + 1]; // falling, to zero
} noise_levels;

typedef struct {
    const char *name, *label; // the label is A1111's
    void (*fill)(const training_schedule *training, spacing style, noise_levels *levels);
} schedule;

// In any letter case, by name or label.
const schedule *schedule_named(const char *name, gesso_error *err);
void schedule_levels(const schedule *s, const training_schedule *training, spacing style, int steps,
                     noise_levels *levels);
