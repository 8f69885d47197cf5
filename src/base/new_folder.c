#include "base/new_folder.h"

#include "base/machine.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

static void note_entry(void *found, const char *name) {
    *(bool *)found = true;
}

bool new_folder_begin(new_folder *folder, const char *path, gesso_error *err) {
    const path_kind kind = path_examine(path).kind;
    bool occupied = kind == PATH_FILE;
    list_folder(path, note_entry, &occupied);
    if (occupied || !*path)
        return FAIL(err, GESSO_IO_ERROR, "cannot write %s: something is there already; name a new or empty folder",
                    path);
    if (kind == PATH_FOLDER ? !path_resolve(path, &folder->target, err)
                            : !path_format(&folder->target, err, "%.*s", path_trimmed_length(path), path))
        return false;
    const char *target = folder->target.chars;
    return make_parent_folders(target, err) &&
           path_format(&folder->temporary, err, "%.*s.gesso-%016" PRIx64, (int)(path_basename(target) - target), target,
                       random_bits()) &&
           (mkdir(folder->temporary.chars, 0777) == 0 || FAIL_SYSTEM(err, "cannot write %s", path));
}

bool new_folder_end(new_folder *folder, bool complete, gesso_error *err) {
    const bool placed = complete && (rename(folder->temporary.chars, folder->target.chars) == 0 ||
                                     FAIL_SYSTEM(err, "cannot write %s", folder->target.chars));
    if (!placed) remove_tree(folder->temporary.chars);
    return placed;
}
