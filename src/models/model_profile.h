// Turns what a user asks for into a shape profile for each part.
#pragma once

#include "models/model.h"

// Zeroed, it asks for none.
typedef struct {
    const char *min, *opt, *max; // shape lists, for the model's only part or else its UNet
    int max_batch, width, height;
} profile_request;

bool model_set_profiles(model *m, const profile_request *request, gesso_error *err);
