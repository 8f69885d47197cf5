// A whole run as a table of coefficients, worked out before the loop.
//
// The loop keeps a few registers, each the size of the latents. The first holds the latents, as the clean ones plus
// sigma times noise; the others start at zero. At each stage
//
//     prediction = model(input . registers, timestep)
//     denoised   = denoise . (registers, prediction)
//     registers  = update . (registers, denoised, noise)
//
// Guidance and its rescaling act on the prediction, and thresholding on the denoised latents.
#pragma once

#include "sampling/sampler.h"

enum { LATENTS, MAX_REGISTERS = 5, DENOISED = MAX_REGISTERS, NOISE, TERMS, PREDICTION = DENOISED };
enum { MAX_STAGES = 2 * (MAX_STEPS + 2) };

// A weighted sum of the registers, the denoised latents (or the prediction) and the noise.
typedef struct {
    double of[TERMS];
} weighted_sum;

typedef struct {
    int step; // of the schedule, from 0
    double timestep, sigma;
    weighted_sum input, denoise, update[MAX_REGISTERS];
    int draws; // of noise tensors, 0 or 1; one is drawn wherever the reference draws one, even if it gets no weight
} sampling_stage;

typedef struct {
    sampling_stage *stages; // one for each call of the model; none if every step has zero length
    int count;
    int registers; // how many are in use
    double first_sigma, last_sigma;
    double noise_scale;  // a picture from nothing starts as unit noise times this
    double result_scale; // the result is the first register times this
} sampling_plan;

// Plans steps `first` up to but not including `end`. A stretch that starts late takes latents with noise of
// first_sigma, and one that ends early leaves them with last_sigma, ready for the next.
bool sampling_plan_make(const sampling *s, const training_schedule *training, const noise_levels *levels, int first,
                        int end, sampling_plan *out, gesso_error *err);
void sampling_plan_free(sampling_plan *p);

// A stage's numbers as dense matrices, for a loop with this many registers (R): at least as many as the plan uses.
typedef struct {
    float input[MAX_REGISTERS];          // 1 by R
    float denoise[MAX_REGISTERS + 1];    // 1 by R + 1
    float update[MAX_REGISTERS * TERMS]; // R by R + 2
} stage_matrices;

stage_matrices sampling_stage_matrices(const sampling_stage *stage, int registers);
