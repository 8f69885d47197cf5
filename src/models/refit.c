#include "models/refit.h"

#include "base/text.h"
#include "models/imported/onnx_source.h"
#include "models/sources/components.h"
#include "models/sources/dialect.h"

#include <stdlib.h>

typedef struct {
    model *model;
    const model_part *only;
    name_map names[PART_COUNT];
    checkpoint sorted[PART_COUNT]; // each part's new weights, under their canonical names
    gesso_error *err;
} refitting;

static bool is_open_to_refit(const refitting *r, part_id id) {
    const model_part *part = &r->model->parts[id];
    return part->present && (!r->only || part == r->only);
}

// What follows the prefix, or NULL if that is another component's.
static const char *name_within(const model *m, part_id id, const char *name) {
    const char *rest;
    part_id component = split_prefix(name, &rest);
    if (component == PART_TEXT_ENCODER && !m->family->encoders[component].prefix) component = PART_TEXT_ENCODER_2;
    return component == PART_COUNT || component == component_of(id) ? rest : NULL;
}

// The original names are numbered by a network's outline, which a few weights do not show, so the model's own stands
// in. A whole UNet may have gaps in its numbers, and a whole text encoder has layers that the model left out.
static bool map_names(refitting *r, part_id id, const checkpoint *tensors) {
    const model_part *part = &r->model->parts[id];
    checkpoint own = {0};
    bool ok = true;
    for (const named_tensor *t = tensors->tensors; ok && t < tensors->tensors + tensors->count; t++) {
        const char *name = name_within(r->model, id, t->name);
        ok = !name || checkpoint_add(&own, name, &t->view, r->err);
    }
    const bool by_file = is_text_encoder(id) || (!is_vae(id) && own.count >= part->weights.count);
    ok =
        ok && name_map_build(&r->names[id], id, by_file ? &own : part->tensors, by_file ? ORIGINAL : CANONICAL, r->err);
    r->names[id].side = ORIGINAL;
    r->names[id].tensors = NULL;
    checkpoint_free(&own);
    return ok;
}

// Each half of a VAE can spare the other's names, so only a half that is not being refitted may excuse them.
static bool can_spare(const refitting *r, part_id id, const char *name) {
    const part_id other_half = id == PART_VAE_ENCODER ? PART_VAE_DECODER : PART_VAE_ENCODER;
    return model_can_spare(r->model, id, name) &&
           (!is_vae(id) || !is_open_to_refit(r, other_half) || model_can_spare(r->model, other_half, name));
}

static bool sort_tensor(refitting *r, const named_tensor *t) {
    if (is_open_to_refit(r, PART_NETWORK)) return checkpoint_add(&r->sorted[PART_NETWORK], t->name, &t->view, r->err);
    const char *owner = NULL, *rest;
    bool considered = false, spare = is_leftover(t->name);
    for (part_id id = 0; id < PART_COUNT; id++) {
        const char *name = name_within(r->model, id, t->name);
        if (!name || !is_open_to_refit(r, id)) continue;
        considered = true;
        const weight_set *set = &r->model->parts[id].weights;
        checkpoint pieces = {0};
        bool ok = translate_name(&r->names[id], id, name, &t->view, &pieces, r->err);
        const bool known = ok && weights_find(set, pieces.tensors->name);
        spare |= ok && can_spare(r, id, pieces.tensors->name);
        checkpoint_free(&pieces);
        if (!ok) return false;
        if (!known) continue;
        if (owner)
            return FAIL(r->err, GESSO_INVALID_ARGUMENT, "both %s and %s have a weight called %s; choose with --part",
                        owner, set->name, t->name);
        owner = set->name;
        if (!translate_name(&r->names[id], id, name, &t->view, &r->sorted[id], r->err)) return false;
    }
    return owner || spare || (!considered && split_prefix(t->name, &rest) != PART_COUNT) ||
           FAIL(r->err, GESSO_INVALID_ARGUMENT, "%s has no weight called %s",
                r->only ? r->only->network.name : r->model->source.name, t->name);
}

static bool replace_weights(refitting *r, bool mapped, pool *threads) {
    size_t count = 0;
    for (part_id id = 0; id < PART_COUNT; id++) count += r->sorted[id].count;
    if (!count) return FAIL(r->err, GESSO_INVALID_ARGUMENT, "none of the weights belongs to this model");
    weight_update *updates = allocate(count, sizeof *updates, r->err), *next = updates;
    if (!updates) return false;
    for (part_id id = 0; id < PART_COUNT; id++)
        for (int i = 0; i < r->sorted[id].count; i++) {
            const named_tensor *t = &r->sorted[id].tensors[i];
            *next++ = (weight_update){&r->model->parts[id].weights, t->name, t->view, mapped};
        }
    const bool ok = weights_refit(updates, count, threads, r->err);
    free(updates);
    return ok;
}

bool model_refit(model *m, const char *part, const checkpoint *tensors, bool mapped, pool *threads, gesso_error *err) {
    refitting r = {m, part ? model_find_part(m, part, err) : NULL, .err = err};
    bool ok = !part || r.only;
    for (part_id id = 0; ok && id < PART_COUNT; id++)
        ok = id == PART_NETWORK || !is_open_to_refit(&r, id) || map_names(&r, id, tensors);
    for (int i = 0; ok && i < tensors->count; i++) ok = sort_tensor(&r, &tensors->tensors[i]);
    ok = ok && replace_weights(&r, mapped, threads);
    for (part_id id = 0; id < PART_COUNT; id++) {
        name_map_free(&r.names[id]);
        checkpoint_free(&r.sorted[id]);
    }
    return ok;
}

bool model_refit_from_onnx(model *m, const char *part, const char *path, pool *threads, gesso_error *err) {
    model_source *s = allocate(1, sizeof *s, err);
    checkpoint tensors = {0};
    part_id own = 0;
    bool ok = s && source_open(s, path, &(source_options){.observer = m->source.observer}, err);
    while (ok && own < PART_COUNT && !s->graphs[own]) own++;
    if (own == PART_COUNT) ok = FAIL(err, GESSO_BAD_FILE, "%s is not an ONNX graph", path);
    if (ok && !part && m->parts[own].present) part = PARTS[own].name;
    const model_part *target = ok ? model_find_part(m, part, err) : NULL;
    ok = target && onnx_source_tensors(s, own, (part_id)(target - m->parts), &tensors, err) &&
         (model_refit(m, target->network.name, &tensors, true, threads, err) || FAIL_WITHIN(err, "%s", path));
    checkpoint_free(&tensors);
    if (s) source_close(s);
    free(s);
    return ok;
}
