#include "formats/folder.h"

#include "base/text.h"

bool folder_open_path(folder *f, const char *path, gesso_error *err) {
    return path_format(&f->root, err, "%.*s", path_trimmed_length(path), path);
}

bool folder_open_hub(folder *f, const char *name, bool allow_network, const observer *o, gesso_error *err) {
    f->hub = hub_open(name, allow_network, o, &f->root, err);
    return f->hub;
}

static bool keep(folder *f, const char *name, bytes content, gesso_error *err) {
    const named_file file = {arena_copy(&f->memory, name, strlen(name), err), content};
    named_file *files = file.name ? arena_grow(&f->memory, f->files, f->count, sizeof file, err) : NULL;
    if (!files) return false;
    f->files = files;
    f->files[f->count++] = file;
    return true;
}

bool folder_add_built_in(folder *f, const char *name, bytes content, gesso_error *err) {
    f->built_in = true;
    return keep(f, name, content, err);
}

void folder_close(folder *f) {
    for (int i = 0; i < f->count && !f->built_in; i++) file_unmap(f->files[i].content);
    hub_close(f->hub);
    arena_free(&f->memory);
}

file_path folder_path(const folder *f, const char *name) {
    file_path path;
    gesso_error ignored; // a path that is cut short names no file, which the caller will report
    path_format(&path, &ignored, "%s/%s", f->root.chars, name);
    return path;
}

static const named_file *find_kept(const folder *f, const char *name) {
    for (int i = 0; i < f->count; i++)
        if (same_string(f->files[i].name, name)) return &f->files[i];
    return NULL;
}

bool folder_has_at_hand(const folder *f, const char *name) {
    return f->built_in ? find_kept(f, name) != NULL : path_examine(folder_path(f, name).chars).kind == PATH_FILE;
}

bool folder_has(const folder *f, const char *name) {
    return folder_has_at_hand(f, name) || (f->hub && hub_offers(f->hub, name));
}

void folder_list(const folder *f, const char *subfolder, name_visitor visit, void *visitor) {
    for (int i = 0; f->built_in && i < f->count; i++)
        if (starts_with(f->files[i].name, subfolder)) visit(visitor, f->files[i].name + strlen(subfolder));
    if (!f->built_in) list_folder(folder_path(f, subfolder).chars, visit, visitor);
    if (f->hub) hub_list(f->hub, subfolder, visit, visitor);
}

bool folder_read(folder *f, const char *name, bytes *content, gesso_error *err) {
    const named_file *kept = find_kept(f, name);
    if (kept) {
        *content = kept->content;
        return true;
    }
    if (!folder_has_at_hand(f, name) && folder_has(f, name) && !hub_fetch(f->hub, name, err)) return false;
    if (!file_map(folder_path(f, name).chars, content, err)) return false;
    if (keep(f, name, *content, err)) return true;
    file_unmap(*content);
    return false;
}
