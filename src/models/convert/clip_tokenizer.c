#include "models/convert/clip_tokenizer.h"

#include "formats/plain_text.h"
#include "models/built_in.h"
#include "models/sources/names.h"

enum { PRINTABLE_BYTES = 188 };

static void add_token(json_t *ids, text *spelling) {
    json_t *id = json_integer((json_int_t)json_object_size(ids));
    spelling->failed |= json_object_set_new(ids, spelling->failed ? NULL : spelling->chars, id) != 0;
    spelling->length = 0;
}

// A token's id is its place in the order in which tokens are made: bytes, bytes that end a word, merges, and two marks.
// Printable bytes stand for themselves, and the others take the characters from U+0100 on.
static json_t *number_tokens(bytes merges) {
    json_t *ids = json_object();
    text spelling = {0};
    for (int at_end = 0; at_end < 2; at_end++)
        for (int32_t code = '!'; code < 0x100 + 256 - PRINTABLE_BYTES; code++) {
            if ((code >= 0x7f && code <= 0xa0) || code == 0xad) continue;
            append_code_point(&spelling, code);
            text_printf(&spelling, "%s", at_end ? "</w>" : "");
            add_token(ids, &spelling);
        }
    for (size_t i = 0; i <= merges.size; i++) {
        const uint8_t c = i < merges.size ? merges.data[i] : '\n';
        if (c > ' ') text_append(&spelling, &c, 1);
        if (c == '\n' && spelling.length) add_token(ids, &spelling);
    }
    static const char *const MARKS[] = {"<|startoftext|>", "<|endoftext|>"};
    for (size_t i = 0; i < COUNT_OF(MARKS); i++) {
        text_printf(&spelling, "%s", MARKS[i]);
        add_token(ids, &spelling);
    }
    const bool failed = spelling.failed;
    text_free(&spelling);
    if (failed) json_decref(ids);
    return failed ? NULL : ids;
}

static bool add_vocabulary(document_set *documents, const char *tokenizer, gesso_error *err) {
    const weight_name ids = name_weight("%s/vocab.json", tokenizer), rules = name_weight("%s/merges.txt", tokenizer);
    if (documents_find(documents, ids.chars) ||
        documents_find(documents, name_weight("%s/tokenizer.json", tokenizer).chars))
        return true;
    const bytes merges = built_in_content(clip_vocabulary_files);
    const char *file = arena_format(&documents->memory, err, "#version: 0.2\n%.*s", (int)merges.size, merges.data);
    return file &&
           documents_put(documents, rules.chars, rules.chars, (bytes){(const uint8_t *)file, strlen(file)}, err) &&
           documents_update(documents, ids.chars, number_tokens(merges), err);
}

bool add_clip_tokenizer(document_set *documents, const char *tokenizer, int positions, gesso_error *err) {
    const weight_name settings = name_weight("%s/tokenizer_config.json", tokenizer);
    if (!add_vocabulary(documents, tokenizer, err)) return false;
    if (documents_find(documents, settings.chars)) return true;
    return documents_update(documents, settings.chars,
                            json_pack("{s:s, s:i}", "tokenizer_class", "CLIPTokenizer", "model_max_length", positions),
                            err);
}
