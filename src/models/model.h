// A model: its networks, and the documents that say how to use them.
#pragma once

#include "models/clip.h"
#include "models/source.h"
#include "models/unet.h"
#include "models/vae.h"

typedef struct {
    const char *part, *vae; // each may be NULL
    dtype precision;        // DTYPE_NONE: an engine's own, or fp16
    int clip_skip;          // 0: the model's own
    bool allow_network;
    const observer *observer;
} model_options;

typedef struct {
    bool present;
    model_source *source;
    checkpoint tensors;
    weight_set weights;
    network network;
} model_part;

typedef struct {
    const char *name; // as in a diffusers pipeline
    const char *path; // for messages
    bytes content;
} document;

enum { MAX_DOCUMENTS = 32 };

typedef struct {
    model_source source, vae_source;
    document documents[MAX_DOCUMENTS];
    int document_count;
    clip_config clip;
    unet_config unet;
    vae_config vae;
    model_part parts[PART_COUNT];
    int width, height; // of its pictures by default
    arena memory;
} model;

// Reads the configs, and checks that every weight is there with the right shape. Reads none of them.
model *model_open(const char *what, const model_options *options, gesso_error *err);
void model_close(model *m);

// NULL if the model has none of that name.
const document *model_document(const model *m, const char *name);
// With no name, the model's only part.
model_part *model_find_part(model *m, const char *name, gesso_error *err);
