// The denoising UNet, as diffusers' UNet2DConditionModel lays it out.
#pragma once

#include "models/blocks.h"
#include "models/config.h"
#include "runtime/network.h"

#define UNET_MIDDLE_DEPTH "_mid_block_depth" // a key of ours, for where the last level's depth is not the middle's

enum { MAX_DEPTH = 64 };

// One size of feature map. The way down has `layers` resnets and the way up one more, each followed by a
// transformer of the given depth, or by none.
typedef struct {
    int channels, heads, layers;
    int down_depth[MAX_LAYERS], up_depth[MAX_LAYERS + 1];
    bool only_cross; // the first attention of each pair looks at the text too
} unet_level;

typedef enum { MIDDLE_FULL, MIDDLE_RESNET, MIDDLE_NONE } middle_kind;

typedef struct {
    int in_channels, out_channels, context_width;
    int sample_height, sample_width;
    int level_count, middle_depth;
    middle_kind middle;
    unet_level levels[MAX_LEVELS];
    norm_style norm;
    bool cosine_first, linear_projection;
    float frequency_shift;
    // Each is 0 for a UNet that lacks the input.
    int pooled_width, time_id_count, time_id_width, class_count, guidance_width;
} unet_config;

// What a UNet may be told beside the sample and the timestep. All of it holds for a whole picture.
typedef enum { CONTEXT, POOLED_TEXT, TIME_IDS, CLASS_LABELS, EMBEDDED_GUIDANCE, CONDITION_COUNT } condition;
// The order of the network's inputs.
enum { UNET_SAMPLE, UNET_TIMESTEP, UNET_CONDITIONS };

typedef struct {
    tensor sample;            // in PyTorch's order
    tensor timesteps;         // [1, 1] or [batch, 1]; with `rows`, [steps, 1]
    const tensor *conditions; // those that the UNet takes, in order
    int copies;               // the sample stands for this many copies of itself, one for each prompt
    // Optional. The embedding is then worked out for every step, unet_rows_per_step rows each, and these are picked.
    tensor rows;
} unet_inputs;

// `time_id_count` is the family's.
void unet_read_config(config *c, int time_id_count, unet_config *unet);
bool unet_takes(const unet_config *c, condition kind);
void unet_describe(const unet_config *c, int pixels_per_cell, int context_length, network *n);
// The result is in PyTorch's order.
tensor unet(scope m, const unet_config *c, unet_inputs in);

// The embedding differs between prompts only if they have a part in it.
static inline int unet_rows_per_step(const unet_config *c, int prompts) {
    return c->pooled_width || c->class_count ? prompts : 1;
}
