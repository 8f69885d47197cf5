// Text to image: the stages, in order.
#pragma once

#include "diffusion/decode.h"
#include "diffusion/denoise.h"
#include "diffusion/request.h"
#include "diffusion/requirements.h"

typedef struct pipeline pipeline;

// The model and the options outlive the pipeline. Without `keep_parts`, a part is in memory only for its stage.
pipeline *pipeline_create(model *m, const session_options *options, bool keep_parts, gesso_error *err);
void pipeline_destroy(pipeline *p);

// Fills in a zeroed image, but for its parameters. Its buffers are for free(), even after a failure.
bool text_to_image(pipeline *p, request *r, gesso_image *image, gesso_error *err);
