#include "diffusion/encode_text.h"

#include <stdlib.h>
#include <string.h>

static void fill_chunks(const vocabulary *v, const token_list *tokens, int chunks, int positions, int32_t *ids) {
    for (int chunk = 0, used = 0; chunk < chunks; chunk++, ids += positions) {
        int at = 0;
        ids[at++] = v->start;
        while (at < positions - 1 && used < tokens->count) ids[at++] = tokens->ids[used++];
        ids[at++] = v->end;
        while (at < positions) ids[at++] = v->pad;
    }
}

static input_shapes shapes_of(const encoded_text *text) {
    return (input_shapes){{SHAPE(text->prompts * text->chunks, text->length / text->chunks)}};
}

bool encode_text_prepare(encoded_text *text, session *s, const model *m, const vocabulary *vocabularies,
                         const char *const *prompts, int count, gesso_error *err) {
    const int positions = (int)m->parts[PART_UNET].network.inputs[UNET_CONDITIONS].length;
    token_list tokens[TEXT_ENCODERS][MAX_PROMPTS] = {0};
    int chunks = 1;
    bool ok = true;
    for (part_id id = 0; is_text_encoder(id); id++)
        for (int i = 0; ok && uses_encoder(m, id) && i < count; i++) {
            ok = tokenize(&vocabularies[id], prompts[i], &tokens[id][i], err);
            chunks = (int)max64(chunks, ceil_div(tokens[id][i].count, positions - 2));
        }
    *text = (encoded_text){count, chunks, chunks * positions};
    const input_shapes shapes = shapes_of(text);
    for (part_id id = 0; is_text_encoder(id); id++) {
        if (!uses_encoder(m, id)) continue;
        ok = ok && session_can_run(s, &m->parts[id].network, &shapes, err) &&
             (text->ids[id] = allocate((size_t)count * text->length, sizeof(int32_t), err));
        for (int i = 0; i < count; i++) {
            if (ok) fill_chunks(&vocabularies[id], &tokens[id][i], chunks, positions, text->ids[id] + i * text->length);
            free(tokens[id][i].ids);
        }
    }
    return ok;
}

static void copy_rows(float *to, size_t to_stride, const float *from, size_t from_stride, size_t rows, size_t width) {
    for (size_t row = 0; row < rows; row++)
        memcpy(to + row * to_stride, from + row * from_stride, width * sizeof(float));
}

// The encoder's states go into the context from `column` on.
static bool run_encoder(encoded_text *text, session *s, const model *m, part_id id, int column, gesso_error *err) {
    const clip_config *c = &m->clip[id];
    const size_t tokens = (size_t)text->prompts * text->length;
    const input_shapes shapes = shapes_of(text);
    float *values = allocate(tokens, max64(c->width, c->projection) * sizeof(float), err);
    plan *p = values ? session_bind(s, &m->parts[id].network, &shapes, err) : NULL;
    bool ok = p && session_start(s, p, err) && session_write(s, 0, DTYPE_I32, text->ids[id], err) &&
              session_run(s, err) && session_read(s, clip_context_output(c), DTYPE_F32, values, err);
    if (ok) copy_rows(text->context + column, m->unet.context_width, values, c->width, tokens, c->width);
    if (ok && c->projection && (ok = session_read(s, CLIP_POOLED, DTYPE_F32, values, err)))
        copy_rows(text->pooled, c->projection, values, (size_t)text->chunks * c->projection, text->prompts,
                  c->projection);
    session_stop(s);
    free(values);
    return ok;
}

bool encode_text(encoded_text *text, session *s, const model *m, const observer *o, gesso_error *err) {
    if (!(text->context = allocate((size_t)text->prompts * text->length * m->unet.context_width, sizeof(float), err)) ||
        !(text->pooled = allocate((size_t)text->prompts * m->unet.pooled_width, sizeof(float), err)))
        return false;
    report_progress(o, GESSO_STAGE_ENCODE_TEXT, PARTS[PART_TEXT_ENCODER].name, 0, 1);
    for (int id = 0, column = 0; is_text_encoder(id); id++) {
        if (!uses_encoder(m, id)) continue;
        if (!run_encoder(text, s, m, id, column, err)) return false;
        column += m->clip[id].width;
    }
    report_progress(o, GESSO_STAGE_ENCODE_TEXT, PARTS[PART_TEXT_ENCODER].name, 1, 1);
    return true;
}

void encoded_text_clear(encoded_text *text, const model *m, int prompt) {
    const size_t context = (size_t)text->length * m->unet.context_width, pooled = m->unet.pooled_width;
    memset(text->context + prompt * context, 0, context * sizeof(float));
    memset(text->pooled + prompt * pooled, 0, pooled * sizeof(float));
}

void encoded_text_free(encoded_text *text) {
    for (int i = 0; i < TEXT_ENCODERS; i++) free(text->ids[i]);
    free(text->context);
    free(text->pooled);
}
