#include "state.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { MAX_DEPTH = 8 };

static const char *const ROLE_TITLES[] = {"model", "VAE", "ControlNet", "upscaler"};

static bool is_taken(const catalog *c, const char *name) {
    for (const entry *e = c->entries; e; e = e->next)
        if (e->present && strcmp(e->name, name) == 0) return true;
    return false;
}

// Where two files differ only in their extensions, the second keeps its own.
static void cut_extension(const catalog *c, entry *e) {
    char *dot = (char *)extension_among(e->name, WEIGHT_EXTENSIONS);
    if (!dot) return;
    *dot = 0;
    if (e->role != ROLE_NONE && is_taken(c, e->name)) *dot = '.';
}

// What a flag names comes before another of that name, and so is found first.
static void offer(catalog *c, entry *e) {
    cut_extension(c, e);
    entry **place = &c->entries;
    while (*place && strcasecmp((*place)->name, e->name) < 0) place = &(*place)->next;
    while (*place && !e->by_flag && strcasecmp((*place)->name, e->name) == 0) place = &(*place)->next;
    e->next = *place;
    *place = e;
}

static void push(entry_array *a, entry *e) {
    if (a->count == a->capacity) {
        const size_t capacity = 2 * a->capacity + 16;
        entry **grown = (entry **)realloc((void *)a->items, capacity * sizeof(entry *));
        if (!grown) {
            entry_free(e); // the next look at the folder finds it again
            return;
        }
        a->items = grown;
        a->capacity = capacity;
    }
    a->items[a->count++] = e;
}

// ---- The folder ----

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_unchanged(const entry *e, const char *path, const struct stat *now) {
    return is_same_file(&e->file, now) && strcmp(e->source, path) == 0 && e->file.st_size == now->st_size &&
           e->file.st_mtim.tv_sec == now->st_mtim.tv_sec && e->file.st_mtim.tv_nsec == now->st_mtim.tv_nsec;
}

// Where a flag names a file of the folder, that entry stands for it.
static entry *offered_entry(const catalog *c, const char *path, const struct stat *file) {
    entry *found = NULL;
    for (entry *e = c->entries; e; e = e->next) {
        if (e->by_flag && is_same_file(&e->file, file)) return e;
        if (is_unchanged(e, path, file)) found = e;
    }
    return found;
}

static int by_source(const void *a, const void *b) {
    return strcmp((*(entry *const *)a)->source, (*(entry *const *)b)->source);
}

static entry *unusable_entry(const catalog *c, const char *path, const struct stat *file) {
    const entry *key = &(entry){.source = (char *)path};
    const entry_array *all = &c->unusable;
    if (!all->count) return NULL;
    entry **found = (entry **)bsearch(&key, all->items, all->count, sizeof(entry *), by_source);
    return found && is_unchanged(*found, path, file) ? *found : NULL;
}

static void take_in(server *s, const char *path, const struct stat *file, entry_array *fresh) {
    const catalog *c = &s->catalog;
    entry *known = offered_entry(c, path, file);
    if (!known) known = unusable_entry(c, path, file);
    // A folder's own time says nothing of a download that is going on inside, so a faulty one is tried again.
    if (known && !(known->role == ROLE_NONE && S_ISDIR(file->st_mode))) {
        known->present = true;
        return;
    }
    entry *e = entry_create(path, path + strlen(c->folder) + 1);
    if (!e) return;
    if (entry_classify(s, e) && e->fault && !known)
        server_log(s, GESSO_LOG_WARNING, "leaving out %s: %s", e->name, e->fault);
    push(fresh, e);
}

static bool is_model_folder(const char *folder) {
    static const char *const MARKS[] = {"model_index.json", "config.json", "unet.gesso", "unet/config.json",
                                        "unet/model.onnx"};
    char path[PATH_BYTES];
    for (size_t i = 0; i < COUNT_OF(MARKS); i++)
        if (snprintf(path, sizeof path, "%s/%s", folder, MARKS[i]) < PATH_BYTES && access(path, F_OK) == 0) return true;
    return false;
}

// The folders that lead to this one, since a link may lead back to any of them.
typedef struct trail {
    const struct trail *above;
    struct stat folder;
    int depth;
} trail;

static bool leads_back(const trail *t, const struct stat *folder) {
    while (t && !is_same_file(&t->folder, folder)) t = t->above;
    return t != NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): to MAX_DEPTH
