#include "runtime/weights.h"

#include "base/file.h"
#include "base/pages.h"
#include "base/quads.h"
#include "runtime/accelerator.h"
#include "runtime/pack.h"

#include <stdlib.h>
#include <string.h>

const char *role_name(weight_role role) {
    static const char *const names[ROLE_COUNT] = {"kernel", "bias", "scale", "shift", "constant", "parameter"};
    return names[role];
}

void weights_init(weight_set *set, const char *name, dtype precision, source_lookup find_source, const void *files) {
    *set = (weight_set){.name = name, .precision = precision, .find_source = find_source, .files = files};
    pthread_mutex_init(&set->lock, NULL);
}

static void free_pages(weight_pages *pages) {
    pages_free(pages->start, pages->size);
    *pages = (weight_pages){0};
}

void weights_free(weight_set *set) {
    forget_lodgers(set);
    for (int i = 0; i < set->count; i++) free(set->items[i].replacement);
    free_pages(&set->originals);
    free_pages(&set->overlay);
    arena_free(&set->memory);
    pthread_mutex_destroy(&set->lock);
}

stored_weight *weights_find(const weight_set *set, const char *name) {
    const int index = map_get_name(&set->by_name, name);
    return index == MAP_ABSENT ? NULL : &set->items[index];
}

static bool check_source(const stored_weight *w, const tensor_view *view, gesso_status status, gesso_error *err) {
    const tensor_type *source = &view->type;
    const bool in_quads = source->layout == LAYOUT_QUADS && source->dtype == DTYPE_I8 && source->shape.rank == 2;
    if (source->layout == LAYOUT_QUADS ? !in_quads : !dtype_is_float(source->dtype))
        return FAIL(err, status, "the weight %s has a number type that cannot be used: %s", w->name,
                    tensor_type_name(view));
    if (!shape_matches(&source->shape, &w->type.shape))
        return FAIL(err, status, "the weight %s is %s, but the network needs %s", w->name,
                    label_shape(&source->shape).chars, label_shape(&w->type.shape).chars);
    if (source->layout == LAYOUT_PANELS && !type_equal(source, &w->type))
        return FAIL(err, status, "the weight %s has a number type or layout that cannot be used", w->name);
    return true;
}

static bool add_weight(weight_set *set, const char *name, weight_role role, const shape *s, gesso_error *err) {
    const bool large = role == ROLE_KERNEL || role == ROLE_CONSTANT;
    const dtype floats = set->precision == DTYPE_I8 ? DTYPE_F16 : set->precision;
    stored_weight w = {.name = arena_copy(&set->memory, name, strlen(name), err),
                       .role = role,
                       .mapped = !set->in_memory,
                       .type = {large ? floats : DTYPE_F32, role == ROLE_KERNEL ? LAYOUT_PANELS : LAYOUT_PLAIN, *s}};
    if (!w.name || !set->find_source(set->files, name, &w.source, err) ||
        !check_source(&w, &w.source, GESSO_BAD_FILE, err))
        return false;
    if (set->precision == DTYPE_I8 && role == ROLE_KERNEL && s->rank == 2 && s->dims[1] <= MAX_QUAD_INPUTS &&
        set->choose_int8(set->chooser, &w))
        w.type = (tensor_type){DTYPE_I8, LAYOUT_QUADS, *s};
    stored_weight *items = arena_grow(&set->memory, set->items, set->count, sizeof w, err);
    if (!items || !map_put_name(&set->by_name, &set->memory, w.name, set->count, err)) return false;
    set->items = items;
    set->items[set->count++] = w;
    return true;
}

bool weights_declare(void *set, const char *name, weight_role role, tensor_type *type, gesso_error *err) {
    if (!weights_find(set, name) && !add_weight(set, name, role, &type->shape, err)) return false;
    *type = weights_find(set, name)->type; // if a later build expected another shape, its shape rules will say so
    return true;
}

size_t weights_bytes(const weight_set *set) {
    size_t total = 0;
    for (int i = 0; i < set->count; i++) total += type_bytes(&set->items[i].type);
    return total;
}

static bool is_used_in_place(const stored_weight *w) {
    return type_equal(&w->source.type, &w->type) && (uintptr_t)w->source.data % sizeof(float) == 0;
}

static size_t room_for(const stored_weight *w) {
    return round_up((int64_t)type_bytes(&w->type), CACHE_LINE);
}

static void evict_source(const stored_weight *w) {
    if (w->mapped && !w->replacement) tensor_evict(&w->source);
}

// Patches are merged in fp32, and the sum is rounded once.
static bool store_int8(const stored_weight *w, const tensor_view *source, const weight_patch *patches, void *to,
                       merger m, gesso_error *err) {
    const tensor_view stored = {w->type, to};
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): only an absent tensor has no data
    if (!patches && type_equal(&source->type, &w->type)) return memcpy(to, source->data, type_bytes(&w->type));
    tensor_view wide = {{DTYPE_F32, LAYOUT_PANELS, w->type.shape}};
    const bool ok = (wide.data = pages_alloc(type_bytes(&wide.type), err)) &&
                    pack_weight(&wide, source, w->name, m.threads, err) &&
                    (!patches || patches_merge(patches, &wide, wide.data, w->name, m, err)) &&
                    quantise_kernel(&stored, wide.data, &w->smoothing, source->type.layout == LAYOUT_QUADS, w->name,
                                    m.threads, err);
    pages_free(wide.data, type_bytes(&wide.type));
    return ok;
}

