// A folder that is filled beside its target, and takes that name only once it is complete.
#pragma once

#include "base/file.h"

typedef struct {
    file_path target, temporary;
} new_folder;

// Refuses a target that holds anything, so that nothing is ever lost.
bool new_folder_begin(new_folder *folder, const char *path, gesso_error *err);
// Renames the folder into place if `complete`, and removes it otherwise. Returns whether it is in place.
bool new_folder_end(new_folder *folder, bool complete, gesso_error *err);