static void walk(server *s, const char *folder, const trail *above, entry_array *fresh) {
    struct dirent **names;
    const int count = scandir(folder, &names, NULL, alphasort);
    for (int i = 0; i < count; free(names[i++])) {
        char path[PATH_BYTES];
        trail here = {above, .depth = above->depth + 1};
        if (*names[i]->d_name == '.' || snprintf(path, sizeof path, "%s/%s", folder, names[i]->d_name) >= PATH_BYTES ||
            stat(path, &here.folder) != 0)
            continue;
        const bool is_folder = S_ISDIR(here.folder.st_mode);
        if (is_folder ? is_model_folder(path) : S_ISREG(here.folder.st_mode))
            take_in(s, path, &here.folder, fresh);
        else if (is_folder && here.depth <= MAX_DEPTH && !leads_back(above, &here.folder))
            walk(s, path, &here, fresh);
    }
    if (count >= 0) free((void *)names);
}

// The unusable were never handed out, so nothing points at them.
static void forget_absent(entry_array *unusable) {
    size_t kept = 0;
    for (size_t i = 0; i < unusable->count; i++) {
        if (unusable->items[i]->present)
            unusable->items[kept++] = unusable->items[i];
        else
            entry_free(unusable->items[i]);
    }
    unusable->count = kept;
}

// Only new and changed files are opened. They get their names last, once it is known which names are taken.
static void refresh(server *s) {
    catalog *c = &s->catalog;
    if (!*c->folder) return;
    for (entry *e = c->entries; e; e = e->next) e->present = e->by_flag;
    for (size_t i = 0; i < c->unusable.count; i++) c->unusable.items[i]->present = false;
    trail top = {0};
    entry_array fresh = {0};
    if (stat(c->folder, &top.folder) == 0) walk(s, c->folder, &top, &fresh);
    forget_absent(&c->unusable);
    for (size_t i = 0; i < fresh.count; i++) {
        entry *e = fresh.items[i];
        if (e->role != ROLE_NONE) {
            offer(c, e);
        } else {
            cut_extension(c, e);
            push(&c->unusable, e);
        }
    }
    if (fresh.count && c->unusable.count) qsort(c->unusable.items, c->unusable.count, sizeof(entry *), by_source);
    free((void *)fresh.items);
}

// ---- Finding ----

// From the strictest way of matching to the loosest.
typedef enum { EXACTLY, IN_ANY_CASE, BY_LAST_PART, WAYS_TO_MATCH } matching;

static bool is_called(const char *own, const char *name, matching way) {
    if (way == EXACTLY) return strcmp(own, name) == 0;
    if (way == BY_LAST_PART) own = without_folders(own);
    const size_t length = strlen(own);
    return strncasecmp(own, name, length) == 0 &&
           (!name[length] || extension_among(name, WEIGHT_EXTENSIONS) == name + length);
}

typedef struct {
    const char *name;
    char without_hash[PATH_BYTES];
} wanted_name;

static wanted_name want(const char *name) {
    wanted_name wanted = {name};
    snprintf(wanted.without_hash, sizeof wanted.without_hash, "%s", name);
    char *hash = strrchr(wanted.without_hash, '[');
    if (hash && hash > wanted.without_hash && hash[-1] == ' ') hash[-1] = 0;
    return wanted;
}

static bool matches(const char *own, const wanted_name *wanted, matching way) {
    return own && (is_called(own, wanted->name, way) || is_called(own, wanted->without_hash, way));
}

static const entry *find(const catalog *c, role r, const char *name) {
    const wanted_name wanted = want(name);
    for (matching way = EXACTLY; way < WAYS_TO_MATCH; way++)
        for (const entry *e = c->entries; e; e = e->next)
            if (e->present && e->role == r && (matches(e->name, &wanted, way) || matches(e->alias, &wanted, way)))
                return e;
    return NULL;
}

static const entry *find_unusable(const catalog *c, const char *name) {
    const wanted_name wanted = want(name);
    for (matching way = EXACTLY; way < WAYS_TO_MATCH; way++)
        for (size_t i = 0; i < c->unusable.count; i++)
            if (matches(c->unusable.items[i]->name, &wanted, way)) return c->unusable.items[i];
    return NULL;
}

// Nothing that is new in the folder could be a better match than this.
static bool is_up_to_date(const entry *e, const char *name) {
    struct stat now;
    return e && strcmp(e->name, name) == 0 &&
           (e->by_flag || (stat(e->source, &now) == 0 && is_unchanged(e, e->source, &now)));
}

