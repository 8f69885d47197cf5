// CLIP's tokenizer, as Hugging Face's tokenizers library runs it.
#pragma once

#include "diffusion/vocabulary.h"

typedef struct {
    int32_t *ids; // for free()
    int count;
} token_list;

// Without the start and end tokens. Bytes that are not UTF-8 count as U+FFFD.
bool tokenize(const vocabulary *v, const char *prompt, token_list *tokens, gesso_error *err);
