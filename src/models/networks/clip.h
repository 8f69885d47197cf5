// CLIP's text encoder.
#pragma once

#include "models/config.h"
#include "runtime/network.h"

#define CLIP_LAYER_PREFIX "text_model.encoder.layers."
#define CLIP_ABSENT_LAYERS "_absent_layers" // a key of ours in its config

enum { CLIP_MAX_POSITIONS = 1024, CLIP_MAX_LAYERS = 256 };
enum { CLIP_VOCABULARY = 49408, CLIP_POSITIONS = 77 }; // of the published encoders

typedef struct {
    int vocabulary, positions, width, inner_width, layers, heads;
    int projection; // the width of its pooled text; 0 if that is not projected
    activation act;
    float epsilon;
    int end_token;     // negative: the largest id in each sequence
    int absent_layers; // of the full encoder, which come after those in its files
    int used_layers;   // on the way to the UNet's context
    bool all_states;   // it runs every layer, and gives each one's input and the last one's result too
    const imported_part *imported;
} clip_config;

// Set absent_layers to its default beforehand.
void clip_read_config(config *c, bool projected, clip_config *clip);
void clip_describe(const clip_config *clip, network *n);
// The same encoder for any batch, with two optional inputs: each token's vector is multiplied by `kept`, and gains
// `vectors`.
void clip_describe_with_vectors(const network *plain, network *n);

enum { CLIP_IDS, CLIP_KEPT, CLIP_VECTORS };
// The outputs, in order.
enum { CLIP_LAST_STATE, CLIP_POOLED, CLIP_FIRST_STATE };

static inline int clip_context_output(const clip_config *c) {
    return c->all_states ? CLIP_FIRST_STATE + c->used_layers : CLIP_LAST_STATE;
}
