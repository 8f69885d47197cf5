// Sorts the tensors of a single file into the components of a pipeline.
#pragma once

#include "models/parts.h"
#include "models/sources/names.h"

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
// The component that a name's prefix stands for, and the rest of the name. PART_COUNT if it has no such prefix.
part_id split_prefix(const char *name, const char **rest);
// Whether a tensor is what training or a marker is known to leave in a file.
bool is_leftover(const char *name);
// Whether it is neither that nor of any component.
bool is_stray(const file_layout *layout, const char *name);
