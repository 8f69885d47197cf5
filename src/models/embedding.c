#include "models/embedding.h"

#include "base/text.h"
#include "models/classify.h"

#include <math.h>

// diffusers gives every embedding that it trains the same file name, and keeps its token as the tensor's.
static bool name_after_token(text_embedding *e, arena *memory, gesso_error *err) {
    bytes file = {0};
    checkpoint c = {0};
    gesso_error ignored; // until a prompt asks for it
    if (file_map(e->path, &file, &ignored) && checkpoint_read(&c, file, e->path, &ignored) && c.count == 1)
        e->name = arena_copy(memory, c.tensors->name, strlen(c.tensors->name), err);
    checkpoint_free(&c);
    file_unmap(file);
    return e->name;
}

bool embeddings_list(const char *folder, embedding_list *list, arena *memory, gesso_error *err) {
    addon_folder found;
    if (!addon_folder_list(folder, &found, memory, err) ||
        !(list->items = arena_alloc(memory, found.count, sizeof *list->items, err)))
        return false;
    for (list->count = 0; list->count < found.count; list->count++) {
        text_embedding *e = &list->items[list->count];
        *e = (text_embedding){found.files[list->count].name, found.files[list->count].path};
        if (same_string(e->name, "learned_embeds") && !name_after_token(e, memory, err)) return false;
    }
    return true;
}

static const tensor_view *find_vectors(const checkpoint *c, const char *name) {
    const named_tensor *t = checkpoint_find(c, name);
    if (!t) t = find_weight_like(c, name_weight("string_to_param.*.%s", name).chars, "");
    return t ? &t->view : NULL;
}

// One tensor for each encoder of the family that it was made for.
static void find_tensors(const checkpoint *c, const tensor_view *found[TEXT_ENCODERS]) {
    found[PART_TEXT_ENCODER] = find_vectors(c, "clip_l");
    found[PART_TEXT_ENCODER_2] = find_vectors(c, "clip_g");
    if (found[PART_TEXT_ENCODER] || found[PART_TEXT_ENCODER_2]) return;
    const named_tensor *t = checkpoint_find(c, "emb_params");
    if (!t) t = find_weight_like(c, "string_to_param.", "");
    if (!t && c->count == 1) t = c->tensors;
    if (t) found[PART_TEXT_ENCODER] = &t->view;
}

static bool refuse_family(const checkpoint *c, const model *m, const char *evidence, gesso_error *err) {
    const family *made_for = classify(c).made_for;
    if (made_for && made_for != m->family)
        return FAIL(err, GESSO_UNSUPPORTED, "this is an embedding for %s, but %s is %s", made_for->title,
                    m->source.name, m->family->title);
    return FAIL(err, GESSO_UNSUPPORTED, "this embedding was made for another model than %s (%s): %s", m->source.name,
                m->family->title, evidence);
}

static bool read_vectors(text_embedding *e, part_id id, const tensor_view *v, arena *memory, gesso_error *err) {
    const int64_t count = v->type.shape.rank ? row_count(v) : 0, total = element_count(v);
    if (!count || count > CLIP_MAX_POSITIONS || (e->count && count != e->count))
        return FAIL(err, GESSO_BAD_FILE, "its vectors have a shape that cannot be used: %s",
                    label_shape(&v->type.shape).chars);
    if (!dtype_is_float(v->type.dtype))
        return FAIL(err, GESSO_UNSUPPORTED, "its number type cannot be used: %s", tensor_type_name(v));
    if (!tensor_fetch(v, err) || !(e->vectors[id] = arena_alloc(memory, total, sizeof(float), err))) return false;
    tensor_read(v, 0, total, DTYPE_F32, e->vectors[id]);
    e->count = (int)count;
    for (int64_t i = 0; i < total; i++)
        if (!isfinite(e->vectors[id][i])) return FAIL(err, GESSO_NOT_FINITE, "its vectors hold NaN or infinity");
    return true;
}

static bool read_embedding(text_embedding *e, const checkpoint *c, const model *m, arena *memory, gesso_error *err) {
    const tensor_view *found[TEXT_ENCODERS];
    find_tensors(c, found);
    if (!found[PART_TEXT_ENCODER] && !found[PART_TEXT_ENCODER_2])
        return FAIL(err, GESSO_UNSUPPORTED, "this is %s, not an embedding", classify(c).title);
    if (found[PART_TEXT_ENCODER_2] && !m->family->encoders[PART_TEXT_ENCODER_2].prefix)
        return refuse_family(c, m, "it has vectors for a second text encoder", err);
    for (part_id id = 0; is_text_encoder(id); id++) {
        if (!m->family->encoders[id].prefix) continue;
        if (!found[id])
            return refuse_family(c, m, name_weight("it has no vectors for the %s", PARTS[id].name).chars, err);
        const int width = weight_size(found[id], -1);
        if (width != m->clip[id].width)
            return refuse_family(c, m, name_weight("its width is %d, not %d", width, m->clip[id].width).chars, err);
        if (!read_vectors(e, id, found[id], memory, err)) return false;
    }
    return true;
}

bool embedding_load(text_embedding *e, const model *m, arena *memory, gesso_error *err) {
    if (e->count) return true;
    bytes file = {0};
    checkpoint c = {0};
    const bool ok = file_map(e->path, &file, err) && checkpoint_read(&c, file, e->path, err) &&
                    hashed_file_note(&e->source, e->path, memory, err) &&
                    (read_embedding(e, &c, m, memory, err) || FAIL_WITHIN(err, "%s", e->path));
    checkpoint_free(&c);
    file_unmap(file);
    return ok;
}
