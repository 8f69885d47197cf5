// Which of a part's linear layers go into int8.
#pragma once

#include "models/int8/calibration.h"
#include "models/parts.h"
#include "onnx/model.h"
#include "runtime/weights.h"

typedef struct {
    part_id part;
    const onnx_model *graph;  // NULL for a native network
    bool is_engine;           // whose weights have been chosen already
    const char *float_layers; // a selection
    const calibration_table *table;
} int8_rules;

// A picture spends under 2% of its time in the others' linear layers.
static inline bool gains_from_int8(part_id id) {
    return !is_text_encoder(id) && !is_vae(id);
}

// An int8_choice.
bool choose_int8(const void *rules, stored_weight *w);
// The same, whatever an engine or a table says.
bool suits_int8(const int8_rules *rules, const stored_weight *w);
// Once the weights are declared.
bool check_calibration_fits(const int8_rules *rules, const weight_set *set, gesso_error *err);
