// The models that a request may name. A request chooses among these, and never spells a path.
#pragma once

#include "common.h"

#include <pthread.h>
#include <sys/stat.h>

#define WEIGHT_EXTENSIONS "safetensors|ckpt|pt|pth|bin|gguf|gesso|onnx"

typedef enum { ROLE_MODEL, ROLE_VAE, ROLE_CONTROL_NET, ROLE_UPSCALER, ROLE_NONE } role;

// Once it has been handed out, an entry lasts as long as the catalog, and only the catalog's own fields change.
typedef struct entry {
    role role;
    char *name;   // in UTF-8: its place in the folder, without the extension
    char *source; // for gesso_open
    char *fault;  // why it cannot be used, or NULL
    bool by_flag; // not from the folder
    bool is_main; // the one that -m names

    char family[32], summary[256];
    int width, height, clip_skip, own_nets;
    bool encodes;
    int steps; // these four suit a distilled model, and are otherwise 0 or empty
    float cfg_scale;
    char sampler[32], schedule[32];

    // The catalog's own.
    struct entry *next;
    const char *alias; // its name in the folder, where a flag names a file there
    struct stat file;
    bool present;
} entry;

typedef struct {
    const entry *model;
    const entry *vae; // NULL: the model's own, or that of --vae
    int clip_skip;    // 0: likewise
} model_choice;

static inline bool is_same_choice(model_choice a, model_choice b) {
    return a.model == b.model && a.vae == b.vae && a.clip_skip == b.clip_skip;
}

typedef struct {
    entry **items;
    size_t count, capacity;
} entry_array;

typedef struct {
    pthread_mutex_t lock;
    entry *entries; // in the order of their names
    // The folder's other files, in the order of their paths. There may be thousands: LoRAs, notes and pictures.
    entry_array unusable;
    char folder[PATH_BYTES]; // empty if there is none
} catalog;

// ---- entry.c ----

entry *entry_create(const char *source, const char *name);
void entry_free(entry *e);
// Opens the entry as if it had the role that it is given, and notes the role that it has. `observer` may be NULL.
gesso_status entry_examine(const server *s, entry *e, const gesso_open_options *observer, gesso_error *error);
// Notes the role or the fault of what was found in the folder. Returns whether it was meant as a model.
bool entry_classify(const server *s, entry *e);
// Whether such flags as --vae and --lora hold for this entry.
bool flags_describe(const server *s, const entry *e);
// How to open an entry's model. It has no callbacks.
gesso_open_options opening_of(const server *s, const entry *e);
json_t *entry_name(const entry *e);
// The name of a model's own ControlNet, or NULL past the last.
const char *own_net_name(const entry *model, int index);

// ---- catalog.c ----

// Takes in what the flags name, and the folder, and says which model comes first. `observer` brings the callbacks.
gesso_status catalog_open(server *s, const gesso_open_options *observer, const entry **first, gesso_error *error);
void catalog_close(catalog *c);

// Also takes a file's name, with or without its folders, and A1111's "name [hash]". Looks at the folder afresh.
const entry *catalog_find(server *s, role r, const char *name, const char *field, problem *p);
// An array of what `describe` makes of each entry, in the order of their names. Looks afresh too.
json_t *catalog_list(server *s, role r, json_t *(*describe)(const entry *e));

// ---- listing.c ----

// Arrays of the LoRAs or embeddings in a folder, which may be NULL, and of the samplers or schedules.
json_t *list_addons(const char *folder, json_t *(*describe)(const char *name, const char *path));
json_t *lora_name(const char *name, const char *path);
json_t *embedding_word(const char *name, const char *path);
json_t *list_choices(bool (*get)(size_t index, gesso_choice *choice), json_t *(*describe)(const gesso_choice *c));
