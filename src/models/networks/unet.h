// The denoising UNet, as diffusers' UNet2DConditionModel lays it out.
#pragma once

#include "models/config.h"
#include "models/networks/blocks.h"
#include "runtime/network.h"

#define UNET_MIDDLE_DEPTH "_mid_block_depth" // a key of ours, for where the last level's depth is not the middle's

#define UNET_HALVING ((conv_window){.size = 3, .stride = 2, .pad_before = 1, .pad_after = 1})

enum { MAX_DEPTH = 64, MAX_FEATURES = 1 + MAX_LEVELS * (MAX_LAYERS + 1) };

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
    const imported_part *imported; // with it, the levels say nothing
} unet_config;

// What a UNet may be told beside the sample and the timestep. All of it holds for a whole picture.
typedef enum { CONTEXT, POOLED_TEXT, TIME_IDS, CLASS_LABELS, EMBEDDED_GUIDANCE, CONDITION_COUNT } condition;
// The order of the network's inputs.
enum { UNET_SAMPLE, UNET_TIMESTEP, UNET_CONDITIONS };

// One tensor for each skip connection, and then one for the middle block. They are channels-last.
typedef struct {
    tensor of[MAX_FEATURES];
    int count;
} unet_features;

// Ways to do less.
typedef struct {
    int token_downsampling; // ToDo: the largest self-attention takes its keys and values from a map this much smaller
    int cache_depth;        // DeepCache: the deep features are what comes up to meet this many outermost skips
    tensor deep_features;   // given, they stand in for all that lies below; otherwise the UNet sets them
} unet_shortcuts;

typedef struct {
    tensor sample;                 // in PyTorch's order
    tensor timesteps;              // [1, 1] or [batch, 1]; with `rows`, [steps, 1]
    tensor given[CONDITION_COUNT]; // those that the UNet takes
    int copies;                    // the sample stands for this many copies of itself, one for each prompt
    // Optional. The embedding is then worked out for every step, unet_rows_per_step rows each, and these are picked.
    tensor rows;
    unet_shortcuts *shortcuts; // may be NULL; an imported UNet takes none
} unet_inputs;

// `time_id_count` is the family's.
void unet_read_config(config *c, int time_id_count, unet_config *unet);
bool unet_takes(const unet_config *c, condition kind);
void unet_describe(const unet_config *c, int pixels_per_cell, int context_length, network *n);
// Makes a described UNet take a ControlNet's outputs too, after its other inputs.
bool unet_add_residual_inputs(network *n, gesso_error *err);
// How many of a ControlNet's outputs it takes.
int unet_feature_count(const unet_config *c);
// How many tokens its largest self-attention has, for latents of this size. 0 if it has none.
int64_t unet_attended_tokens(const unet_config *c, int64_t height, int64_t width);
// What both call feature `index` of `count`.
const char *residual_name(int index, int count);

// For a network whose inputs begin as unet_describe has them.
int unet_input_count(const unet_config *c);
unet_inputs unet_take_inputs(const unet_config *c, const tensor *inputs);
// `conditions` are those that the UNet takes, in order.
void unet_take_conditions(const unet_config *c, const tensor *conditions, unet_inputs *in);

// The way down and the middle block. `hint` is optional, and is added to the first layer's result.
unet_features unet_descend(scope m, const unet_config *c, const unet_inputs *in, tensor hint);
// The result is in PyTorch's order. `residuals` may be NULL.
tensor unet(scope m, const unet_config *c, const unet_inputs *in, const unet_features *residuals);

// Beside the latents it then takes a mask, and the latents of the masked picture.
static inline bool unet_inpaints(const unet_config *c) {
    return c->in_channels == 2 * c->out_channels + 1;
}

// The embedding differs between prompts only if they have a part in it.
static inline int unet_rows_per_step(const unet_config *c, int prompts) {
    return (c->pooled_width || c->class_count) && !c->imported ? prompts : 1;
}
