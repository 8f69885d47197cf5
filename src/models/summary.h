// What was detected about a model, for the person who opened it.
#pragma once

#include "models/model.h"

typedef struct {
    const char *family;     // NULL for a VAE alone, which could be any family's
    const char *prediction; // "epsilon", "v" or "sample"; NULL if it is not known
    sampling_advice advice;
    int unused_count; // tensors that no part takes, and that are not known to be spare
    const char *first_unused;
    char line[512]; // such as "SD 2.x, 768x768, v prediction (from model.yaml)"
} model_summary;

bool summarise_model(const model *m, model_summary *summary, gesso_error *err);
// Logs the line, as a note if the model is `usable` and the line is news, and warns of unused tensors.
void announce_model(const model *m, const model_summary *summary, bool usable, const observer *o);
