// The stage that turns pixels into latents.
#pragma once

#include "diffusion/noise.h"
#include "imaging/resample.h"
#include "models/networks/vae.h"
#include "runtime/session.h"

typedef struct {
    const vae_config *vae;
    const network *network;
    session *session;
    const observer *observer;
} picture_encoder;

// An RGB picture in PyTorch's order, with black as `black` and white as 1. The values are for free().
bool picture_planes(const raster *picture, float black, planes *out, gesso_error *err);

bool encode_picture_check(const picture_encoder *e, int width, int height, gesso_error *err);
// Gives the latents' means and then their log-variances, for free(). What `hole` marks is grey to the encoder; it may
// be NULL.
bool encode_picture(const picture_encoder *e, const raster *picture, const raster *hole, planes *moments,
                    gesso_error *err);
// Latents as the UNet has them: a draw, or with no `noise` the means.
void draw_latents(const vae_config *vae, const planes *moments, noise_source *noise, float *latents);