static bool store_original(const stored_weight *w, void *to, pool *threads, gesso_error *err) {
    const bool ok = pack_weight(&(tensor_view){w->type, to}, &w->source, w->name, threads, err);
    evict_source(w);
    return ok || (w->may_be_nan && err->status == GESSO_NOT_FINITE);
}

static bool store_patched(const stored_weight *w, const weight_patch *patches, void *to, merger m, gesso_error *err) {
    if (w->type.dtype == DTYPE_I8) {
        const bool ok = store_int8(w, &w->source, patches, to, m, err);
        evict_source(w);
        return ok;
    }
    if (!patches) return store_original(w, to, m.threads, err);
    const bool in_place = is_used_in_place(w);
    const void *from = in_place ? w->source.data : w->original;
    if (!from && !store_original(w, to, m.threads, err)) return false;
    if (in_place && !w->replacement) file_populate(from, type_bytes(&w->type));
    const bool ok = patches_merge(patches, &(tensor_view){w->type, to}, from ? from : to, w->name, m, err);
    if (in_place) evict_source(w);
    return ok;
}

bool weight_store(const weight_set *set, const stored_weight *w, void *to, pool *threads, gesso_error *err) {
    return store_patched(w, w->patches, to, (merger){set->patch_isa, threads}, err);
}

bool weight_quantise(const weight_set *set, const stored_weight *w, const smoothing *s, void *to, pool *threads,
                     gesso_error *err) {
    stored_weight narrow = *w;
    narrow.type = (tensor_type){DTYPE_I8, LAYOUT_QUADS, w->type.shape};
    narrow.smoothing = *s;
    return weight_store(set, &narrow, to, threads, err);
}

const void *weight_borrow(const weight_set *set, const stored_weight *w, void *room, pool *threads, gesso_error *err) {
    if (w->data) return w->data;
    if (is_used_in_place(w) && !w->patches) return w->source.data;
    return weight_store(set, w, room, threads, err) ? room : NULL;
}

void weight_return(const stored_weight *w) {
    if (!w->data) evict_source(w);
}

bool weight_read_patched(const weight_set *set, const stored_weight *w, float *to, gesso_error *err) {
    stored_weight wide = *w;
    wide.type.dtype = DTYPE_F32;
    if (wide.type.layout == LAYOUT_QUADS) wide.type.layout = LAYOUT_PANELS;
    wide.original = NULL;
    const tensor_view stored = {wide.type, allocate(type_bytes(&wide.type), 1, err)};
    pool *thread = stored.data ? pool_create(1, err) : NULL;
    const bool ok = thread && weight_store(set, &wide, stored.data, thread, err);
    if (ok) tensor_read(&stored, 0, element_count(&stored), DTYPE_F32, to);
    pool_destroy(thread);
    free(stored.data);
    return ok;
}

static void unload(weight_set *set) {
    free_pages(&set->originals);
    free_pages(&set->overlay);
    for (stored_weight *w = set->items; w < set->items + set->count; w++) {
        evict_source(w);
        w->data = w->original = NULL;
    }
}

static bool take_pages(weight_pages *pages, gesso_error *err) {
    return !pages->size || (pages->start = pages_alloc(pages->size, err));
}

static bool load(weight_set *set, pool *threads, const observer *o, gesso_error *err) {
    for (const stored_weight *w = set->items; w < set->items + set->count; w++) {
        if (w->patches)
            set->overlay.size += room_for(w);
        else if (!is_used_in_place(w))
            set->originals.size += room_for(w);
    }
    if (!take_pages(&set->originals, err) || !take_pages(&set->overlay, err)) return false;
    char *next_original = set->originals.start, *next_patched = set->overlay.start;
    const int64_t total = (int64_t)weights_bytes(set);
    int64_t done = 0;
    for (stored_weight *w = set->items; w < set->items + set->count; w++) {
        report_progress(o, GESSO_STAGE_LOAD, set->name, done, total);
        if (!may_continue(o, err)) return false;
        done += (int64_t)type_bytes(&w->type);
        if (is_used_in_place(w)) w->data = w->original = w->source.data;
        if (w->original && !w->patches) {
            if (w->role == ROLE_KERNEL && !w->replacement) file_populate(w->data, type_bytes(&w->type));
            continue;
        }
        char **next = w->patches ? &next_patched : &next_original;
        if (!store_patched(w, w->patches, *next, (merger){set->patch_isa, threads}, err))
            return FAIL_WITHIN(err, "%s", set->name);
        w->data = *next;
        if (!w->patches) w->original = w->data;
        *next += room_for(w);
    }
    report_progress(o, GESSO_STAGE_LOAD, set->name, total, total);
    return true;
}

