#include "models/addons/embedding.h"

#include "base/text.h"
#include "models/sources/classify.h"

#include <math.h>
#include <utf8proc.h>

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

bool embeddings_list(embedding_list *list, const char *folder, const model *m, gesso_error *err) {
    arena *memory = &list->memory;
    addon_folder found;
    list->model = m;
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

void embeddings_free(embedding_list *list) {
    arena_free(&list->memory);
}

// Steps over one character, and returns it in lower case. A byte that is not UTF-8 gives its negative.
static int32_t next_character(const char **at) {
    int32_t code;
    const utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)*at, -1, &code);
    if (length < 1) {
        const uint8_t byte = (uint8_t)(*at)[0];
        *at += 1;
        return -byte;
    }
    *at += length;
    return utf8proc_tolower(code);
}

// Scripts that are written without spaces have no word's edge to respect.
static bool is_in_word(int32_t code) {
    const utf8proc_category_t category = code > 0 ? utf8proc_category(code) : UTF8PROC_CATEGORY_CN;
    return category == UTF8PROC_CATEGORY_LL || category == UTF8PROC_CATEGORY_ND;
}

// Where the name ends, if the text begins with it, or NULL.
static const char *after_name(const char *at, const char *name) {
    int32_t last = 0;
    while (*name)
        if (!*at || (last = next_character(&name)) != next_character(&at)) return NULL;
    const char *end = at;
    return *at && is_in_word(last) && is_in_word(next_character(&at)) ? NULL : end;
}

text_embedding *embedding_named_in(const embedding_list *list, const char *words, span *where) {
    text_embedding *longest = NULL;
    bool after_word = false;
    for (const char *at = words; list && *at && !longest;) {
        *where = (span){at, at};
        const bool in_word = is_in_word(next_character(&at));
        for (int i = 0; i < list->count && !(in_word && after_word); i++) {
            const char *end = after_name(where->start, list->items[i].name);
            if (!end || end <= where->end) continue;
            longest = &list->items[i];
            where->end = end;
        }
        after_word = in_word;
    }
    return longest;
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

static bool load(text_embedding *e, const model *m, arena *memory, gesso_error *err) {
    bytes file = {0};
    checkpoint c = {0};
    const bool ok = file_map(e->path, &file, err) && checkpoint_read(&c, file, e->path, err) &&
                    hashed_file_note(&e->source, e->path, memory, err) &&
                    (read_embedding(e, &c, m, memory, err) || FAIL_WITHIN(err, "%s", e->path));
    checkpoint_free(&c);
    file_unmap(file);
    if (!ok) e->count = 0;
    return ok;
}

bool embedding_use(embedding_list *list, text_embedding *e, part_id encoder, int width, gesso_error *err) {
    if (!e->count && !load(e, list->model, &list->memory, err)) return false;
    e->used = true;
    return (e->vectors[encoder] && list->model->clip[encoder].width == width) ||
           FAIL(err, GESSO_UNSUPPORTED, "%s has no vectors for a %s of width %d", e->path, PARTS[encoder].name, width);
}
