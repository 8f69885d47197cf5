// A folder of LoRAs or embeddings. Prompts choose among the files that are listed here, and never spell a path.
#pragma once

#include "base/arena.h"

typedef struct {
    const char *path;
    const char *place; // within the folder, without the extension
    const char *name;  // the end of that, after its folders
} addon_file;

typedef struct {
    addon_file *files; // in subfolders too; those nearer the top come first, and safetensors before the others
    int count;
} addon_folder;

bool addon_folder_list(const char *root, addon_folder *folder, arena *memory, gesso_error *err);
// Takes off an extension that weight files have.
void cut_weight_extension(char *name);
// A file's or a folder's name without its place, and without such an extension.
char *path_stem(const char *path, arena *memory, gesso_error *err);
