// The stage that turns prompts into the UNet's context.
#pragma once

#include "diffusion/script.h"
#include "runtime/session.h"

typedef struct {
    int prompts, length; // of each, in tokens; with guidance, the negative prompt comes first
    // At the step that was last sought.
    float *context; // [prompts][length][width]: the encoders' states side by side
    float *pooled;  // [prompts][width], of each prompt's first chunk, where the UNet takes that

    const text_reader *reader;
    script script;
    float *states[TEXT_ENCODERS], *pooled_chunks; // of each of the script's chunks
    int shown[MAX_PROMPTS];                       // the wordings that the context holds
} encoded_text;

// Fills in a zeroed `text`, and checks that the encoders can run. Free it even after a failure.
bool encode_text_prepare(encoded_text *text, const text_reader *reader, const text_job *job, session *s,
                         gesso_error *err);
// Runs the encoders on all that the prompts say at any step.
bool encode_text(encoded_text *text, session *s, gesso_error *err);
// Brings the context to a step of the schedule, and returns whether that changed it.
bool encoded_text_seek(encoded_text *text, int step, bool second_call);
void encoded_text_free(encoded_text *text);
