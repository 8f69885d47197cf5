// The networks that a model can hold.
#pragma once

#include "base/error.h"

typedef enum { PART_TEXT_ENCODER, PART_UNET, PART_VAE_ENCODER, PART_VAE_DECODER, PART_COUNT } part_id;

typedef struct {
    const char *name;
    const char *component;   // its folder in a diffusers pipeline
    const char *class_name;  // what that folder's config calls it
    const char *weight_stem; // its weight file's name, up to the first dot
} part_kind;

extern const part_kind PARTS[PART_COUNT];

bool part_named(const char *name, part_id *id, gesso_error *err);

static inline bool is_vae(part_id id) {
    return id == PART_VAE_ENCODER || id == PART_VAE_DECODER;
}
