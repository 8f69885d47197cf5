// The noise levels that a model was trained on, and what its scheduler's config says about running it.
//
// A level is a sigma: the latents are the clean ones plus sigma times unit noise.
#pragma once

#include "models/config.h"

enum { MAX_TRAINING_STEPS = 10000 };

typedef enum { PREDICT_EPSILON, PREDICT_V, PREDICT_SAMPLE } prediction;
typedef enum { BETAS_LINEAR, BETAS_SCALED_LINEAR, BETAS_COSINE } beta_curve;
// Where a run's last step lands: at no noise, or at the least that the model was trained on.
typedef enum { END_UNSET, END_CLEAN, END_AT_FLOOR } run_end;

typedef struct {
    int count;
    float sigmas[MAX_TRAINING_STEPS]; // rising
    prediction prediction;

    beta_curve curve;
    double beta_start, beta_end;
    bool has_trained_betas, zero_terminal_snr;
    float trained_betas[MAX_TRAINING_STEPS];

    const char *spacing; // the name of the model's own schedule, or NULL
    int steps_offset;
    run_end ddim_end;
    int distilled_steps;     // LCM's original_inference_steps
    double timestep_scaling; // LCM's
    bool is_xl;              // for Align Your Steps; no scheduler's config says so, so the caller does
} training_schedule;

// From a diffusers scheduler's config. Without one (a zeroed `c`), Stable Diffusion 1's.
void training_schedule_read(config *c, training_schedule *training);

// Zero leaves what the model says.
typedef struct {
    double beta_start, beta_end;
    int count;
    bool zero_terminal_snr;
} training_overrides;

// A beta or a count also sets the model's trained_betas aside.
bool training_schedule_override(training_schedule *training, const training_overrides *overrides, gesso_error *err);

// Between whole timesteps, diffusers interpolates sigma, and k-diffusion its logarithm.
double training_sigma(const training_schedule *training, double timestep);
double training_sigma_by_log(const training_schedule *training, double timestep);
// The inverse of the latter, within the range of timesteps.
double training_timestep(const training_schedule *training, double sigma);
