// From the tensors that a LoRA has for one layer to patches, whichever kind of arithmetic they stand for.
#pragma once

#include "models/addons/lora_names.h"

typedef struct {
    const char *name; // of its first tensor, for messages
    lora_target target;
    const tensor_view *leaves[LEAF_COUNT];
} lora_layer;

// Fills in zeroed patches for the layer's weight and its bias. One that the layer does not need keeps no factors.
bool lora_layer_patches(const lora_layer *l, const char *weight_name, const json_t *peft_config, weight_patch *weight,
                        weight_patch *bias, arena *a, gesso_error *err);

static inline bool patch_is_empty(const weight_patch *p) {
    return !present(&p->terms[0].up) && !present(&p->terms[1].up);
}
