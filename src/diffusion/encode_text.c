#include "diffusion/encode_text.h"

#include <stdlib.h>

enum { MAX_PROMPTS = 2 };

static void fill_chunks(const vocabulary *v, const token_list *tokens, int chunks, int positions, int32_t *ids) {
    for (int chunk = 0, used = 0; chunk < chunks; chunk++, ids += positions) {
        int at = 0;
        ids[at++] = v->start;
        while (at < positions - 1 && used < tokens->count) ids[at++] = tokens->ids[used++];
        ids[at++] = v->end;
        while (at < positions) ids[at++] = v->pad;
    }
}

bool encode_text_prepare(encoded_text *text, session *s, const model *m, const vocabulary *v,
                         const char *const *prompts, int count, gesso_error *err) {
    const int positions = m->clip.positions;
    token_list tokens[MAX_PROMPTS] = {0};
    int chunks = 1;
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        ok = tokenize(v, prompts[i], &tokens[i], err);
        chunks = (int)max64(chunks, ceil_div(tokens[i].count, positions - 2));
    }
    *text = (encoded_text){count, chunks * positions, .shapes.of = {SHAPE(count * chunks, positions)}};
    ok = ok && (text->ids = allocate(count * text->length, sizeof *text->ids, err));
    for (int i = 0; i < count; i++) {
        if (ok) fill_chunks(v, &tokens[i], chunks, positions, text->ids + i * text->length);
        free(tokens[i].ids);
    }
    return ok && session_can_run(s, &m->parts[PART_TEXT_ENCODER].network, &text->shapes, err);
}

bool encode_text(encoded_text *text, session *s, const model *m, gesso_error *err) {
    text->context = allocate((size_t)text->prompts * text->length * m->clip.width, sizeof(float), err);
    return text->context &&
           session_run_once(s, &m->parts[PART_TEXT_ENCODER].network, &text->shapes, text->ids, text->context, err);
}

void encoded_text_free(encoded_text *text) {
    free(text->ids);
    free(text->context);
}
