// The sampling loop.
#pragma once

#include "diffusion/conditions.h"
#include "diffusion/noise.h"
#include "diffusion/preview.h"
#include "diffusion/step.h"
#include "sampling/plan.h"

// Pictures that are sampled together. Each array has them one after another.
typedef struct {
    int count;
    int first; // the number of the first, within the run
    noise_source *noise;
    float *state; // the sampler's registers, the latents first; then room for a stage's noise and its denoised latents
    // Where the denoising takes them. The others are as step.h has them.
    float *beside, *known;
    const float *repainted;
} latent_batch;

// A stretch of a schedule: from step `first` up to but not including `end`.
typedef struct {
    const step_network *step; // without ControlNets
    const model *model;
    const request *request;
    const run_schedule *schedule;
    int first, end;
    picture_conditions conditions;
    shape latents; // of the largest batch
    bool masked;
    float *const *hints; // one for each of the request's ControlNets; NULL: do without them
    const observer *observer;
    const previewer *previewer; // may be NULL
    int steps_before;           // how many of its pass's steps come before this stretch
    int done, total;            // the steps before it and in all, for reports, which may span several passes

    sampling_plan plan;         // from denoise_plan
    int first_stage, end_stage; // all of the plan's, unless the caller narrows them for two models to share it
} denoising;

// Call denoise_free even after a failure.
bool denoise_plan(denoising *d, gesso_error *err);
bool denoise_check(const denoising *d, session *s, gesso_error *err);
// Takes clean latents plus plan.first_sigma times noise, and leaves them with plan.last_sigma, still to be multiplied
// by plan.result_scale. A picture from nothing starts as unit noise times plan.noise_scale.
bool denoise(const denoising *d, session *s, const latent_batch *b, gesso_error *err);
void denoise_free(denoising *d);