bool weights_hold(weight_set *set, pool *threads, const observer *o, gesso_error *err) {
    pthread_mutex_lock(&set->lock);
    const bool ok = set->holders > 0 || load(set, threads, o, err);
    if (ok)
        set->holders++;
    else
        unload(set);
    pthread_mutex_unlock(&set->lock);
    return ok;
}

void weights_release(weight_set *set) {
    pthread_mutex_lock(&set->lock);
    if (--set->holders == 0) unload(set);
    pthread_mutex_unlock(&set->lock);
}

bool weights_hold_for_stage(weight_set *set, pool *threads, const observer *o, gesso_error *err) {
    return set->home.card || weights_hold(set, threads, o, err);
}

void weights_release_after_stage(weight_set *set) {
    if (!set->home.card) weights_release(set);
}

bool weights_are_held(weight_set *set) {
    pthread_mutex_lock(&set->lock);
    const bool held = set->holders > 0;
    pthread_mutex_unlock(&set->lock);
    return held;
}

static bool belongs_in_overlay(const set_patches *change, int index) {
    return change->lists[index] || !change->set->items[index].original;
}

static bool make_overlay(const set_patches *change, weight_pages *overlay, merger m, const observer *o,
                         gesso_error *err) {
    weight_set *set = change->set;
    for (int i = 0; i < set->count; i++) overlay->size += belongs_in_overlay(change, i) ? room_for(&set->items[i]) : 0;
    if (!take_pages(overlay, err)) return false;
    char *next = overlay->start;
    for (int i = 0; i < set->count; i++) {
        if (!belongs_in_overlay(change, i)) continue;
        if (!may_continue(o, err) || !store_patched(&set->items[i], change->lists[i], next, m, err)) return false;
        next += room_for(&set->items[i]);
    }
    return true;
}

// Leaves the older overlay in `overlay`.
static void swap_overlay(const set_patches *change, weight_pages *overlay, const instruction_set *isa) {
    weight_set *set = change->set;
    const weight_pages older = set->overlay;
    set->overlay = *overlay;
    *overlay = older;
    char *next = set->overlay.start;
    for (int i = 0; i < set->count; i++) {
        stored_weight *w = &set->items[i];
        w->version += w->patches || change->lists[i];
        w->patches = change->lists[i];
        w->data = w->original;
        if (!set->holders || !belongs_in_overlay(change, i)) continue;
        w->data = next;
        next += room_for(w);
    }
    set->patch_isa = isa;
    set->generation++;
}

bool weights_patch(const set_patches *changes, int count, merger m, const observer *o, gesso_error *err) {
    weight_pages *overlays = allocate(count, sizeof *overlays, err);
    if (!overlays) return false;
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = !weights_are_held(changes[i].set) || make_overlay(&changes[i], &overlays[i], m, o, err);
    for (int i = 0; i < count; i++) {
        if (ok) swap_overlay(&changes[i], &overlays[i], m.isa);
        free_pages(&overlays[i]);
    }
    free(overlays);
    return ok;
}

static bool check_update(const weight_update *u, gesso_error *err) {
    const stored_weight *w = weights_find(u->set, u->name);
    if (!w) return FAIL(err, GESSO_INVALID_ARGUMENT, "%s has no weight called %s", u->set->name, u->name);
    if (w->patches)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "%s changes the weight %s; take it off before replacing that",
                    w->patches->origin, w->name);
    return check_source(w, &u->values, GESSO_INVALID_ARGUMENT, err);
}

static bool pack_update(const weight_update *u, void **packed, pool *threads, gesso_error *err) {
    const stored_weight *w = weights_find(u->set, u->name);
    *packed = aligned_alloc(CACHE_LINE, room_for(w));
    if (!*packed) return FAIL_MEMORY(err);
    const bool ok = w->type.dtype == DTYPE_I8
                        ? store_int8(w, &u->values, NULL, *packed, (merger){.threads = threads}, err)
                        : pack_weight(&(tensor_view){w->type, *packed}, &u->values, w->name, threads, err);
    if (u->mapped) tensor_evict(&u->values);
    return ok;
}

static void apply_update(const weight_update *u, void *packed) {
    stored_weight *w = weights_find(u->set, u->name);
    evict_source(w);
    free(w->replacement);
    w->replacement = packed;
    w->source = (tensor_view){w->type, packed};
    if (w->data) w->data = w->original = packed;
    w->version++;
    u->set->generation++;
}

bool weights_refit(const weight_update *updates, size_t count, pool *threads, gesso_error *err) {
    void **packed = allocate(count, sizeof *packed, err);
    if (!packed) return false;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) ok = check_update(&updates[i], err);
    for (size_t i = 0; ok && i < count; i++) ok = pack_update(&updates[i], &packed[i], threads, err);
    for (size_t i = 0; i < count; i++) {
        if (ok)
            apply_update(&updates[i], packed[i]);
        else
            free(packed[i]);
    }
    free(packed);
    return ok;
}
