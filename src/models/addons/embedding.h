// Textual inversion: a few vectors that stand in a prompt where tokens' vectors would.
#pragma once

#include "formats/addon_folder.h"
#include "formats/characters.h"
#include "formats/file_hash.h"
#include "models/model.h"

typedef struct {
    const char *name; // by which prompts call it
    const char *path;
    bool used; // since this was last cleared
    // Once it has been.
    int count;
    float *vectors[TEXT_ENCODERS]; // [count][that encoder's width]; NULL for one that the family does without
    hashed_file source;
} text_embedding;

typedef struct {
    const model *model;
    text_embedding *items;
    int count;
    arena memory;
} embedding_list;

// Names the embeddings in a folder, and loads none. Fills in a zeroed list; free it even after a failure.
bool embeddings_list(embedding_list *list, const char *folder, const model *m, gesso_error *err);
void embeddings_free(embedding_list *list);

// The first embedding that the text names, in any letter case and not inside a longer word. The list may be NULL.
text_embedding *embedding_named_in(const embedding_list *list, const char *words, span *where);
// Loads it, and checks that it has vectors for an encoder of this width.
bool embedding_use(embedding_list *list, text_embedding *e, part_id encoder, int width, gesso_error *err);
