// From one wording of a prompt to the rows of tokens that a text encoder takes, as A1111 cuts them.
#pragma once

#include "diffusion/prompt.h"
#include "diffusion/tokenizer.h"
#include "models/addons/embedding.h"

typedef struct {
    int32_t id;
    float weight;
    const float *vector; // an embedding's, which takes the place of the id's
} prompt_token;

typedef struct {
    const vocabulary *vocabulary;
    int positions;              // of a chunk, with its start and end tokens
    bool at_commas;             // a full chunk ends at a comma, if one is near
    embedding_list *embeddings; // or NULL
    part_id encoder;
    int width;
} chunking;

typedef struct {
    prompt_token *tokens; // [count][positions]
    int count;            // at least 1
} chunk_list;

bool cut_into_chunks(const chunking *c, const weighted_prompt *prompt, arena *memory, chunk_list *out,
                     gesso_error *err);
