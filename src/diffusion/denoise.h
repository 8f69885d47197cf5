// The sampling loop. One step, with its guidance and the sampler's update, is a single graph, so the passes see all of
// it and the latents never leave the device.
#pragma once

#include "diffusion/conditions.h"
#include "diffusion/sampler.h"

typedef struct {
    const network *step; // from denoise_describe
    const training_schedule *training;
    const sampler *sampler;
    noise_levels levels;
    const model *model;
    picture_conditions conditions;
    shape latents;
    const observer *observer;
} denoising;

void denoise_describe(const model *m, network *step);
bool denoise_check(const denoising *d, session *s, gesso_error *err);
// Takes unit noise, and leaves the finished latents in its place.
bool denoise(const denoising *d, session *s, float *latents, gesso_error *err);
