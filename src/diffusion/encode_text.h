// The stage that turns prompts into the UNet's context.
#pragma once

#include "diffusion/tokenizer.h"
#include "runtime/session.h"

// Every prompt is cut into the same number of chunks, each as long as the encoder takes, so none is cut short.
typedef struct {
    int prompts, length; // of each, in tokens
    int32_t *ids;        // [prompts][length]
    float *context;      // [prompts][length][width], once it has run
    input_shapes shapes;
} encoded_text;

// Fills in a zeroed `text`, and checks that the encoder can run.
bool encode_text_prepare(encoded_text *text, session *s, const model *m, const vocabulary *v,
                         const char *const *prompts, int count, gesso_error *err);
bool encode_text(encoded_text *text, session *s, const model *m, gesso_error *err);
void encoded_text_free(encoded_text *text);
