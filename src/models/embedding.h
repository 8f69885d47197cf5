// Textual inversion: a few vectors that stand in a prompt where tokens' vectors would.
#pragma once

#include "formats/addon_folder.h"
#include "formats/file_hash.h"
#include "models/model.h"

typedef struct {
    const char *name; // by which prompts call it
    const char *path;
    // Once it is loaded.
    int count;
    float *vectors[TEXT_ENCODERS]; // [count][that encoder's width]; NULL for one that the family does without
    hashed_file source;
} text_embedding;

typedef struct {
    text_embedding *items;
    int count;
} embedding_list;

// Names the embeddings in a folder, and loads none.
bool embeddings_list(const char *folder, embedding_list *list, arena *memory, gesso_error *err);
bool embedding_load(text_embedding *e, const model *m, arena *memory, gesso_error *err);
