// The autoencoder between pictures and latents, as diffusers' AutoencoderKL lays it out.
#pragma once

#include "models/config.h"
#include "models/networks/blocks.h"
#include "runtime/network.h"

typedef struct {
    int in_channels, out_channels, latent_channels, sample_size;
    int level_count, channels[MAX_LEVELS], layers, groups;
    bool middle_attention, quant_conv, post_quant_conv;
    float scale, shift; // the UNet's latents are (the VAE's - shift) * scale
    const imported_part *imported_encoder, *imported_decoder;
    bool is_tiny; // as taesd.h has it: a decoder alone, with blocks in place of layers
    int tiny_blocks[MAX_LEVELS];
} vae_config;

void vae_read_config(config *c, vae_config *vae);
void vae_describe_encoder(const vae_config *c, network *n);
void vae_describe_decoder(const vae_config *c, network *n);

static inline int vae_pixels_per_cell(const vae_config *c) {
    return 1 << (c->level_count - 1);
}

// The decoder in two halves, for tiling. The trunk stays at the latents' size and holds the attention; it gives
// channels-last features. The crown enlarges one tile of those, taking its norms' statistics from a fixed survey of
// the whole, so that it is the same function on every tile.
enum { CROWN_SURVEY, CROWN_TILE };
void vae_describe_trunk(const vae_config *c, network *n);
void vae_describe_crown(const vae_config *c, network *n);
// How many cells away the crown's result feels its input.
int vae_crown_reach(const vae_config *c);
