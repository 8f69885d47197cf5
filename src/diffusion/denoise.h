// The sampling loop. One call of the model, with its guidance and the sampler's update, is a single graph, so the
// passes see all of it and the latents never leave the device.
#pragma once

#include "diffusion/conditions.h"
#include "diffusion/noise.h"
#include "sampling/plan.h"

// A stretch of a schedule: from step `first` up to but not including `end`.
typedef struct {
    const network *step; // from denoise_describe
    const model *model;
    const request *request;
    const run_schedule *schedule;
    int first, end;
    picture_conditions conditions;
    shape latents;
    const observer *observer;
    sampling_plan plan; // from denoise_prepare
} denoising;

void denoise_describe(const model *m, network *step);
// Plans the stretch, and checks that it can run. Call denoise_free even after a failure.
bool denoise_prepare(denoising *d, session *s, gesso_error *err);
// Takes clean latents plus plan.first_sigma times noise, and leaves them with plan.last_sigma. A picture from nothing
// starts as unit noise times plan.noise_scale. The sampler draws any further noise from `noise`.
bool denoise(const denoising *d, session *s, float *latents, noise_source *noise, gesso_error *err);
void denoise_free(denoising *d);
