// The files of a model, wherever they are: on disk, on the hub, or built into the library.
#pragma once

#include "base/arena.h"
#include "formats/hub.h"

typedef struct {
    const char *name;
    bytes content;
} named_file;

typedef struct {
    file_path root;
    hub *hub;
    named_file *files; // those read so far, which stay mapped; or all of a built-in folder
    int count;
    bool built_in;
    arena memory;
} folder;

// These fill in a zeroed folder, which is safe to close whatever happens.
bool folder_open_path(folder *f, const char *path, gesso_error *err);
bool folder_open_hub(folder *f, const char *name, bool allow_network, const observer *o, gesso_error *err);
// Takes over `name` as one of its files. The content is part of the program.
bool folder_add_built_in(folder *f, const char *name, bytes content, gesso_error *err);
void folder_close(folder *f);

bool folder_has(const folder *f, const char *name);
// Whether it could be read with no download.
bool folder_has_at_hand(const folder *f, const char *name);
// Visits the files in a subfolder, which ends in a slash or is empty. One that is both cached and offered comes twice.
void folder_list(const folder *f, const char *subfolder, name_visitor visit, void *visitor);
bool folder_read(folder *f, const char *name, bytes *content, gesso_error *err);
file_path folder_path(const folder *f, const char *name);
