#include "diffusion/chunks.h"

#include <stdlib.h>
#include <string.h>

// A full chunk ends at its last comma, if that is within this many tokens of its end.
enum { COMMA_REACH = 20, NO_COMMA = -1 };

typedef struct {
    const chunking *c;
    chunk_list *out;
    int32_t comma;
    prompt_token pending[CLIP_MAX_POSITIONS];
    int count, last_comma;
    arena *memory;
    gesso_error *err;
} cutter;

// Makes a chunk of the first few pending tokens. The rest begin the next.
static bool cut(cutter *k, int taken) {
    const vocabulary *v = k->c->vocabulary;
    const int positions = k->c->positions;
    chunk_list *out = k->out;
    out->tokens = arena_grow(k->memory, out->tokens, out->count, positions * sizeof(prompt_token), k->err);
    if (!out->tokens) return false;
    prompt_token *row = out->tokens + (size_t)out->count++ * positions;
    row[0] = (prompt_token){v->start, 1};
    memcpy(row + 1, k->pending, taken * sizeof *row);
    for (int at = taken + 1; at < positions; at++) row[at] = (prompt_token){at == taken + 1 ? v->end : v->pad, 1};
    k->count -= taken;
    memmove(k->pending, k->pending + taken, k->count * sizeof *row);
    k->last_comma = NO_COMMA;
    return true;
}

// For tokens that must stay together.
static bool make_room(cutter *k, int needed, bool for_comma) {
    const int room = k->c->positions - 2;
    const bool comma_is_near = k->last_comma != NO_COMMA && k->count - k->last_comma <= COMMA_REACH;
    if (k->count == room && k->c->at_commas && comma_is_near && !for_comma && !cut(k, k->last_comma + 1)) return false;
    return k->count + needed <= room || cut(k, k->count);
}

static bool add_token(cutter *k, int32_t id, float weight) {
    if (!make_room(k, 1, id == k->comma)) return false;
    if (id == k->comma) k->last_comma = k->count;
    k->pending[k->count++] = (prompt_token){id, weight};
    return true;
}

static bool add_words(cutter *k, const char *start, const char *end, float weight) {
    const char *words = arena_copy(k->memory, start, end - start, k->err);
    token_list tokens = {0};
    bool ok = words && tokenize(k->c->vocabulary, words, &tokens, k->err);
    for (int i = 0; ok && i < tokens.count; i++) ok = add_token(k, tokens.ids[i], weight);
    free(tokens.ids);
    return ok;
}

static bool add_embedding(cutter *k, text_embedding *e, float weight) {
    const chunking *c = k->c;
    if (!embedding_use(c->embeddings, e, c->encoder, c->width, k->err)) return false;
    if (e->count > c->positions - 2)
        return FAIL(k->err, GESSO_UNSUPPORTED, "%s has %d vectors, but the text encoder takes %d at a time", e->path,
                    e->count, c->positions - 2);
    if (!make_room(k, e->count, false)) return false;
    for (size_t i = 0; i < (size_t)e->count; i++)
        k->pending[k->count++] = (prompt_token){0, weight, e->vectors[c->encoder] + i * c->width};
    return true;
}

static bool add_fragment(cutter *k, const prompt_fragment *f) {
    if (!f->text) return cut(k, k->count);
    const char *rest = f->text;
    span name;
    for (text_embedding *e; (e = embedding_named_in(k->c->embeddings, rest, &name)); rest = name.end)
        if (!add_words(k, rest, name.start, f->weight) || !add_embedding(k, e, f->weight)) return false;
    return add_words(k, rest, rest + strlen(rest), f->weight);
}

bool cut_into_chunks(const chunking *c, const weighted_prompt *prompt, arena *memory, chunk_list *out,
                     gesso_error *err) {
    *out = (chunk_list){0};
    cutter k = {c,         out, c->vocabulary->byte_ids[AT_END_OF_WORD][','], .last_comma = NO_COMMA, .memory = memory,
                .err = err};
    for (int i = 0; i < prompt->count; i++)
        if (!add_fragment(&k, &prompt->fragments[i])) return false;
    return (out->count && !k.count) || cut(&k, k.count);
}
