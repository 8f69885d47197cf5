// The denoising UNet, as diffusers' UNet2DConditionModel lays it out.
#pragma once

#include "models/blocks.h"
#include "models/config.h"
#include "runtime/network.h"

// One size of feature map. The way down has `layers` resnets and the way up one more, each followed by a
// transformer of the given depth, or by none.
typedef struct {
    int channels, heads, layers;
    int down_depth[MAX_LAYERS], up_depth[MAX_LAYERS + 1];
} unet_level;

typedef struct {
    int in_channels, out_channels, context_width;
    int sample_height, sample_width;
    int level_count, middle_depth;
    unet_level levels[MAX_LEVELS];
    norm_style norm;
    bool cosine_first;
    float frequency_shift;
} unet_config;

typedef struct {
    tensor sample;   // in PyTorch's order
    tensor timestep; // [1, 1] or [batch, 1]
    tensor context;
    int copies; // the sample stands for this many copies of itself, one for each prompt
} unet_inputs;

void unet_read_config(config *c, unet_config *unet);
void unet_describe(const unet_config *unet, int pixels_per_cell, int context_length, network *n);
// The result is in PyTorch's order.
tensor unet(scope m, const unet_config *c, unet_inputs in);
