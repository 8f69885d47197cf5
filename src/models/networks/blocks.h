// Blocks that more than one network is built from.
#pragma once

#include "ir/layers.h"

// The most that a config may ask for.
enum { MAX_LEVELS = 8, MAX_LAYERS = 7, MAX_WIDTH = 1 << 16, MAX_TABLE_ROWS = 1 << 22, MAX_PICTURE_SIDE = 8192 };
enum { MAX_SURVEYED = MAX_LEVELS * (MAX_LAYERS + 1) * 2 + 1 }; // two norms in each resnet, and one at the end

// Lets a stack of layers be built twice, the second time with the first's GroupNorm statistics.
typedef struct {
    tensor inputs[MAX_SURVEYED];
    int count, replayed;
    bool replaying;
} norm_survey;

typedef struct {
    int groups;
    float epsilon;
    norm_survey *survey; // may be NULL
} norm_style;

tensor styled_norm(scope m, tensor x, norm_style norm);
// `time` is optional.
tensor resnet(scope m, tensor x, tensor time, int channels, norm_style norm);
// Diffusers' Attention. Its queries come from x, and its keys and values from `context`.
tensor attend(scope m, tensor x, tensor context, int heads, tensor (*project)(scope, tensor, int));
