// A network's weights: where each comes from, the form in which it is stored, and whether it is in memory.
#pragma once

#include "backends/backend.h"
#include "base/map.h"
#include "ir/builder.h"

#include <pthread.h>

typedef struct {
    const char *name;
    weight_role role;
    tensor_type type;   // as stored
    tensor_view source; // in a mapped file, or in `replacement`; used where it lies if it is already of that type
    void *replacement;
    bool may_be_nan; // since only outputs that few callers want depend on it
    void *data;      // while the set is held
} stored_weight;

// Gives the tensor that a model's files have under this name.
typedef bool (*source_lookup)(const void *files, const char *name, tensor_view *source, gesso_error *err);

typedef struct {
    const char *name;
    dtype precision; // of kernels and tables; vectors are always fp32
    source_lookup find_source;
    const void *files;

    stored_weight *items;
    int count;
    map by_name;
    arena memory;

    pthread_mutex_t lock;
    int holders;
    void *pages;
    size_t page_bytes;
    uint64_t generation; // grows when a held weight moves
} weight_set;

void weights_init(weight_set *set, const char *name, dtype precision, source_lookup find_source, const void *files);
void weights_free(weight_set *set);

// A weight_lookup. The first build of a network declares its weights; later builds only find them.
bool weights_declare(void *set, const char *name, weight_role role, tensor_type *type, gesso_error *err);
stored_weight *weights_find(const weight_set *set, const char *name);
size_t weights_bytes(const weight_set *set);
bool weights_are_held(weight_set *set);

// The weights are in memory while anyone holds them.
bool weights_hold(weight_set *set, pool *threads, const observer *o, gesso_error *err);
void weights_release(weight_set *set);

// Writes a weight in its stored form, without holding the set.
bool weight_store(const stored_weight *w, void *to, pool *threads, gesso_error *err);

typedef struct {
    weight_set *set;
    const char *name;
    tensor_view values;
    bool mapped; // so that its pages can be given back once read
} weight_update;

// Makes every update or none.
bool weights_refit(const weight_update *updates, size_t count, pool *threads, gesso_error *err);

const char *role_name(weight_role role);
