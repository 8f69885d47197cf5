// A ControlNet, as diffusers' ControlNetModel lays it out: a copy of a UNet's way down that also sees a hint, and says
// what to add to each of the UNet's skips.
#pragma once

#include "models/family.h"
#include "models/networks/unet.h"

#define CONTROL_POOLING "global_pool_conditions"

typedef struct {
    const family *family;
    unet_config body;
    int hint_channels, hint_levels, hint_widths[MAX_LEVELS];
    bool reversed_hint; // it takes BGR
    bool pooled;        // each residual is averaged over the picture
} controlnet_config;

void controlnet_read_config(config *c, const family *f, controlnet_config *net);
void controlnet_describe(const controlnet_config *c, int context_length, network *n);
// The hint is in PyTorch's order, from 0 to 1, and stands for in->copies of itself as the sample does.
unet_features controlnet(scope m, const controlnet_config *c, const unet_inputs *in, tensor hint);

static inline int hint_pixels_per_cell(const controlnet_config *c) {
    return 1 << (c->hint_levels - 1);
}

// Whether it takes what this UNet takes, and gives what it needs.
bool controlnet_fits(const controlnet_config *c, const unet_config *u, int pixels_per_cell);
