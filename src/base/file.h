// Reading by mapping, and writing that never leaves half a file.
#pragma once

#include "base/error.h"

enum { PATH_BYTES = 4096 };

typedef struct {
    char chars[PATH_BYTES];
} file_path;

bool path_format(file_path *path, gesso_error *err, const char *format, ...) PRINTF_LIKE(3);
const char *path_basename(const char *path);
// The length of a folder's path without the slashes at its end.
int path_trimmed_length(const char *path);
// $XDG_CACHE_HOME, or ~/.cache.
bool path_of_user_cache(file_path *path, gesso_error *err);

typedef enum { PATH_MISSING, PATH_FILE, PATH_FOLDER } path_kind;

typedef struct {
    path_kind kind;
    int64_t size;
    int64_t identity[4]; // changes whenever the file is written or replaced
} path_facts;

// Follows links.
path_facts path_examine(const char *path);
bool path_resolve(const char *path, file_path *absolute, gesso_error *err);
typedef void (*name_visitor)(void *visitor, const char *name);
// A folder that cannot be read has no entries.
void list_folder(const char *path, name_visitor visit, void *visitor);
bool make_parent_folders(const char *path, gesso_error *err);
// Replaces whatever is at `path` with a symbolic link.
bool make_link(const char *path, const char *target, gesso_error *err);
// Removes as much of a folder as it can, and follows no links.
void remove_tree(const char *path);

bool file_map(const char *path, bytes *content, gesso_error *err);
void file_unmap(bytes content);
// Lets the system take back the memory behind a piece of a mapped file. It stays readable.
void file_evict(const void *data, size_t size);
// Asks for a piece of a mapped file to be made resident in one go, which is quicker than a fault per page.
void file_populate(const void *data, size_t size);

// A file that is written beside its target, and takes that name only once it is complete.
typedef struct {
    int descriptor;
    bool named; // where the system allows, it has no name until the end, and so a kill leaves nothing behind
    file_path target, temporary;
} new_file;

bool new_file_begin(new_file *file, const char *path, gesso_error *err);
bool new_file_write(new_file *file, int64_t offset, const void *data, size_t size, gesso_error *err);
// Renames the file into place if `complete`, and removes it otherwise. Returns whether it is in place.
bool new_file_end(new_file *file, bool complete, gesso_error *err);

bool file_write(const char *path, const void *data, size_t size, gesso_error *err);
bool file_check_writable(const char *path, gesso_error *err);

// An advisory lock on `path`, which is made if it is missing. *descriptor is -1 while another process holds it.
bool file_try_lock(const char *path, int *descriptor, gesso_error *err);
void file_unlock(int descriptor);
