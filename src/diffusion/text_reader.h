// What reading prompts needs of one model. It lasts from picture to picture.
#pragma once

#include "diffusion/vocabulary.h"

typedef struct {
    const model *model;
    const observer *observer;
    vocabulary vocabularies[TEXT_ENCODERS];
    network encoders[TEXT_ENCODERS]; // these take embeddings' vectors too
    char known_words[512];           // of a model that knows few
    bool zeros_for_no_negative;
} text_reader;

static inline bool uses_encoder(const model *m, part_id id) {
    return m->family->encoders[id].prefix;
}

// Fills in a zeroed reader, which must not move. Close it even after a failure.
bool text_reader_open(text_reader *r, const model *m, const observer *o, gesso_error *err);
void text_reader_close(text_reader *r);
