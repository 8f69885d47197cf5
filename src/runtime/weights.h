// A network's weights: where each comes from, the form in which it is stored, and whether it is in memory.
#pragma once

#include "base/map.h"
#include "ir/builder.h"
#include "runtime/patch.h"
#include "runtime/quantise.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    const char *name;
    weight_role role;
    tensor_type type;   // as stored
    tensor_view source; // in a mapped file, or in `replacement`; used where it lies if it is already of that type
    void *replacement;
    bool mapped;
    bool may_be_nan;     // since only outputs that few callers want depend on it
    smoothing smoothing; // if it is stored in int8
    const weight_patch *patches;
    uint64_t version; // grows when its values change
    // While the set is held.
    void *data;
    void *original; // the stored form without patches; NULL if that is not in memory
} stored_weight;

typedef struct {
    char *start;
    size_t size;
} weight_pages;

typedef struct accelerator accelerator;
typedef struct lodger lodger;

// Where a set's networks run.
typedef struct {
    accelerator *card; // NULL: on the CPU
    dtype arithmetic;  // of the products there
    bool may_round;    // fp32 products to 11 bits
    int moves;         // grows when the rest changes, which outdates the plans
} weight_home;

// Gives the tensor that a model's files have under this name.
typedef bool (*source_lookup)(const void *files, const char *name, tensor_view *source, gesso_error *err);

// Says whether a linear layer's kernel is to be stored in int8, and may set its smoothing.
typedef bool (*int8_choice)(const void *chooser, stored_weight *w);

typedef struct {
    const char *name;
    dtype precision; // of kernels and tables; vectors are always fp32. With int8, those that are not chosen are fp16
    int8_choice choose_int8;
    const void *chooser;
    source_lookup find_source;
    const void *files;
    bool in_memory; // its sources are not in mapped files

    stored_weight *items;
    int count;
    map by_name;
    arena memory;

    pthread_mutex_t lock;
    int holders;
    weight_pages originals; // of the weights that cannot be used where they lie
    weight_pages overlay;   // of those that have patches, or had them when the set was loaded
    uint64_t generation;    // grows when a held weight moves
    const instruction_set *patch_isa;

    weight_home home;
    lodger *lodgers;    // its copies on cards
    atomic_int running; // how many plans of its own networks are started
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

// The same for a stage that starts several plans. A card keeps its weights unasked.
bool weights_hold_for_stage(weight_set *set, pool *threads, const observer *o, gesso_error *err);
void weights_release_after_stage(weight_set *set);

// With the set's lock: a weight's stored form, with its patches, where it already is or else in `room`.
const void *weight_borrow(const weight_set *set, const stored_weight *w, void *room, pool *threads, gesso_error *err);
void weight_return(const stored_weight *w);
// Writes a weight in its stored form, with its patches, without holding the set.
bool weight_store(const weight_set *set, const stored_weight *w, void *to, pool *threads, gesso_error *err);
// Likewise, as int8 with this smoothing, whatever its own type is.
bool weight_quantise(const weight_set *set, const stored_weight *w, const smoothing *s, void *to, pool *threads,
                     gesso_error *err);
// Writes its source's values plus its patches, in fp32 and in C order.
bool weight_read_patched(const weight_set *set, const stored_weight *w, float *to, gesso_error *err);

typedef struct {
    weight_set *set;
    const weight_patch **lists; // one for each of its weights
} set_patches;

// Replaces the patches of every set or of none. They are merged now where a set is held, and otherwise as it loads.
bool weights_patch(const set_patches *changes, int count, merger m, const observer *o, gesso_error *err);

typedef struct {
    weight_set *set;
    const char *name;
    tensor_view values;
    bool mapped; // so that its pages can be given back once read
} weight_update;

// Makes every update or none. A weight that has patches cannot be replaced.
bool weights_refit(const weight_update *updates, size_t count, pool *threads, gesso_error *err);

const char *role_name(weight_role role);
