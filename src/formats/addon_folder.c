#include "formats/addon_folder.h"

#include "base/file.h"
#include "base/text.h"

#include <stdlib.h>
#include <strings.h>

enum { MAX_DEPTH = 8, MAX_ENTRIES = 1000000 };

static const char *const EXTENSIONS[] = {".safetensors", ".pt", ".bin", ".ckpt", ".pth", ".gguf", ".gesso"};

// Its place in EXTENSIONS, or -1.
static int extension_of(const char *name) {
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && dot > name && i < COUNT_OF(EXTENSIONS); i++)
        if (strcasecmp(dot, EXTENSIONS[i]) == 0) return (int)i;
    return -1;
}

void cut_weight_extension(char *name) {
    if (extension_of(name) >= 0) *strrchr(name, '.') = 0;
}

char *path_stem(const char *path, arena *memory, gesso_error *err) {
    char *copy = arena_copy(memory, path, path_trimmed_length(path), err);
    char *name = copy ? (char *)path_basename(copy) : NULL;
    if (name) cut_weight_extension(name);
    return name;
}

typedef struct walk {
    const struct walk *parent;
    const char *path;
    path_facts facts;
    int depth;
    struct listing {
        addon_folder *folder;
        size_t root_length;
        int entries;
        bool failed;
        arena *memory;
        gesso_error *err;
    } * listing;
} walk;

static bool add_file(struct listing *l, const char *path) {
    addon_folder *f = l->folder;
    const char *within = path + l->root_length + 1;
    addon_file file = {arena_copy(l->memory, path, strlen(path), l->err),
                       arena_copy(l->memory, within, strrchr(within, '.') - within, l->err)};
    if (!file.path || !file.place || !(f->files = arena_grow(l->memory, f->files, f->count, sizeof file, l->err)))
        return false;
    file.name = path_basename(file.place);
    f->files[f->count++] = file;
    return true;
}

// Recurses through list_folder, to MAX_DEPTH. A link back to a folder above is not followed.
static void visit(void *visitor, const char *name) {
    const walk *w = visitor;
    struct listing *l = w->listing;
    file_path path;
    if (l->failed || *name == '.' || !path_format(&path, l->err, "%s/%s", w->path, name)) return;
    if (++l->entries > MAX_ENTRIES) {
        error_set(l->err, GESSO_INVALID_ARGUMENT, "%.*s holds over a million files", (int)l->root_length, path.chars);
        l->failed = true;
        return;
    }
    walk inner = {w, path.chars, path_examine(path.chars), w->depth + 1, l};
    if (inner.facts.kind == PATH_FILE && extension_of(name) >= 0) l->failed = !add_file(l, path.chars);
    for (const walk *above = w; above; above = above->parent)
        if (memcmp(above->facts.identity, inner.facts.identity, sizeof inner.facts.identity) == 0) return;
    if (inner.facts.kind == PATH_FOLDER && inner.depth <= MAX_DEPTH) list_folder(path.chars, visit, &inner);
}

static int depth_of(const addon_file *file) {
    int depth = 0;
    for (const char *c = file->place; *c; c++) depth += *c == '/';
    return depth;
}

static int in_order_of_choice(const void *first, const void *second) {
    const addon_file *a = first, *b = second;
    if (depth_of(a) != depth_of(b)) return depth_of(a) - depth_of(b);
    const int by_name = strcmp(a->place, b->place);
    return by_name ? by_name : extension_of(a->path) - extension_of(b->path);
}

bool addon_folder_list(const char *root, addon_folder *folder, arena *memory, gesso_error *err) {
    *folder = (addon_folder){0};
    struct listing l = {folder, strlen(root), .memory = memory, .err = err};
    walk top = {NULL, root, path_examine(root), 0, &l};
    if (top.facts.kind != PATH_FOLDER) return FAIL(err, GESSO_NOT_FOUND, "%s: there is no such folder", root);
    list_folder(root, visit, &top);
    if (!l.failed && folder->count) qsort(folder->files, folder->count, sizeof *folder->files, in_order_of_choice);
    return !l.failed;
}
