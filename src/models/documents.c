#include "models/documents.h"

#include "base/text.h"

#include <stdlib.h>

const char *const PIPELINE_DOCUMENTS[] = {INDEX_DOCUMENT, SCHEDULER_DOCUMENT, LOW_RES_DOCUMENT};

const document *documents_find(const document_set *set, const char *name) {
    for (int i = 0; i < set->count; i++)
        if (same_string(set->items[i].name, name)) return &set->items[i];
    return NULL;
}

bool documents_put(document_set *set, const char *name, const char *path, bytes content, gesso_error *err) {
    const document d = {arena_format(&set->memory, err, "%s", name), arena_format(&set->memory, err, "%s", path),
                        content};
    if (!d.name || !d.path) return false;
    const document *old = documents_find(set, name);
    document *items = old ? set->items : arena_grow(&set->memory, set->items, set->count, sizeof d, err);
    if (!items) return false;
    set->items = items;
    items[old ? old - items : set->count++] = d;
    return true;
}

json_t *documents_parse(const document_set *set, const char *name, gesso_error *err) {
    const document *d = documents_find(set, name);
    if (d) return json_read_object(d->content, d->path, err);
    json_t *empty = json_object();
    return empty ? empty : NULL_AFTER(FAIL_MEMORY(err));
}

bool documents_replace(document_set *set, const char *name, json_t *root, gesso_error *err) {
    char *dumped = json_print(root, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    json_decref(root);
    if (!dumped) return FAIL_MEMORY(err);
    const char *kept = arena_format(&set->memory, err, "%s\n", dumped);
    free(dumped);
    const document *old = documents_find(set, name);
    return kept && documents_put(set, name, old ? old->path : name, (bytes){(const uint8_t *)kept, strlen(kept)}, err);
}

bool documents_update(document_set *set, const char *name, json_t *changes, gesso_error *err) {
    json_t *root = documents_parse(set, name, err);
    const bool ok = root && (json_object_update(root, changes) == 0 || FAIL_MEMORY(err)) &&
                    documents_replace(set, name, json_incref(root), err);
    json_decref(root);
    json_decref(changes);
    return ok;
}

bool documents_amend(document_set *set, const char *name, json_t *changes, gesso_error *err) {
    if (documents_find(set, name)) return documents_update(set, name, changes, err);
    json_decref(changes);
    return true;
}

void documents_free(document_set *set) {
    arena_free(&set->memory);
    *set = (document_set){0};
}

const char *string_at(const json_t *object, const char *key) {
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "";
}

int int_at(const json_t *object, const char *key) {
    return (int)clamp64(json_integer_value(json_object_get(object, key)), -INT32_MAX, INT32_MAX);
}
