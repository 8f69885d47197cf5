// PEFT keeps a LoRA's alpha in a config: in the file's metadata, or in adapter_config.json beside it.
#pragma once

#include "formats/checkpoint.h"
#include "formats/json.h"
#include "models/parts.h"

// An empty object if there is none.
json_t *peft_config_read(const checkpoint *file, const char *path, gesso_error *err);
// What the product of a layer's factors is multiplied by. `weight` is the model's name for the layer's weight.
float peft_scale(const json_t *config, part_id part, const char *weight, int64_t rank);
