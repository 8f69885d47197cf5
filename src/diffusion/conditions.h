// All that a UNet is told about a picture, beside its latents and the timestep.
#pragma once

#include "diffusion/encode_text.h"

typedef struct {
    encoded_text *text; // the negative prompt, if there is guidance, and then the prompt
    int width, height;
    float guidance;
    int noise_level; // for an upscaler
} picture_conditions;

// The shapes of the conditions that the model's UNet takes, in order. A batch has all its rows for one prompt, and then
// those for the next.
void condition_shapes(const model *m, const picture_conditions *c, int pictures, shape *shapes);
// Writes them to the inputs of the session's network, from `first_input` on.
bool write_conditions(const model *m, const picture_conditions *c, int pictures, session *s, int first_input,
                      gesso_error *err);
