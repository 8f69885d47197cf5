// CLIP's text encoder.
#pragma once

#include "models/config.h"
#include "runtime/network.h"

enum { CLIP_MAX_POSITIONS = 1024 };

typedef struct {
    int vocabulary, positions, width, inner_width, layers, heads;
    activation act;
    float epsilon;
    int end_token; // negative: the largest id in each sequence
    int skip;      // 1 stops after the last layer, 2 after the one before
} clip_config;

void clip_read_config(config *c, clip_config *clip);
void clip_describe(const clip_config *clip, network *n);
