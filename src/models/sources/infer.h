// Configs from the names and shapes of weights. Each takes a component's tensors under their canonical names, and
// gives NULL if memory runs out. What a damaged file leaves unclear is found out when the network is built.
#pragma once

#include "formats/json.h"
#include "models/parts.h"
#include "models/sources/names.h"

json_t *infer_unet(const checkpoint *tensors);
json_t *infer_controlnet(const checkpoint *tensors);
json_t *infer_vae(const checkpoint *tensors);
json_t *infer_text_encoder(const checkpoint *tensors, part_id part, bool open_clip);
