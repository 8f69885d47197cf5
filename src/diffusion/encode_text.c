#include "diffusion/encode_text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNKS_AT_ONCE = 8, NOTHING_SHOWN = -1 };

// Some of one encoder's chunks, which go through it together.
typedef struct {
    const prompt_token *const *chunks;
    int count, positions, width;
    bool has_vectors;
} batch;

static batch batch_at(const encoded_text *text, part_id id, int first) {
    const chunk_set *set = &text->script.sets[id];
    batch b = {set->chunks + first, (int)min64(CHUNKS_AT_ONCE, set->count - first), text->script.positions,
               text->reader->model->clip[id].width};
    for (int i = 0; i < b.count * b.positions; i++)
        b.has_vectors |= !!b.chunks[i / b.positions][i % b.positions].vector;
    return b;
}

static input_shapes shapes_of(const batch *b) {
    return (input_shapes){{
        [CLIP_IDS] = SHAPE(b->count, b->positions),
        [CLIP_KEPT] = b->has_vectors ? SHAPE(b->count, b->positions, 1) : ABSENT,
        [CLIP_VECTORS] = b->has_vectors ? SHAPE(b->count, b->positions, b->width) : ABSENT,
    }};
}

bool encode_text_prepare(encoded_text *text, const text_reader *reader, const text_job *job, session *s,
                         gesso_error *err) {
    text->reader = reader;
    if (!script_write(&text->script, reader, job, err)) return false;
    text->prompts = text->script.prompts;
    text->length = text->script.chunks * text->script.positions;
    for (int i = 0; i < MAX_PROMPTS; i++) text->shown[i] = NOTHING_SHOWN;
    for (part_id id = 0; is_text_encoder(id); id++) {
        if (!uses_encoder(reader->model, id)) continue;
        const batch largest = batch_at(text, id, 0);
        const input_shapes shapes = shapes_of(&largest);
        if (!session_can_run(s, &reader->encoders[id], &shapes, err)) return false;
    }
    return true;
}

// `vectors` is scratch, as large as the batch's states.
static bool write_tokens(const batch *b, session *s, float *vectors, gesso_error *err) {
    int32_t ids[CHUNKS_AT_ONCE * CLIP_MAX_POSITIONS];
    float kept[COUNT_OF(ids)];
    for (int i = 0; i < b->count * b->positions; i++) {
        const prompt_token *t = &b->chunks[i / b->positions][i % b->positions];
        ids[i] = t->id;
        kept[i] = !t->vector;
        if (t->vector) memcpy(vectors + (size_t)i * b->width, t->vector, b->width * sizeof(float));
    }
    return session_write(s, CLIP_IDS, DTYPE_I32, ids, err) &&
           (!b->has_vectors || (session_write(s, CLIP_KEPT, DTYPE_F32, kept, err) &&
                                session_write(s, CLIP_VECTORS, DTYPE_F32, vectors, err)));
}

// A1111's emphasis: each token's state is multiplied by its weight, and the chunk is then scaled back to its old mean.
static void emphasise(const batch *b, const prompt_token *tokens, float *states) {
    double before = 0, after = 0;
    for (int at = 0; at < b->positions; at++) {
        double sum = 0;
        for (int i = 0; i < b->width; i++) sum += states[at * b->width + i];
        before += sum;
        after += sum * tokens[at].weight;
    }
    const double back = isfinite(before / after) ? before / after : 1;
    for (int at = 0; at < b->positions; at++)
        for (int i = 0; i < b->width; i++) states[at * b->width + i] *= (float)(tokens[at].weight * back);
}

