// Where a pass starts: from noise, or from a picture and a mask.
#pragma once

#include "diffusion/pass.h"

// What is the same for all of a run's pictures. Each is empty where it is not needed.
typedef struct {
    planes moments, masked_moments;
    planes repainted, marked; // the mask, cell by cell: for the sampler, and for an inpainting model
} latent_source;

// Whether the sampler has to keep what is outside the mask, or leaves that to the model.
bool holds_to_mask(const request *r, const model *m);
// Fills in a zeroed source. Free it even after a failure.
bool latent_source_prepare(latent_source *source, const pipeline *p, const request *r, const canvas *c,
                           gesso_error *err);
void latent_source_free(latent_source *source);

// Seeds the noise of the batch's picture `index`, and sets all that the batch holds of it.
void start_picture(const latent_source *source, const pass *p, const latent_batch *b, int index);
// For a second pass, whose batch has the picture's clean latents first in `known`, and the first pass's noise source.
void restart_picture(const pass *p, const latent_batch *b, int index);
// Draws a picture's noise. The sampler's own draws may come from another seed.
void draw_first_noise(const request *r, int64_t seed, noise_source *noise, float *values, size_t count);
