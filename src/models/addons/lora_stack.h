// The LoRAs that are on a model: its own, and for the length of one picture those of a prompt too.
#pragma once

#include "models/addons/lora.h"

enum { MAX_LORAS = 256 };

typedef struct {
    const char *path;
    const char *name;               // NULL: its file's
    float unet_weight, text_weight; // NaN: as a tag says, or else 1
} lora_choice;

typedef struct {
    lora *file;
    float unet_weight, text_weight;
} stacked_lora;

typedef struct {
    stacked_lora items[MAX_LORAS];
    int count;
} lora_list;

// Zeroed but for the first three, it is empty. Free it after the model.
typedef struct {
    model *model;
    const target *target;
    const observer *observer;
    lora_list own, active; // the active ones begin with its own
    bool tagged;           // they are not the same
    arena patches;
} lora_stack;

// These change nothing if they fail.
bool lora_stack_set(lora_stack *s, const lora_choice *choices, int count, gesso_error *err);
// A tag without a path names one of the stack's own, and gives it the weights that were left open.
bool lora_stack_add_tags(lora_stack *s, const lora_choice *tags, int count, gesso_error *err);
bool lora_stack_drop_tags(lora_stack *s, gesso_error *err);

// Among its own, in any letter case; -1 if there is none of that name.
int lora_stack_find(const lora_stack *s, const char *name);
void lora_stack_free(lora_stack *s);