static bool run_batch(encoded_text *text, session *s, part_id id, int first, gesso_error *err) {
    const clip_config *c = &text->reader->model->clip[id];
    const batch b = batch_at(text, id, first);
    const input_shapes shapes = shapes_of(&b);
    const size_t chunk_size = (size_t)b.positions * b.width;
    float *states = text->states[id] + first * chunk_size;
    plan *p = session_bind(s, &text->reader->encoders[id], &shapes, err);
    if (!p || !session_start(s, p, err) || !write_tokens(&b, s, states, err) || !session_run(s, err) ||
        !session_read(s, clip_context_output(c), DTYPE_F32, states, err))
        return false;
    for (int i = 0; i < b.count; i++) emphasise(&b, b.chunks[i], states + i * chunk_size);
    return !c->projection ||
           session_read(s, CLIP_POOLED, DTYPE_F32, text->pooled_chunks + (size_t)first * c->projection, err);
}

static bool run_encoder(encoded_text *text, session *s, part_id id, gesso_error *err) {
    const clip_config *c = &text->reader->model->clip[id];
    const size_t count = text->script.sets[id].count;
    bool ok = (text->states[id] = allocate(count * text->script.positions, c->width * sizeof(float), err)) &&
              (!c->projection || (text->pooled_chunks = allocate(count, c->projection * sizeof(float), err)));
    for (int first = 0; ok && first < (int)count; first += CHUNKS_AT_ONCE) ok = run_batch(text, s, id, first, err);
    session_stop(s);
    return ok;
}

bool encode_text(encoded_text *text, session *s, gesso_error *err) {
    const model *m = text->reader->model;
    if (!(text->context = allocate((size_t)text->prompts * text->length * m->unet.context_width, sizeof(float), err)) ||
        !(text->pooled = allocate((size_t)text->prompts * m->unet.pooled_width, sizeof(float), err)))
        return false;
    report_progress(text->reader->observer, GESSO_STAGE_ENCODE_TEXT, PARTS[PART_TEXT_ENCODER].name, 0, 1);
    for (part_id id = 0; is_text_encoder(id); id++)
        if (uses_encoder(m, id) && !run_encoder(text, s, id, err)) return false;
    report_progress(text->reader->observer, GESSO_STAGE_ENCODE_TEXT, PARTS[PART_TEXT_ENCODER].name, 1, 1);
    return true;
}

static void show_wording(encoded_text *text, int prompt, int index) {
    const model *m = text->reader->model;
    const script *s = &text->script;
    const size_t stride = m->unet.context_width, pooled_width = m->unet.pooled_width;
    float *context = text->context + (size_t)prompt * text->length * stride;
    float *pooled = text->pooled + prompt * pooled_width;
    text->shown[prompt] = index;
    if (prompt < text->prompts - 1 && s->wordings[index].blank && text->reader->zeros_for_no_negative) {
        memset(context, 0, text->length * stride * sizeof(float));
        memset(pooled, 0, pooled_width * sizeof(float));
        return;
    }
    for (part_id id = 0; is_text_encoder(id); id++) {
        if (!uses_encoder(m, id)) continue;
        const size_t width = m->clip[id].width;
        for (int at = 0; at < text->length; at++) {
            const size_t chunk = script_chunk(s, prompt, index, id, at / s->positions);
            memcpy(context + at * stride, text->states[id] + (chunk * s->positions + at % s->positions) * width,
                   width * sizeof(float));
        }
        context += width;
        if (m->clip[id].projection)
            memcpy(pooled, text->pooled_chunks + script_chunk(s, prompt, index, id, 0) * pooled_width,
                   pooled_width * sizeof(float));
    }
}

bool encoded_text_seek(encoded_text *text, int step, bool second_call) {
    bool changed = false;
    for (int prompt = 0; prompt < text->prompts; prompt++) {
        const int index = script_wording(&text->script, prompt, step, second_call);
        if (index == text->shown[prompt]) continue;
        show_wording(text, prompt, index);
        changed = true;
    }
    return changed;
}

void encoded_text_free(encoded_text *text) {
    script_free(&text->script);
    for (int i = 0; i < TEXT_ENCODERS; i++) free(text->states[i]);
    free(text->pooled_chunks);
    free(text->context);
    free(text->pooled);
}
