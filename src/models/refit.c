#include "models/refit.h"

#include "base/text.h"
#include "models/dialect.h"

#include <stdlib.h>

// Leaves the update's set NULL for a tensor that rightly has no place in the model.
static bool find_owner(model *m, const model_part *only, const char *name, weight_update *update, gesso_error *err) {
    bool spare = false;
    for (part_id id = 0; id < PART_COUNT; id++) {
        model_part *part = &m->parts[id];
        if (!part->present || (only && part != only)) continue;
        const weight_name canonical = canonical_name(id, name);
        const stored_weight *w = weights_find(&part->weights, canonical.chars);
        if (w && update->set)
            return FAIL(err, GESSO_INVALID_ARGUMENT, "both %s and %s have a weight called %s; choose with --part",
                        update->set->name, part->weights.name, name);
        if (w) {
            update->set = &part->weights;
            update->name = w->name;
        }
        spare |= model_can_spare(m, id, canonical.chars);
    }
    return update->set || spare ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "%s has no weight called %s", only ? only->network.name : m->source.name,
                name);
}

bool model_refit(model *m, const char *part, const checkpoint *tensors, bool mapped, pool *threads, gesso_error *err) {
    const model_part *only = part ? model_find_part(m, part, err) : NULL;
    weight_update *updates = part && !only ? NULL : allocate(tensors->count, sizeof *updates, err);
    if (!updates) return false;
    size_t count = 0;
    bool ok = true;
    for (const named_tensor *t = tensors->tensors; ok && t < tensors->tensors + tensors->count; t++) {
        updates[count] = (weight_update){.values = t->view, .mapped = mapped};
        ok = find_owner(m, only, t->name, &updates[count], err);
        count += updates[count].set != NULL;
    }
    ok = ok && (count || FAIL(err, GESSO_INVALID_ARGUMENT, "none of the weights belongs to this model")) &&
         weights_refit(updates, count, threads, err);
    free(updates);
    return ok;
}
