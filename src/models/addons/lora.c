#include "models/addons/lora.h"

#include "base/text.h"
#include "formats/addon_folder.h"
#include "models/addons/lora_layer.h"
#include "models/addons/peft_config.h"
#include "models/sources/classify.h"

#include <stdlib.h>

typedef struct {
    lora *lora;
    const model *model;
    lora_names names;
    json_t *peft_config;
    lora_layer *layers;
    int layer_count;
    map by_name;
    bool misses_part[PART_UNET + 1], fits_part[PART_UNET + 1];
    gesso_error *err;
} matching;

static bool refuse_family(const matching *m, const char *evidence) {
    const family *made_for = classify(&m->lora->tensors).made_for, *ours = m->model->family;
    if (made_for && made_for != ours)
        return FAIL(m->err, GESSO_UNSUPPORTED, "this is a LoRA for %s, but %s is %s", made_for->title,
                    m->model->source.name, ours->title);
    return FAIL(m->err, GESSO_UNSUPPORTED, "this LoRA was made for another model than %s (%s): %s",
                m->model->source.name, ours->title, evidence);
}

static lora_layer *layer_named(matching *m, const char *name, const char *tensor_name) {
    const int known = map_get_name(&m->by_name, name);
    if (known != MAP_ABSENT) return &m->layers[known];
    arena *memory = &m->names.memory;
    const char *kept = arena_copy(memory, name, strlen(name), m->err);
    if (!kept || !(m->layers = arena_grow(memory, m->layers, m->layer_count, sizeof *m->layers, m->err)) ||
        !map_put_name(&m->by_name, memory, kept, m->layer_count, m->err))
        return NULL;
    m->layers[m->layer_count] = (lora_layer){tensor_name, lora_find_layer(&m->names, name)};
    return &m->layers[m->layer_count++];
}

static bool refuse_kind(const matching *m, const char *kind, const char *tensor_name) {
    return FAIL(m->err, GESSO_UNSUPPORTED,
                "gesso does not apply %s layers, such as %s; it applies LoRA, LoCon, LoHa, LoKr and DoRA", kind,
                tensor_name);
}

// Applying the rest of a layer without a tensor that is not understood would give a wrong picture and no sign of it.
static bool gather_layers(matching *m) {
    const checkpoint *c = &m->lora->tensors;
    const char *puzzling = NULL;
    for (const named_tensor *t = c->tensors; t < c->tensors + c->count; t++) {
        const lora_key key = lora_split_key(t->name);
        if (key.foreign_kind) return refuse_kind(m, key.foreign_kind, t->name);
        lora_layer *l = layer_named(m, key.layer.chars, t->name);
        if (!l) return false;
        if (l->target.weight == MAP_ABSENT) continue;
        if (key.leaf == LEAF_UNKNOWN) {
            puzzling = t->name;
            continue;
        }
        if (l->leaves[key.leaf])
            return FAIL(m->err, GESSO_UNSUPPORTED, "it holds several adapters for one layer, such as %s", t->name);
        if (!present(&t->view) || (!dtype_is_float(t->view.type.dtype) && key.leaf != LEAF_ALPHA))
            return FAIL(m->err, GESSO_UNSUPPORTED, "%s has a number type that cannot be used: %s", t->name,
                        tensor_type_name(&t->view));
        l->leaves[key.leaf] = &t->view;
    }
    return !puzzling || refuse_kind(m, "unknown kinds of", puzzling);
}

static bool add_change(matching *m, const lora_layer *layer, const stored_weight *w, const weight_patch *patch) {
    lora *l = m->lora;
    if (patch_is_empty(patch)) return true;
    if (!w) return refuse_family(m, name_weight("the layer of %s has no bias here", layer->name).chars);
    if (!patch_fits(patch, &w->type.shape))
        return refuse_family(
            m, name_weight("%s does not fit a weight of %s", layer->name, label_shape(&w->type.shape).chars).chars);
    if (!(l->changes = arena_grow(&l->memory, l->changes, l->change_count, sizeof *l->changes, m->err))) return false;
    const part_id part = layer->target.part;
    l->changes[l->change_count] = (lora_change){part, (int)(w - m->model->parts[part].weights.items), *patch};
    l->changes[l->change_count++].patch.origin = l->name;
    return true;
}

