// The stage that turns prompts into the UNet's context.
#pragma once

#include "diffusion/tokenizer.h"
#include "runtime/session.h"

enum { MAX_PROMPTS = 2 };

// Every prompt is cut into the same number of chunks, each as long as the encoders take, so none is cut short.
typedef struct {
    int prompts, chunks, length; // of each, in tokens
    int32_t *ids[TEXT_ENCODERS]; // [prompts][length]; NULL for an encoder that the family does without
    // Once it has run.
    float *context; // [prompts][length][width]: the encoders' states side by side
    float *pooled;  // [prompts][width], of each prompt's first chunk, where the UNet takes that
} encoded_text;

static inline bool uses_encoder(const model *m, part_id id) {
    return m->family->encoders[id].prefix;
}

// Fills in a zeroed `text`, and checks that the encoders can run. There is a vocabulary for each.
bool encode_text_prepare(encoded_text *text, session *s, const model *m, const vocabulary *vocabularies,
                         const char *const *prompts, int count, gesso_error *err);
bool encode_text(encoded_text *text, session *s, const model *m, const observer *o, gesso_error *err);
// Replaces one prompt's result with zeros.
void encoded_text_clear(encoded_text *text, const model *m, int prompt);
void encoded_text_free(encoded_text *text);
