// Sorts the tensors of a single file into the components of a pipeline.
#pragma once

#include "models/names.h"
#include "models/parts.h"

#define UNET_PREFIX "model.diffusion_model."
#define VAE_PREFIX "first_stage_model."
#define CONTROL_PREFIX "control_model."

typedef struct {
    const char *prefixes[PART_COUNT]; // of each component; NULL if the file lacks it
    bool open_clip[TEXT_ENCODERS];    // it has OpenCLIP's names
    bool has_ema;                     // a second UNet, averaged during training
} file_layout;

file_layout find_components(const checkpoint *file);
// Adds a component's tensors to `to`, under their canonical names.
bool read_component(const checkpoint *file, const file_layout *layout, part_id component, bool ema, checkpoint *to,
                    gesso_error *err);
// Whether a tensor is of no component, and is not what training or a marker is known to leave in a file either.
bool is_stray(const file_layout *layout, const char *name);
