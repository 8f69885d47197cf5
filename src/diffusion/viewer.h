// What turns one run's latents into pictures and previews: the model's own VAE, or the request's tiny autoencoder.
#pragma once

#include "diffusion/pipeline.h"

typedef struct {
    const decoder *decoder;
    previewer *previewer; // NULL unless the request asks for previews, and there can be some

    // TAESD has a session of its own, since its previews come in the middle of the loop's plan.
    session_options options;
    session *session;
    decoder tiny, quiet; // the same, but the second reports no progress
    previewer tiny_previewer;
    weight_set *held;
} viewer;

// Fills in a zeroed viewer, which must not move afterwards. Close it even after a failure.
bool viewer_open(viewer *v, pipeline *p, const request *r, gesso_error *err);
// The slow part, which comes after the run's checks.
bool viewer_prepare(viewer *v, pipeline *p, gesso_error *err);
void viewer_close(viewer *v);
