// A picture's settings: checked and completed.
#pragma once

#include "models/embedding.h"
#include "sampling/sampler.h"

typedef struct {
    gesso_generate_options options; // with no NULL prompt, and a seed
    sampling sampling;
    embedding_list *embeddings; // that its prompts may name, or NULL
} request;

// Checks all that can be checked without a model.
bool request_read(const gesso_generate_options *options, request *r, gesso_error *err);
// Takes the size from the model where none was given, and checks that it suits the model.
bool request_fit(request *r, const model *m, gesso_error *err);

static inline bool as_a1111(const request *r) {
    return r->options.compat == GESSO_COMPAT_A1111;
}

// The noise levels of one run, and those of training, as the request overrides them.
typedef struct {
    training_schedule training;
    noise_levels levels;
} run_schedule;

// For r->sampling.steps steps. A request that left the schedule to the model learns which that is.
bool request_schedule(request *r, const training_schedule *trained, run_schedule *out, gesso_error *err);
