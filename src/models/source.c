#include "models/source.h"

#include "base/text.h"
#include "formats/file_kind.h"
#include "models/built_in.h"
#include "models/dialect.h"
#include "models/engine.h"

#include <stdio.h>

static bool open_demo(model_source *s, gesso_error *err) {
    for (const built_in_file *file = demo_model_files; file->name; file++)
        if (!folder_add_built_in(&s->files, file->name, built_in_content(file), err)) return false;
    return s->files.count || FAIL(err, GESSO_NOT_FOUND, "this build of gesso leaves out the demo model");
}

static bool open_file(model_source *s, const char *path, gesso_error *err) {
    if (!file_map(path, &s->engine, err)) return false;
    const file_kind kind = file_kind_of(s->engine);
    if (kind == FILE_ENGINE) return engine_open(s, err) || FAIL_WITHIN(err, "%s", path);
    if (kind == FILE_SAFETENSORS) { // if it is cut off, that is the first thing to say
        checkpoint tensors = {0};
        const bool whole = checkpoint_read(&tensors, s->engine, path, err);
        checkpoint_free(&tensors);
        if (!whole) return false;
    }
    return refuse_file(s->engine, path, "an engine or a diffusers folder", err);
}

static bool identify_component(model_source *s, const char *what, gesso_error *err) {
    bytes file;
    if (!folder_has(&s->files, "config.json"))
        return FAIL(err, GESSO_BAD_FILE, "%s is not a diffusers model: it has neither model_index.json nor config.json",
                    what);
    if (!folder_read(&s->files, "config.json", &file, err)) return false;
    json_t *root = json_read_object(file, folder_path(&s->files, "config.json").chars, err);
    if (!root) return false;
    const char *class_name = json_string_value(json_object_get(root, "_class_name"));
    if (!class_name) class_name = json_string_value(json_array_get(json_object_get(root, "architectures"), 0));
    for (part_id id = 0; class_name && id < PART_COUNT; id++)
        if (same_string(class_name, PARTS[id].class_name)) s->lone_component = PARTS[id].component;
    if (!s->lone_component)
        error_set(err, GESSO_UNSUPPORTED, "%s holds %s, which is not a part of Stable Diffusion that gesso runs", what,
                  class_name ? class_name : "a model of no stated class");
    json_decref(root);
    return s->lone_component;
}

bool source_open(model_source *s, const char *what, bool allow_network, const observer *o, gesso_error *err) {
    s->observer = o;
    const path_kind kind = path_examine(what).kind;
    file_path absolute;
    if (!folder_open_path(&s->files, what, err)) return false;
    const bool dotted = *path_basename(s->files.root.chars) == '.' && path_resolve(what, &absolute, err);
    snprintf(s->name, sizeof s->name, "%.255s", path_basename(dotted ? absolute.chars : s->files.root.chars));
    if (kind == PATH_FILE) return open_file(s, what, err);
    if (kind == PATH_MISSING && same_string(what, "demo")) return open_demo(s, err);
    if (kind == PATH_MISSING) {
        // A missing file in a folder that exists is a slip, and no business of the hub's.
        file_path owner;
        const bool local = path_format(&owner, err, "%.*s", (int)strcspn(what, "/"), what) &&
                           path_examine(owner.chars).kind == PATH_FOLDER &&
                           (ends_with(what, ".gesso") || ends_with(what, ".safetensors") || ends_with(what, ".ckpt"));
        if (local || !is_hub_name(what))
            return FAIL(err, GESSO_NOT_FOUND,
                        "%s: there is no such file or folder, and it is not a hub name (owner/name)", what);
        if (!folder_open_hub(&s->files, what, allow_network, o, err)) return false;
    }
    return folder_has(&s->files, "model_index.json") || identify_component(s, what, err);
}

void source_close(model_source *s) {
    folder_close(&s->files);
    json_decref(s->manifest);
    file_unmap(s->engine);
}

// A lone component's folder stands for its subfolder of a pipeline, and has nothing else.
static const char *name_in_folder(const model_source *s, const char *name) {
    if (!s->lone_component) return name;
    const size_t length = strlen(s->lone_component);
    return starts_with(name, s->lone_component) && name[length] == '/' ? name + length + 1 : NULL;
}

bool source_has_document(const model_source *s, const char *name) {
    return name_in_folder(s, name) && folder_has(&s->files, name_in_folder(s, name));
}

bool source_read_document(model_source *s, const char *name, bytes *content, gesso_error *err) {
    return folder_read(&s->files, name_in_folder(s, name), content, err);
}

file_path source_document_path(const model_source *s, const char *name) {
    return folder_path(&s->files, name_in_folder(s, name) ? name_in_folder(s, name) : name);
}

bool source_has_part(const model_source *s, part_id part) {
    char name[64];
    snprintf(name, sizeof name, "%s/config.json", PARTS[part].component);
    return source_has_document(s, name) && (!s->manifest || engine_part(s, part));
}

// A variant that is already here beats one that would have to be downloaded.
static bool choose_weight_file(const model_source *s, part_id part, dtype precision, file_path *name,
                               gesso_error *err) {
    const char *const variants[] = {precision == DTYPE_F16 ? ".fp16" : "", precision == DTYPE_F16 ? "" : ".fp16"};
    for (int attempt = 0; attempt < 4; attempt++) {
        if (!path_format(name, err, "%s/%s%s.safetensors", PARTS[part].component, PARTS[part].weight_stem,
                         variants[attempt % 2]))
            return false;
        if ((attempt < 2 ? folder_has_at_hand : folder_has)(&s->files, name_in_folder(s, name->chars))) return true;
    }
    path_format(name, err, "%s/%s.safetensors", PARTS[part].component, PARTS[part].weight_stem);
    return FAIL(err, GESSO_NOT_FOUND, "%s is missing, and so is its fp16 variant",
                source_document_path(s, name->chars).chars);
}

bool source_read_tensors(model_source *s, part_id part, dtype precision, checkpoint *tensors, gesso_error *err) {
    if (s->manifest) return engine_read_tensors(s, part, tensors, err) || FAIL_WITHIN(err, "%s", s->files.root.chars);
    file_path name;
    bytes file;
    if (!choose_weight_file(s, part, precision, &name, err) || !source_read_document(s, name.chars, &file, err))
        return false;
    const file_path path = source_document_path(s, name.chars);
    report(s->observer, GESSO_LOG_DEBUG, "%s: weights from %s", PARTS[part].name, path.chars);
    checkpoint raw = {0};
    const bool ok = checkpoint_read(&raw, file, path.chars, err) && translate_names(part, &raw, tensors, err);
    checkpoint_free(&raw);
    return ok;
}
