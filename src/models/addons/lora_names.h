// The ways in which trainers name a LoRA's tensors. A name is a layer and a leaf; the layers' aliases are made from the
// model's own names.
#pragma once

#include "models/model.h"

// clang-format off
typedef enum {
    LEAF_UP, LEAF_DOWN, LEAF_MID, LEAF_UP_BIAS,
    LEAF_HADA_1A, LEAF_HADA_1B, LEAF_HADA_T1, LEAF_HADA_2A, LEAF_HADA_2B, LEAF_HADA_T2,
    LEAF_KRON_1, LEAF_KRON_1A, LEAF_KRON_1B, LEAF_KRON_2, LEAF_KRON_2A, LEAF_KRON_2B, LEAF_KRON_T2,
    LEAF_DIFF, LEAF_DIFF_BIAS, LEAF_ALPHA, LEAF_SCALE, LEAF_DORA_SCALE, LEAF_MAGNITUDE,
    LEAF_COUNT, LEAF_UNKNOWN = LEAF_COUNT,
} lora_leaf;
// clang-format on

typedef struct {
    weight_name layer; // with underscores for dots
    lora_leaf leaf;
    const char *foreign_kind; // such as "OFT", if the leaf is that of a kind which gesso does not apply
} lora_key;

lora_key lora_split_key(const char *name);

typedef struct {
    const model *model;
    map aliases[PART_UNET + 1]; // to the index of a layer's weight
    arena memory;
} lora_names;

typedef struct {
    part_id part;
    int weight; // its index in the part, or MAP_ABSENT
    bool idle;  // it belongs to a part that is not open, or to a layer that the clip skip leaves out
} lora_target;

// Free the names even after a failure.
bool lora_names_build(lora_names *n, const model *m, gesso_error *err);
lora_target lora_find_layer(const lora_names *n, const char *layer);
void lora_names_free(lora_names *n);
