#include "models/convert/convert.h"

#include "base/new_folder.h"
#include "base/text.h"
#include "formats/safetensors.h"
#include "models/convert/clip_tokenizer.h"
#include "models/convert/export.h"

// The layers that a clip skip leaves out are not written. The config counts them, so that the skip keeps its meaning.
static bool bake_text_encoder(const model *m, part_id id, dtype floats_as, document_set *out, gesso_error *err) {
    const clip_config *c = &m->clip[id];
    const int kept = c->all_states ? c->layers : c->used_layers;
    const char *type = floats_as == DTYPE_F16 ? "float16" : "float32";
    return documents_update(out, PARTS[id].config,
                            json_pack("{s:i, s:i, s:s, s:s}", "num_hidden_layers", kept, CLIP_ABSENT_LAYERS,
                                      c->absent_layers + c->layers - kept, "dtype", type, "torch_dtype", type),
                            err) &&
           (lone_component(m) == id || add_clip_tokenizer(out, PARTS[id].tokenizer, c->positions, err));
}

static bool list_component(json_t *index, const char *name, const char *library, const char *class_name) {
    return json_object_set_new(index, name, json_pack("[s?, s?]", class_name ? library : NULL, class_name)) == 0;
}

static bool list_scheduler(json_t *index, const document_set *documents, const char *name, gesso_error *err) {
    json_t *scheduler = documents_parse(documents, name_weight("%s/scheduler_config.json", name).chars, err);
    const char *class_name = string_at(scheduler, "_class_name");
    const bool ok =
        scheduler && (!*class_name || list_component(index, name, "diffusers", class_name) || FAIL_MEMORY(err));
    json_decref(scheduler);
    return ok;
}

// Whatever the source's index lists and gesso does not write, such as a safety checker, becomes null.
static bool list_networks(const model *m, json_t *index) {
    const char *key;
    json_t *value;
    bool ok = true;
    json_object_foreach(index, key, value) {
        if (json_is_array(value)) ok = ok && list_component(index, key, NULL, NULL);
    }
    if (json_object_get(index, "requires_safety_checker"))
        ok = ok && json_object_set_new(index, "requires_safety_checker", json_false()) == 0 &&
             list_component(index, "safety_checker", NULL, NULL) &&
             list_component(index, "feature_extractor", NULL, NULL);
    for (part_id id = 0; ok && id <= PART_VAE_ENCODER; id++) {
        const bool written = has_component(m, id);
        if (id == PART_TEXT_ENCODER_2 && !written) continue;
        ok = list_component(index, PARTS[id].component, is_text_encoder(id) ? "transformers" : "diffusers",
                            written ? PARTS[id].class_name : NULL) &&
             (!is_text_encoder(id) ||
              list_component(index, PARTS[id].tokenizer, "transformers", written ? "CLIPTokenizer" : NULL));
    }
    return ok;
}

static bool write_index(const model *m, document_set *out, gesso_error *err) {
    json_t *own = documents_parse(out, INDEX_DOCUMENT, err);
    if (!own) return false;
    json_t *index = family_index(m->family, unet_inpaints(&m->unet));
    if (((json_object_update_new(index, own) == 0 && list_networks(m, index)) || FAIL_MEMORY(err)) &&
        list_scheduler(index, out, "scheduler", err) && list_scheduler(index, out, "low_res_scheduler", err))
        return documents_replace(out, INDEX_DOCUMENT, index, err);
    json_decref(index);
    return false;
}

bool gather_documents(const model *m, dtype floats_as, document_set *out, gesso_error *err) {
    for (const document *d = m->documents.items; d < m->documents.items + m->documents.count; d++)
        if (!documents_put(out, d->name, d->path, d->content, err)) return false;
    for (part_id id = 0; is_text_encoder(id); id++)
        if (m->parts[id].present && !bake_text_encoder(m, id, floats_as, out, err)) return false;
    return lone_component(m) != PART_COUNT || write_index(m, out, err);
}

// A lone component's files go at the top of the folder, and nothing else is written. NULL for what is not.
static const char *place_of(const model *m, const char *name) {
    const part_id lone = lone_component(m);
    if (lone == PART_COUNT) return name;
    return starts_with(name, name_weight("%s/", PARTS[lone].component).chars) ? strchr(name, '/') + 1 : NULL;
}

static bool write_weights(const model *m, part_id id, const char *root, dtype floats_as, const observer *o,
                          gesso_error *err) {
    const weight_name name = name_weight("%s/%s.safetensors", PARTS[id].component, PARTS[id].weight_stem);
    checkpoint tensors = {0};
    file_path path;
    const bool ok = path_format(&path, err, "%s/%s", root, place_of(m, name.chars)) &&
                    export_component(m, id, false, &tensors, err) &&
                    safetensors_write(path.chars, &tensors, floats_as, o, err);
    checkpoint_free(&tensors);
    return ok;
}

static bool write_files(const model *m, const document_set *documents, const char *root, dtype floats_as,
                        const observer *o, gesso_error *err) {
    file_path path;
    for (const document *d = documents->items; d < documents->items + documents->count; d++) {
        const char *place = place_of(m, d->name);
        if (place && !(path_format(&path, err, "%s/%s", root, place) &&
                       file_write(path.chars, d->content.data, d->content.size, err)))
            return false;
    }
    for (part_id id = 0; id < PART_COUNT; id++)
        if (has_component(m, id) && !write_weights(m, id, root, floats_as, o, err)) return false;
    return true;
}

bool write_diffusers(const model *m, const char *path, dtype floats_as, const observer *o, gesso_error *err) {
    document_set documents = {0};
    new_folder out;
    const bool ok = gather_documents(m, floats_as, &documents, err) && new_folder_begin(&out, path, err) &&
                    new_folder_end(&out, write_files(m, &documents, out.temporary.chars, floats_as, o, err), err);
    documents_free(&documents);
    return ok;
}
