// A picture's settings: checked, completed, and written down.
#pragma once

#include "base/text.h"
#include "diffusion/sampler.h"
#include "models/model.h"

typedef struct {
    gesso_generate_options options; // with no NULL prompt, and a seed
    const sampler *sampler;
    const schedule *schedule;
} request;

// Checks all that can be checked without a model.
bool request_read(const gesso_generate_options *options, request *r, gesso_error *err);
// Takes the size from the model where none was given, and checks that it suits the model.
bool request_fit(request *r, const model *m, gesso_error *err);
// A1111's "parameters" text.
void request_describe(const request *r, const model *m, text *out);
