// A LoRA's file, matched with a model's weights. Opening one reads its header and its alphas, and changes nothing.
#pragma once

#include "formats/file_hash.h"
#include "models/model.h"

typedef struct {
    part_id part;
    int weight;
    weight_patch patch; // with no strength yet
} lora_change;

typedef struct {
    const char *name;
    hashed_file source;
    bytes file;
    checkpoint tensors;
    lora_change *changes;
    int change_count;
    // Layers: those that it changes, those that this model does not run, and those that fit nothing.
    int applied, idle, unmatched;
    const char *first_unmatched;
    arena memory;
} lora;

// `path` is a file, or a folder that diffusers or PEFT saved one in. Without a `name`, it goes by that of `path`.
lora *lora_open(const char *path, const char *name, const model *m, gesso_error *err);
void lora_close(lora *l);
