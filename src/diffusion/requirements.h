// What making pictures asks of a model.
#pragma once

#include "diffusion/request.h"

// Of every picture.
bool picture_needs(const model *m, part_id id);
bool encodes_pictures(const request *r, const model *m);

// Its UNet sees the mask, and the latents of the picture around that.
static inline bool is_inpainter(const model *m) {
    return m->unet.in_channels == 2 * m->vae.latent_channels + 1;
}

// Whether the model has every part that a picture needs, and they fit each other.
bool check_paints(const model *m, gesso_error *err);
// For a model that paints: whether the request is what it is for, and the request's other models fit it.
bool check_request_suits(const request *r, const model *m, gesso_error *err);
