#include "models/convert/export.h"

#include "base/text.h"

typedef struct {
    deferred_bytes bytes;
    tensor_view pieces[MAX_PIECES];
    int count;
    bool mapped;
} joined_tensor;

static bool make_joined(const deferred_bytes *d, void *to, gesso_error *err) {
    const joined_tensor *j = (const joined_tensor *)d;
    float *next = memset(to, 0, d->size);
    for (const tensor_view *piece = j->pieces; piece < j->pieces + j->count; next += element_count(piece++)) {
        if (!tensor_fetch(piece, err)) return false;
        tensor_read(piece, 0, element_count(piece), DTYPE_F32, next);
        if (j->mapped) tensor_evict(piece);
    }
    return true;
}

static bool add_deferred(checkpoint *to, const char *name, shape s, deferred_bytes *d, gesso_error *err) {
    checkpoint_adopt(to, d, shape_count(&s) * sizeof(float));
    return checkpoint_add(to, name, &(tensor_view){{DTYPE_F32, LAYOUT_DEFERRED, s}, d}, err);
}

static bool join(checkpoint *to, const char *name, shape s, const tensor_view *pieces, int count, bool mapped,
                 gesso_error *err) {
    int64_t total = 0;
    for (int i = 0; i < count; i++) total += element_count(&pieces[i]);
    if (count && total != shape_count(&s))
        return FAIL(err, GESSO_BAD_FILE, "the pieces of %s do not fit each other", name);
    joined_tensor *j = arena_alloc(&to->memory, 1, sizeof *j, err);
    if (!j) return false;
    *j = (joined_tensor){{make_joined}, .count = count, .mapped = mapped};
    for (int i = 0; i < count; i++) j->pieces[i] = pieces[i];
    return add_deferred(to, name, s, &j->bytes, err);
}

bool add_joined(checkpoint *to, const char *name, shape s, const tensor_view *pieces, int count, gesso_error *err) {
    return join(to, name, s, pieces, count, true, err);
}

typedef struct {
    deferred_bytes bytes;
    const weight_set *set;
    const stored_weight *weight;
} patched_tensor;

static bool make_patched(const deferred_bytes *d, void *to, gesso_error *err) {
    const patched_tensor *p = (const patched_tensor *)d;
    return weight_read_patched(p->set, p->weight, to, err);
}

static bool add_patched(checkpoint *to, const weight_set *set, const stored_weight *w, shape s, gesso_error *err) {
    patched_tensor *p = arena_alloc(&to->memory, 1, sizeof *p, err);
    if (!p) return false;
    *p = (patched_tensor){{make_patched}, set, w};
    return add_deferred(to, w->name, s, &p->bytes, err);
}

// Our networks have a linear layer wherever PyTorch has a 1x1 convolution.
static bool is_convolution(const model *m, part_id part, const char *name, bool original) {
    if (is_vae(part)) return original || !strstr(name, ".attentions.");
    const bool projection = ends_with(name, ".proj_in.weight") || ends_with(name, ".proj_out.weight");
    const unet_config *u = is_controlnet(part) ? &m->controls[part - PART_CONTROLNET].body : &m->unet;
    return !is_text_encoder(part) && (ends_with(name, ".conv_shortcut.weight") || starts_with(name, "controlnet_") ||
                                      (projection && !u->linear_projection));
}

static bool export_weight_as(const weight_set *set, const stored_weight *w, const tensor_view *view, checkpoint *to,
                             gesso_error *err) {
    if (w->patches || view->type.layout == LAYOUT_QUADS) return add_patched(to, set, w, view->type.shape, err);
    // The writer evicts what it has read, which a refitted weight would not survive.
    if (w->replacement) return join(to, w->name, view->type.shape, view, 1, false, err);
    return checkpoint_add(to, w->name, view, err);
}

static bool export_part(const model *m, part_id id, bool original, checkpoint *to, gesso_error *err) {
    const weight_set *set = &m->parts[id].weights;
    for (const stored_weight *w = set->items; w < set->items + set->count; w++) {
        tensor_view view = w->source;
        shape *s = &view.type.shape;
        *s = w->type.shape;
        if (s->rank == 2 && is_convolution(m, id, w->name, original)) *s = SHAPE(s->dims[0], s->dims[1], 1, 1);
        if (!export_weight_as(set, w, &view, to, err)) return false;
    }
    return true;
}

bool export_component(const model *m, part_id component, bool original, checkpoint *to, gesso_error *err) {
    for (part_id id = 0; id < PART_COUNT; id++)
        if (component_of(id) == component && m->parts[id].present && !export_part(m, id, original, to, err))
            return false;
    return true;
}

bool has_component(const model *m, part_id component) {
    for (part_id id = 0; id < PART_COUNT; id++)
        if (component_of(id) == component && m->parts[id].present) return true;
    return false;
}

part_id lone_component(const model *m) {
    part_id found = PART_COUNT;
    for (part_id id = 0; id < PART_COUNT; id++) {
        if (!has_component(m, id)) continue;
        if (found != PART_COUNT) return PART_COUNT;
        found = id;
    }
    return found;
}
