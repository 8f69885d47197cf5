// Runs of pictures: the stages, in order.
#pragma once

#include "diffusion/pipeline.h"
#include "imaging/resample.h"

// Is handed each picture as soon as it is ready, without its parameters. It may take the buffers, and leave NULL.
typedef struct {
    bool (*take)(void *user, gesso_image *image, gesso_error *err);
    void *user;
} picture_sink;

// From a prompt, and whatever pictures the request has. `refiner` is the pipeline of r->refiner, or NULL.
bool paint(pipeline *p, pipeline *refiner, request *r, int count, const picture_sink *sink, gesso_error *err);
// The same, for a model that enlarges the request's picture.
bool upscale(pipeline *p, request *r, int count, const picture_sink *sink, gesso_error *err);

// Takes over the pixels, and copies the latents.
bool deliver(const picture_sink *sink, raster *pixels, const planes *latents, int64_t seed, gesso_error *err);
