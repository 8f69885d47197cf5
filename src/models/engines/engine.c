#include "models/engines/engine.h"

#include "formats/engine_file.h"
#include "runtime/profile.h"

#include <stdio.h>

void engine_adopt(model_source *s) {
    s->kind = "engine";
    s->clues.family = family_named(string_at(s->manifest, "family"));
    s->files.built_in = true;
}

bool engine_add_document(model_source *s, bytes file, const char *name, const json_t *entry, gesso_error *err) {
    bytes content;
    if (!engine_find_blob(file, entry, &content, err)) return false;
    if (!engine_blob_is_intact(entry, content))
        return FAIL(err, GESSO_BAD_FILE, "the engine is damaged: its %s fails its checksum", name);
    return folder_add_built_in(&s->files, name, content, err);
}

bool engine_open(model_source *s, gesso_error *err) {
    s->manifest = engine_read_manifest(s->file, err);
    if (!s->manifest) return false;
    snprintf(s->name, sizeof s->name, "%s", string_at(s->manifest, "name"));
    engine_adopt(s);
    for (part_id id = 0; id < PART_COUNT; id++) s->engines[id] = s->file;
    const char *name;
    json_t *entry;
    json_object_foreach(json_object_get(s->manifest, "documents"), name, entry) {
        if (!engine_add_document(s, s->file, name, entry, err)) return false;
    }
    return true;
}

const json_t *engine_part(const model_source *s, part_id part) {
    return json_object_get(json_object_get(s->manifest, "parts"), PARTS[part].name);
}

dtype engine_precision(const model_source *s, part_id part) {
    if (!s->manifest) return DTYPE_NONE;
    const dtype stated = dtype_named(string_at(engine_part(s, part), "precision"));
    return stated == DTYPE_F32 || stated == DTYPE_I8 ? stated : DTYPE_F16;
}

int engine_clip_skip(const model_source *s) {
    return (int)clamp64(json_integer_value(json_object_get(s->manifest, "clip_skip")), 0, INT32_MAX);
}

const char *engine_origin(const model_source *s) {
    return string_at(s->manifest, "origin");
}

static const char *const LAYOUT_NAMES[] = {
    [LAYOUT_PLAIN] = "plain", [LAYOUT_PANELS] = "panels", [LAYOUT_QUADS] = "quads"};

const char *engine_layout_name(layout stored) {
    return LAYOUT_NAMES[stored];
}

static layout layout_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(LAYOUT_NAMES); i++)
        if (same_string(name, LAYOUT_NAMES[i])) return (layout)i;
    return LAYOUT_PLAIN;
}

static bool read_weight(bytes file, const char *name, const json_t *entry, tensor_view *view, gesso_error *err) {
    tensor_type *type = &view->type;
    bytes blob;
    if (!engine_find_blob(file, entry, &blob, err)) return false;
    type->dtype = dtype_named(string_at(entry, "type"));
    type->layout = layout_named(string_at(entry, "layout"));
    view->data = (void *)blob.data;
    return (json_to_shape(json_object_get(entry, "shape"), &type->shape) && type_bytes(type) == blob.size) ||
           FAIL(err, GESSO_BAD_FILE, "the engine is damaged: the size of %s does not fit its shape", name);
}

bool engine_read_tensors(const model_source *s, part_id part, checkpoint *tensors, gesso_error *err) {
    const char *name;
    json_t *entry;
    json_object_foreach(json_object_get(engine_part(s, part), "weights"), name, entry) {
        tensor_view view = {0};
        if (!read_weight(s->engines[part], name, entry, &view, err) || !checkpoint_add(tensors, name, &view, err))
            return false;
    }
    return true;
}

bool engine_verify(const model_source *s, part_id part, gesso_error *err) {
    const char *name;
    json_t *entry;
    json_object_foreach(json_object_get(engine_part(s, part), "weights"), name, entry) {
        bytes blob;
        if (!may_continue(s->observer, err) || !engine_find_blob(s->engines[part], entry, &blob, err)) return false;
        file_populate(blob.data, blob.size);
        const bool intact = engine_blob_is_intact(entry, blob);
        file_evict(blob.data, blob.size);
        if (!intact)
            return FAIL(err, GESSO_BAD_FILE, "%s: the engine is damaged: the %s weight %s fails its checksum",
                        s->files.root.chars, PARTS[part].name, name);
    }
    return true;
}

bool engine_read_profile(const model_source *s, part_id part, network *n, gesso_error *err) {
    const json_t *lists = json_object_get(engine_part(s, part), "profile");
    shape_profile profile = {0};
    if (!lists || (parse_shape_list(n, string_at(lists, "min"), &profile.min, err) &&
                   parse_shape_list(n, string_at(lists, "opt"), &profile.opt, err) &&
                   parse_shape_list(n, string_at(lists, "max"), &profile.max, err) && profile_apply(n, &profile, err)))
        return true;
    if (err->status == GESSO_INVALID_ARGUMENT) err->status = GESSO_BAD_FILE;
    return FAIL_WITHIN(err, "%s: the engine's profile is damaged", s->files.root.chars);
}
