// Between the user's pictures, of any size, and the frame that the networks paint.
#pragma once

#include "diffusion/request.h"
#include "imaging/resample.h"

// The frame shows `place` of the result, at the size of `used`. Up to a whole cell, the rest of it repeats the edges.
typedef struct {
    int result_width, result_height;
    region place, used;
    int width, height;    // of the frame
    raster whole, blend;  // where there is a mask: the result's pixels to begin with, and how much of each to replace
    raster picture, mask; // in the frame, where there are any
} canvas;

// For a request that has its size. Free the canvas even after a failure.
bool canvas_prepare(canvas *c, const request *r, int cell, const observer *o, gesso_error *err);
// For a second pass. It has no pictures.
bool canvas_enlarge(const canvas *small, double scale, int cell, canvas *c, gesso_error *err);
void canvas_free(canvas *c);

// A ControlNet's hint, in the frame.
bool canvas_hint(const canvas *c, const request *r, const gesso_control *control_options, raster *out,
                 gesso_error *err);
// Replaces a painted frame with the result.
bool canvas_finish(const canvas *c, raster *frame, gesso_error *err);
