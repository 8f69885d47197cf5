#include "models/engines/engine_write.h"

#include "base/pages.h"
#include "formats/engine_file.h"
#include "formats/plain_text.h"
#include "models/engines/engine.h"
#include "runtime/profile.h"

typedef struct {
    engine_writer file;
    const char *path;
    pool *threads;
    const observer *observer;
    void *buffer; // holds the largest weight
    int64_t done, total;
    gesso_error *err;
} compilation;

// Gives `value` to `parent`, and returns it on loan.
static json_t *put(json_t *parent, const char *key, json_t *value, gesso_error *err) {
    return json_object_set_new(parent, key, value) == 0 ? value : NULL_AFTER(FAIL_MEMORY(err));
}

static bool put_text(json_t *parent, const char *key, text *value, gesso_error *err) {
    const bool ok = text_finish(value, err) && put(parent, key, json_string(value->chars), err);
    text_free(value);
    return ok;
}

static bool put_name(json_t *parent, const char *key, const char *name, gesso_error *err) {
    text valid = {0};
    append_valid_utf8(&valid, name);
    return put_text(parent, key, &valid, err);
}

static bool put_profile(json_t *part, const network *n, gesso_error *err) {
    const char *const names[] = {"min", "opt", "max"};
    const input_shapes *const shapes[] = {&n->profile.min, &n->profile.opt, &n->profile.max};
    json_t *lists = put(part, "profile", json_object(), err);
    for (size_t i = 0; lists && i < COUNT_OF(names); i++) {
        text list = {0};
        print_shape_list(n, shapes[i], &list);
        if (!put_text(lists, names[i], &list, err)) return false;
    }
    return lists;
}

static bool write_weight(compilation *c, const weight_set *set, const stored_weight *w, json_t *weights) {
    const bytes blob = {c->buffer, type_bytes(&w->type)};
    json_t *entry = json_pack("{s:s, s:s, s:o}", "type", dtype_name(w->type.dtype), "layout",
                              engine_layout_name(w->type.layout), "shape", json_from_shape(&w->type.shape));
    if (!put(weights, w->name, entry, c->err) || !may_continue(c->observer, c->err) ||
        !weight_store(set, w, c->buffer, c->threads, c->err) || !engine_add_blob(&c->file, blob, entry, c->err))
        return false;
    report_progress(c->observer, GESSO_STAGE_WRITE, c->path, c->done += (int64_t)blob.size, c->total);
    return true;
}

static bool write_graph(compilation *c, const model_part *part, json_t *entry) {
    text description = {0};
    json_t *blob = put(entry, "graph", json_object(), c->err);
    const bool ok =
        blob && onnx_describe(part->source->graphs[part->id_in_source], &description, c->err) &&
        engine_add_blob(&c->file, (bytes){(const uint8_t *)description.chars, description.length}, blob, c->err);
    text_free(&description);
    return ok;
}

static bool write_part(compilation *c, const model_part *part, const char *lender, json_t *parts) {
    const weight_set *set = &part->weights;
    json_t *entry =
        put(parts, set->name, json_pack("{s:s, s:{}}", "precision", dtype_name(set->precision), "weights"), c->err);
    if (!entry || (part->network.profile.given && !put_profile(entry, &part->network, c->err))) return false;
    if (part->imported.graph && !write_graph(c, part, entry)) return false;
    if (*lender && !put_name(entry, "taken_from", lender, c->err)) return false;
    for (int i = 0; i < set->count; i++)
        if (!write_weight(c, set, &set->items[i], json_object_get(entry, "weights"))) return false;
    return true;
}

static bool write_contents(compilation *c, const model *m, const char *origin, json_t *manifest) {
    if (!put_name(manifest, "name", m->source.name, c->err) ||
        (origin && !put(manifest, "origin", json_string(origin), c->err)))
        return false;
    for (const document *d = m->documents.items; d < m->documents.items + m->documents.count; d++) {
        json_t *entry = put(json_object_get(manifest, "documents"), d->name, json_object(), c->err);
        if (!entry || !engine_add_blob(&c->file, d->content, entry, c->err)) return false;
    }
    for (const model_part *part = m->parts; part < m->parts + PART_COUNT; part++)
        if (part->present && !write_part(c, part, model_lender(m, part - m->parts), json_object_get(manifest, "parts")))
            return false;
    return true;
}

bool engine_write(const model *m, const char *path, const char *origin, pool *threads, const observer *o,
                  gesso_error *err) {
    compilation c = {.path = path, .threads = threads, .observer = o, .err = err};
    int64_t largest = 0;
    for (part_id id = 0; id < PART_COUNT; id++) {
        const model_part *part = &m->parts[id];
        // Copying a damaged engine's weights would give them good checksums.
        if (part->present && !engine_verify(part->source, part->id_in_source, err)) return false;
        c.total += (int64_t)weights_bytes(&part->weights);
        for (int i = 0; i < part->weights.count; i++)
            largest = max64(largest, (int64_t)type_bytes(&part->weights.items[i].type));
    }
    json_t *manifest =
        json_pack("{s:s, s:i, s:{}, s:{}}", "family", m->family->name, "clip_skip", m->clip_skip, "documents", "parts");
    const bool ok = (manifest || FAIL_MEMORY(err)) && (c.buffer = pages_alloc(largest, err)) &&
                    engine_begin(&c.file, path, err) &&
                    engine_end(&c.file, write_contents(&c, m, origin, manifest) ? manifest : NULL, err);
    pages_free(c.buffer, largest);
    json_decref(manifest);
    return ok;
}
