// The small files of a diffusers pipeline. They say all that gesso knows of a model, so an override is an edit here.
#pragma once

#include "base/arena.h"
#include "formats/json.h"

#define INDEX_DOCUMENT "model_index.json"
#define SCHEDULER_DOCUMENT "scheduler/scheduler_config.json"
#define LOW_RES_DOCUMENT "low_res_scheduler/scheduler_config.json"

// Those that belong to no part.
extern const char *const PIPELINE_DOCUMENTS[3];

typedef struct {
    const char *name; // as in a diffusers pipeline
    const char *path; // for messages
    bytes content;
} document;

// A zeroed set is an empty one.
typedef struct {
    document *items;
    int count;
    arena memory;
} document_set;

// NULL if there is none of that name.
const document *documents_find(const document_set *set, const char *name);
// Replaces any of the same name. The content is not copied.
bool documents_put(document_set *set, const char *name, const char *path, bytes content, gesso_error *err);
// An absent document is an empty object.
json_t *documents_parse(const document_set *set, const char *name, gesso_error *err);
// These take over their JSON value, which is NULL if memory ran out.
bool documents_replace(document_set *set, const char *name, json_t *root, gesso_error *err);
// Sets some keys of a document, which is made if it is absent.
bool documents_update(document_set *set, const char *name, json_t *changes, gesso_error *err);
// The same, but an absent document stays so.
bool documents_amend(document_set *set, const char *name, json_t *changes, gesso_error *err);
void documents_free(document_set *set);

// Both take any value, or NULL, and give "" or 0 where there is nothing suitable.
const char *string_at(const json_t *object, const char *key);
int int_at(const json_t *object, const char *key);
