// All that a UNet is told about a picture, beside its latents and the timestep.
#pragma once

#include "diffusion/encode_text.h"

typedef struct {
    encoded_text *text; // the negative prompt, if there is guidance, and then the prompt
    int width, height;
    float guidance;
} picture_conditions;

// The shapes of the conditions that the model's UNet takes, in order.
void condition_shapes(const model *m, const picture_conditions *c, shape *shapes);
// Writes them to the inputs of the session's network, from `first_input` on.
bool write_conditions(const model *m, const picture_conditions *c, session *s, int first_input, gesso_error *err);
