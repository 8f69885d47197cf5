#include "base/new_folder.h"

#include "base/machine.h"

#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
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
    int length = (int)strlen(path);
    while (length > 1 && path[length - 1] == '/') length--;
    if (kind == PATH_FOLDER ? !path_resolve(path, &folder->target, err)
                            : !path_format(&folder->target, err, "%.*s", length, path))
        return false;
    const char *target = folder->target.chars;
    return make_parent_folders(target, err) &&
           path_format(&folder->temporary, err, "%.*s.gesso-%016" PRIx64, (int)(path_basename(target) - target), target,
                       random_bits()) &&
           (mkdir(folder->temporary.chars, 0777) == 0 || FAIL_SYSTEM(err, "cannot write %s", path));
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    remove(path);
    return 0;
}

bool new_folder_end(new_folder *folder, bool complete, gesso_error *err) {
    const bool placed = complete && (rename(folder->temporary.chars, folder->target.chars) == 0 ||
                                     FAIL_SYSTEM(err, "cannot write %s", folder->target.chars));
    if (!placed) nftw(folder->temporary.chars, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return placed;
}
