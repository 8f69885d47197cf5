// The LoRAs that are on a model. Those from its opening come first, then those that were set later, then a prompt's.
#pragma once

#include "models/lora.h"

enum { MAX_LORAS = 256 };

typedef struct {
    const char *path;
    float unet_weight, text_weight;
    const char *tag_name; // what a prompt called it, or NULL
} lora_choice;

typedef struct {
    lora *file;
    float unet_weight, text_weight;
    const char *tag_name;
} stacked_lora;

// Zeroed but for the first three, it is empty. Free it after the model.
typedef struct {
    model *model;
    const target *target;
    const observer *observer;
    stacked_lora items[MAX_LORAS];
    int count;
    int baked; // the first few are in the model's own weights already
    arena patches;
    double seconds; // spent on opening them, so far
} lora_stack;

// Keeps the first `keep`, and puts the choices in place of the rest. A failure changes nothing.
bool lora_stack_set(lora_stack *s, int keep, const lora_choice *choices, int count, gesso_error *err);
// Goes over to a model that was compiled from the present one, with all of the stack.
void lora_stack_bake(lora_stack *s, model *compiled);
// On opening LoRAs and merging them, so far.
double lora_stack_seconds(const lora_stack *s);
void lora_stack_free(lora_stack *s);
