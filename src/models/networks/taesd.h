// The decoder of a tiny autoencoder, as diffusers' AutoencoderTiny lays it out. It stands in for a VAE's decoder.
#pragma once

#include "models/networks/vae.h"
#include "models/sources/names.h"

#define TAESD_CLASS "AutoencoderTiny"
#define TAESD_FIRST_WEIGHT "decoder.layers.0.weight"

bool is_taesd_config(const json_t *root);
void taesd_read_config(config *c, vae_config *vae);

// The two halves that vae.h describes. With no norms, the crown needs no survey.
tensor taesd_trunk(scope root, tensor latents, const vae_config *c);
tensor taesd_crown(scope root, tensor x, const vae_config *c);

// Whether a file holds the decoder, under diffusers' names or the original ones.
bool has_taesd_decoder(const checkpoint *file);
// Adds its tensors to `to`, under their canonical names.
bool taesd_read_file(const checkpoint *file, checkpoint *to, gesso_error *err);
// As those of infer.h.
json_t *infer_taesd(const checkpoint *tensors);