const entry *catalog_find(server *s, role r, const char *name, const char *field, problem *p) {
    pthread_mutex_lock(&s->catalog.lock);
    if (!is_up_to_date(find(&s->catalog, r, name), name)) refresh(s);
    const entry *found = find(&s->catalog, r, name);
    const entry *unusable = found ? NULL : find_unusable(&s->catalog, name);
    if (unusable && unusable->fault)
        problem_set(p, HTTP_UNPROCESSABLE, field, "%s cannot be used: %s", unusable->name,
                    for_client(s, unusable->fault).chars);
    else if (!found)
        problem_set(p, HTTP_NOT_FOUND, field, "this server has no %s called '%.200s'", ROLE_TITLES[r], name);
    pthread_mutex_unlock(&s->catalog.lock);
    return found;
}

json_t *catalog_list(server *s, role r, json_t *(*describe)(const entry *e)) {
    json_t *list = json_array();
    pthread_mutex_lock(&s->catalog.lock);
    refresh(s);
    for (const entry *e = s->catalog.entries; e; e = e->next)
        if (e->present && e->role == r) json_array_append_new(list, describe(e));
    pthread_mutex_unlock(&s->catalog.lock);
    return list;
}

// ---- The start ----

// Otherwise a request could name the same file in the folder, and get it without what the flags say of it.
static void take_over_from_folder(catalog *c, entry *flagged) {
    for (entry *e = c->entries; e; e = e->next) {
        if (e->by_flag || !e->present || !is_same_file(&e->file, &flagged->file)) continue;
        e->present = false;
        flagged->alias = e->name;
    }
}

// `main` is NULL unless the flag is -m.
static gesso_status add_flagged(server *s, const char *source, role wanted, const entry **main,
                                const gesso_open_options *observer, gesso_error *error) {
    char name[PATH_BYTES];
    size_t length = strlen(source);
    while (length > 1 && source[length - 1] == '/') length--;
    snprintf(name, sizeof name, "%.*s", (int)length, source);
    entry *e = entry_create(source, without_folders(name));
    if (!e) return REFUSE(error, GESSO_OUT_OF_MEMORY, "out of memory");
    e->role = wanted;
    e->by_flag = true;
    e->is_main = main != NULL;
    if (main) *main = e;
    take_over_from_folder(&s->catalog, e);
    offer(&s->catalog, e);
    if (entry_examine(s, e, observer, error)) return error->status;
    if (e->role == wanted) return GESSO_OK;
    return REFUSE(error, GESSO_UNSUPPORTED, "%s is no %s (%s)", source, ROLE_TITLES[wanted], e->summary);
}

// A refiner makes a poor start.
static const entry *first_in_folder(const catalog *c) {
    const entry *first = NULL;
    for (const entry *e = c->entries; e; e = e->next)
        if (e->role == ROLE_MODEL && !e->by_flag && (!first || strcmp(first->family, "sdxl-refiner") == 0)) first = e;
    return first;
}

gesso_status catalog_open(server *s, const gesso_open_options *observer, const entry **first, gesso_error *error) {
    const server_options *o = s->options;
    const struct {
        server_list sources;
        role role;
    } offered[] = {{o->control_nets, ROLE_CONTROL_NET}, {o->refiners, ROLE_MODEL}, {o->upscalers, ROLE_UPSCALER}};
    struct stat folder;
    if (o->models_dir && (stat(o->models_dir, &folder) != 0 || !S_ISDIR(folder.st_mode)))
        return REFUSE(error, GESSO_NOT_FOUND, "--models %s: there is no such folder", o->models_dir);
    // With "./" before it, a file that has been deleted cannot pass for a name on the hub.
    if (o->models_dir) snprintf(s->catalog.folder, PATH_BYTES, *o->models_dir == '/' ? "%s" : "./%s", o->models_dir);
    refresh(s);
    const entry *named = o->model && access(o->model, F_OK) != 0 ? find(&s->catalog, ROLE_MODEL, o->model) : NULL;
    if (o->model && add_flagged(s, named ? named->source : o->model, ROLE_MODEL, first, observer, error))
        return error->status;
    if (!o->model && !(*first = first_in_folder(&s->catalog)))
        return REFUSE(error, GESSO_NOT_FOUND, "%s holds no model that makes pictures; to serve one, name it with -m",
                      o->models_dir);
    for (size_t i = 0; i < COUNT_OF(offered); i++)
        for (int j = 0; j < offered[i].sources.count; j++)
            if (add_flagged(s, offered[i].sources.items[j], offered[i].role, NULL, observer, error))
                return error->status;
    return GESSO_OK;
}

void catalog_close(catalog *c) {
    for (entry *next; c->entries; c->entries = next) {
        next = c->entries->next;
        entry_free(c->entries);
    }
    for (size_t i = 0; i < c->unusable.count; i++) entry_free(c->unusable.items[i]);
    free((void *)c->unusable.items);
}