static bool match_layer(matching *m, const lora_layer *layer) {
    lora *l = m->lora;
    const lora_target *t = &layer->target;
    if (t->weight == MAP_ABSENT) {
        if (t->idle)
            l->idle++;
        else if (!l->unmatched++)
            l->first_unmatched = layer->name;
        m->misses_part[t->part] |= !t->idle && lora_split_key(layer->name).leaf != LEAF_UNKNOWN;
        return true;
    }
    const weight_set *set = &m->model->parts[t->part].weights;
    const stored_weight *w = &set->items[t->weight];
    const weight_name bias_name = name_weight("%.*sbias", (int)(strlen(w->name) - strlen("weight")), w->name);
    weight_patch weight = {0}, bias = {0};
    m->fits_part[t->part] = true;
    l->applied++;
    return lora_layer_patches(layer, w->name, m->peft_config, &weight, &bias, &l->memory, m->err) &&
           add_change(m, layer, w, &weight) && add_change(m, layer, weights_find(set, bias_name.chars), &bias);
}

static bool check_coverage(const matching *m) {
    const lora *l = m->lora;
    if (!l->applied && !l->idle)
        return refuse_family(m, name_weight("none of its layers matches, such as %s", l->first_unmatched).chars);
    // Several families share a text encoder, so a match there alone proves nothing.
    for (part_id id = 0; id <= PART_UNET; id++)
        if (m->misses_part[id] && !m->fits_part[id])
            return refuse_family(
                m, name_weight("none of its layers for the %s matches, such as %s", PARTS[id].name, l->first_unmatched)
                       .chars);
    return true;
}

static bool check_role(const checkpoint *file, gesso_error *err) {
    for (int i = 0; i < file->count; i++) {
        const lora_key key = lora_split_key(file->tensors[i].name);
        const bool ambiguous = strstr(file->tensors[i].name, "coder.") && key.leaf <= LEAF_UP_BIAS; // a VAE's levels
        if (key.foreign_kind || (key.leaf < LEAF_ALPHA && !ambiguous)) return true;
    }
    const file_role role = classify(file);
    return same_string(role.kind, "lora") || FAIL(err, GESSO_UNSUPPORTED, "this is %s, not a LoRA", role.title);
}

static bool match(lora *l, const char *path, const model *model, gesso_error *err) {
    matching m = {l, model, .err = err};
    bool ok = check_role(&l->tensors, err) && (m.peft_config = peft_config_read(&l->tensors, path, err)) &&
              lora_names_build(&m.names, model, err) && gather_layers(&m);
    for (int i = 0; ok && i < m.layer_count; i++) ok = match_layer(&m, &m.layers[i]);
    ok = ok && check_coverage(&m);
    json_decref(m.peft_config);
    lora_names_free(&m.names);
    return ok;
}

static bool find_file(const char *path, file_path *file, gesso_error *err) {
    if (path_examine(path).kind != PATH_FOLDER) return path_format(file, err, "%s", path);
    for (const char *const *name = CHOICES("pytorch_lora_weights.safetensors", "adapter_model.safetensors",
                                           "pytorch_lora_weights.bin", "adapter_model.bin");
         *name; name++) {
        if (!path_format(file, err, "%s/%s", path, *name)) return false;
        if (path_examine(file->chars).kind == PATH_FILE) return true;
    }
    return FAIL(err, GESSO_NOT_FOUND, "%s is a folder with neither pytorch_lora_weights nor adapter_model in it", path);
}

static bool read_file(lora *l, const char *path, const model *m, gesso_error *err) {
    file_path file;
    if (!find_file(path, &file, err) || !file_map(file.chars, &l->file, err) ||
        !checkpoint_read(&l->tensors, l->file, file.chars, err) ||
        !hashed_file_note(&l->source, file.chars, &l->memory, err))
        return false;
    // A1111 hashes a safetensors LoRA without its header, and believes a hash that the trainer left there.
    if (same_string(l->tensors.container, "safetensors")) l->source.skip = 8 + read_little_endian(l->file.data, 8);
    hashed_file_accept(&l->source, checkpoint_note(&l->tensors, "sshs_model_hash"));
    return match(l, file.chars, m, err) || FAIL_WITHIN(err, "%s", path);
}

lora *lora_open(const char *path, const char *name, const model *m, gesso_error *err) {
    lora *l = allocate(1, sizeof *l, err);
    if (!l) return NULL;
    l->name = name ? arena_copy(&l->memory, name, strlen(name), err) : path_stem(path, &l->memory, err);
    if (l->name && read_file(l, path, m, err)) return l;
    lora_close(l);
    return NULL;
}

void lora_close(lora *l) {
    if (!l) return;
    checkpoint_free(&l->tensors);
    file_unmap(l->file);
    arena_free(&l->memory);
    free(l);
}
