#include "runtime/weights.h"

#include "base/file.h"
#include "base/pages.h"
#include "runtime/pack.h"

#include <stdlib.h>
#include <string.h>

const char *role_name(weight_role role) {
    static const char *const names[ROLE_COUNT] = {"kernel", "bias", "scale", "shift", "constant"};
    return names[role];
}

void weights_init(weight_set *set, const char *name, dtype precision, source_lookup find_source, const void *files) {
    *set = (weight_set){.name = name, .precision = precision, .find_source = find_source, .files = files};
    pthread_mutex_init(&set->lock, NULL);
}

void weights_free(weight_set *set) {
    for (int i = 0; i < set->count; i++) free(set->items[i].replacement);
    pages_free(set->pages, set->page_bytes);
    arena_free(&set->memory);
    pthread_mutex_destroy(&set->lock);
}

stored_weight *weights_find(const weight_set *set, const char *name) {
    const int index = map_get_name(&set->by_name, name);
    return index == MAP_ABSENT ? NULL : &set->items[index];
}

static bool check_source(const stored_weight *w, const tensor_view *view, gesso_status status, gesso_error *err) {
    const tensor_type *source = &view->type;
    if (!dtype_is_float(source->dtype))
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
    stored_weight w = {
        .name = arena_copy(&set->memory, name, strlen(name), err),
        .role = role,
        .type = {large ? set->precision : DTYPE_F32, role == ROLE_KERNEL ? LAYOUT_PANELS : LAYOUT_PLAIN, *s}};
    if (!w.name || !set->find_source(set->files, name, &w.source, err) ||
        !check_source(&w, &w.source, GESSO_BAD_FILE, err))
        return false;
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
    if (!w->replacement) tensor_evict(&w->source);
}

bool weight_store(const stored_weight *w, void *to, pool *threads, gesso_error *err) {
    const bool ok = pack_weight(&(tensor_view){w->type, to}, &w->source, w->name, threads, err);
    evict_source(w);
    return ok || (w->may_be_nan && err->status == GESSO_NOT_FINITE);
}

static void unload(weight_set *set) {
    pages_free(set->pages, set->page_bytes);
    set->pages = NULL;
    for (stored_weight *w = set->items; w < set->items + set->count; w++) {
        evict_source(w);
        w->data = NULL;
    }
}

static bool load(weight_set *set, pool *threads, const observer *o, gesso_error *err) {
    set->page_bytes = 0;
    for (int i = 0; i < set->count; i++)
        set->page_bytes += is_used_in_place(&set->items[i]) ? 0 : room_for(&set->items[i]);
    char *next = set->pages = pages_alloc(set->page_bytes, err);
    if (!next) return false;
    const int64_t total = (int64_t)weights_bytes(set);
    int64_t done = 0;
    for (stored_weight *w = set->items; w < set->items + set->count; w++) {
        report_progress(o, GESSO_STAGE_LOAD, set->name, done, total);
        if (!may_continue(o, err)) return false;
        done += (int64_t)type_bytes(&w->type);
        w->data = is_used_in_place(w) ? w->source.data : next;
        if (is_used_in_place(w)) {
            if (w->role == ROLE_KERNEL && !w->replacement) file_populate(w->data, type_bytes(&w->type));
            continue;
        }
        if (!weight_store(w, next, threads, err)) return FAIL_WITHIN(err, "%s", set->name);
        next += room_for(w);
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

bool weights_are_held(weight_set *set) {
    pthread_mutex_lock(&set->lock);
    const bool held = set->holders > 0;
    pthread_mutex_unlock(&set->lock);
    return held;
}

static bool check_update(const weight_update *u, gesso_error *err) {
    const stored_weight *w = weights_find(u->set, u->name);
    if (!w) return FAIL(err, GESSO_INVALID_ARGUMENT, "%s has no weight called %s", u->set->name, u->name);
    return check_source(w, &u->values, GESSO_INVALID_ARGUMENT, err);
}

static bool pack_update(const weight_update *u, void **packed, pool *threads, gesso_error *err) {
    const stored_weight *w = weights_find(u->set, u->name);
    *packed = aligned_alloc(CACHE_LINE, room_for(w));
    if (!*packed) return FAIL_MEMORY(err);
    const bool ok = pack_weight(&(tensor_view){w->type, *packed}, &u->values, w->name, threads, err);
    if (u->mapped) tensor_evict(&u->values);
    return ok;
}

static void apply_update(const weight_update *u, void *packed) {
    stored_weight *w = weights_find(u->set, u->name);
    evict_source(w);
    free(w->replacement);
    w->replacement = packed;
    w->source = (tensor_view){w->type, packed};
    if (w->data) w->data = packed;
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
