#include "diffusion/tokenizer.h"

#include "formats/plain_text.h"

#include <limits.h>
#include <stdlib.h>
#include <utf8proc.h>

typedef enum { SPACE, LETTER, NUMBER, OTHER } character_class;

// Reads one character of valid UTF-8, and returns its length.
static int decode(const char *at, int32_t *code) {
    return (int)utf8proc_iterate((const utf8proc_uint8_t *)at, -1, code);
}

static character_class classify(int32_t code) {
    const utf8proc_category_t category = utf8proc_category(code);
    if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) return LETTER;
    if (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO) return NUMBER;
    const bool separator = category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
    return separator || (code >= '\t' && code <= '\r') || code == 0x85 ? SPACE : OTHER;
}

// Composes accents, and lowers the case.
static bool normalise(const char *prompt, text *out, gesso_error *err) {
    text valid = {0};
    append_valid_utf8(&valid, prompt);
    char *composed = text_finish(&valid, err) ? (char *)utf8proc_NFC((const utf8proc_uint8_t *)valid.chars) : NULL;
    text_free(&valid);
    if (!composed) return FAIL_MEMORY(err);
    for (const char *at = composed; *at;) {
        int32_t code;
        at += decode(at, &code);
        append_code_point(out, utf8proc_tolower(code));
        if (code == 0x130) append_code_point(out, 0x307); // the one capital that lowers to two characters keeps its dot
    }
    free(composed);
    return text_finish(out, err);
}

static const added_token *added_token_at(const vocabulary *v, const char *at) {
    const added_token *longest = NULL;
    for (const added_token *t = v->added; t < v->added + v->added_count; t++)
        if (*at == *t->spelling && starts_with(at, t->spelling) &&
            (!longest || strlen(t->spelling) > strlen(longest->spelling)))
            longest = t;
    return longest;
}

// A word is an English contraction, a run of letters, one digit, or a run of anything else but spaces.
static int word_length(const vocabulary *v, const char *at, character_class *kind) {
    static const char *const contractions[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    int32_t code;
    int length = decode(at, &code);
    *kind = classify(code);
    for (size_t i = 0; *at == '\'' && i < COUNT_OF(contractions); i++)
        if (starts_with(at, contractions[i])) return (int)strlen(contractions[i]);
    while (*kind != NUMBER && at[length] && !added_token_at(v, at + length)) {
        const int next = decode(at + length, &code);
        if (classify(code) != *kind) break;
        length += next;
    }
    return length;
}

static int rank_at(const vocabulary *v, const int32_t *ids, int index, int count) {
    const int rank = index + 1 < count ? map_get(&v->ranks, ids + index, 2 * sizeof *ids) : MAP_ABSENT;
    return rank == MAP_ABSENT ? INT_MAX : rank;
}

// Merges the best-ranked pair wherever it stands, until none is left. `ranks` is scratch. Returns the new count.
static int merge_pairs(const vocabulary *v, int32_t *ids, int *ranks, int count) {
    enum { STALE = -1 };
    for (int i = 0; i < count; i++) ranks[i] = STALE;
    for (;;) {
        int best = INT_MAX, kept = 0;
        for (int i = 0; i < count; i++) {
            if (ranks[i] == STALE) ranks[i] = rank_at(v, ids, i, count);
            if (ranks[i] < best) best = ranks[i];
        }
        if (best == INT_MAX) return count;
        for (int i = 0; i < count; i++, kept++) {
            const bool merging = ranks[i] == best;
            ids[kept] = merging ? v->merges[best].merged : ids[i];
            ranks[kept] = merging ? STALE : ranks[i];
            if (merging && kept > 0) ranks[kept - 1] = STALE;
            i += merging;
        }
        count = kept;
    }
}

static void add_word(const vocabulary *v, const char *word, int length, token_list *tokens, int *scratch) {
    int32_t *ids = tokens->ids + tokens->count;
    for (int i = 0; i < length; i++) {
        const int32_t id = v->byte_ids[i == length - 1 ? AT_END_OF_WORD : WITHIN_WORD][(uint8_t)word[i]];
        ids[i] = id == MAP_ABSENT ? v->end : id;
    }
    tokens->count += merge_pairs(v, ids, scratch, length);
}

bool tokenize(const vocabulary *v, const char *prompt, token_list *tokens, gesso_error *err) {
    text clean = {0};
    *tokens = (token_list){0};
    // No token is shorter than a byte. The second half is for merge_pairs.
    const bool ok = normalise(prompt, &clean, err) && (tokens->ids = allocate(2 * clean.length, sizeof(int32_t), err));
    for (const char *at = clean.chars; ok && *at;) {
        const added_token *whole = added_token_at(v, at);
        if (whole) {
            tokens->ids[tokens->count++] = whole->id;
            at += strlen(whole->spelling);
            continue;
        }
        character_class kind;
        const int length = word_length(v, at, &kind);
        if (kind != SPACE) add_word(v, at, length, tokens, tokens->ids + clean.length);
        at += length;
    }
    text_free(&clean);
    return ok;
}
