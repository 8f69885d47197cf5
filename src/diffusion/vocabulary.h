// A byte-pair vocabulary in CLIP's form: tokens are spelled with one printable character for each byte, and one that
// ends a word ends in </w>.
#pragma once

#include "models/model.h"

typedef struct {
    int32_t pair[2], merged;
} merge_rule;

// A token that is matched as it stands, before the text is split.
typedef struct {
    const char *spelling;
    int32_t id;
} added_token;

enum { WITHIN_WORD, AT_END_OF_WORD, PLACES_IN_WORD };

typedef struct {
    map ids;
    int32_t byte_ids[PLACES_IN_WORD][256];
    merge_rule *merges; // in order of rank
    int merge_count;
    map ranks; // of pairs of ids
    added_token *added;
    int added_count;
    int32_t start, end, pad;
    arena memory;
} vocabulary;

// From an encoder's own tokenizer files or, if it has none, CLIP's. Fills in a zeroed vocabulary.
bool vocabulary_load(vocabulary *v, const model *m, part_id encoder, gesso_error *err);
void vocabulary_free(vocabulary *v);
