// The YAML files of the original code: LDM's for SD 1 and 2, and SGM's for SDXL.
#pragma once

#include "models/model.h"

// What is left for the caller to weigh against its other evidence. Zeroed, there was no config.
typedef struct {
    char name[256];
    const char *prediction;
    int clip_skip;
} original_config;

// Amends the model's documents by the config that the options name, or else the one beside a single file. One that was
// only found, and describes another UNet, is passed over with a warning.
bool apply_original_config(model *m, const model_options *o, original_config *result, gesso_error *err);
// Where a single file's config would be: MODEL.yaml, or else MODEL.yml.
bool config_beside(const char *path, int attempt, file_path *config, gesso_error *err);
enum { CONFIG_ATTEMPTS = 2 };
