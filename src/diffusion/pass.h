// One way down a schedule, at one size: by the model alone, or with a refiner for the last steps.
#pragma once

#include "diffusion/canvas.h"
#include "diffusion/pipeline.h"

typedef struct {
    pipeline *pipeline;
    run_schedule schedule;
    encoded_text text;
    denoising denoising;
} stretch;

typedef struct {
    // Set by the caller.
    request *request;
    shape latents;        // of the largest batch
    const canvas *canvas; // for the hints; NULL without any
    bool from_picture;    // and so it starts as late as `strength` says
    double strength;
    int earlier_steps; // for a second pass, how many the first took
    bool masked;       // the sampler is held to the batch's known latents
    const previewer *previewer;

    stretch stretches[2];
    int count;
    float *hints[MAX_CONTROLS];
} pass;

// Plans the pass, and checks that it can run. `refiner` may be NULL. Free it even after a failure.
bool pass_prepare(pass *p, pipeline *base, pipeline *refiner, gesso_error *err);
bool pass_read_prompts(pass *p, gesso_error *err);
// Takes the batch's latents with the noise that pass_plan() says, and leaves them finished.
bool pass_run(const pass *p, const latent_batch *b, gesso_error *err);
void pass_free(pass *p);

static inline const sampling_plan *pass_plan(const pass *p) {
    return &p->stretches->denoising.plan;
}

// Makes room for the largest batch. Free it even after a failure.
bool batch_create(latent_batch *b, const pass *p, gesso_error *err);
void batch_free(latent_batch *b);
