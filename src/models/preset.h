// Models that were distilled to need few steps. They have their teacher's layout; only their scheduler differs.
#pragma once

#include "models/family.h"

typedef struct {
    const char *name;
    const family *family;  // NULL: any
    int side;              // 0: the family's
    const char *scheduler; // a JSON object with what its scheduler's config says differently
} preset;

enum { PRESET_SD_TURBO, PRESET_SDXL_TURBO, PRESET_SDXL_LIGHTNING, PRESET_LCM, PRESET_COUNT };
extern const preset PRESETS[PRESET_COUNT];

// Reads the name of a family or of a preset. Either result may be NULL, and both are for no name.
bool find_family_or_preset(const char *name, const family **f, const preset **p, gesso_error *err);
// The preset that a file's name hints at, or NULL.
const preset *preset_in_name(const char *file_name, const family *f);

// Zeroed, where the usual settings suit the model.
typedef struct {
    int steps;
    float cfg_scale;
    const char *sampler, *schedule;
} sampling_advice;

sampling_advice advise_sampling(const json_t *scheduler, bool takes_guidance_scale);
