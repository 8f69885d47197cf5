// A repository on the Hugging Face hub, kept in the cache that the hub's own tools use:
//
//     models--OWNER--NAME/refs/main             the commit
//                        /blobs/CHECKSUM
//                        /snapshots/COMMIT/FILE  a link to the blob
#pragma once

#include "base/file.h"
#include "base/observer.h"

typedef struct hub hub;

// Whether this looks like owner/name[/subfolder].
bool is_hub_name(const char *name);

// Asks the hub for the latest commit. Offline, or if that fails, makes do with the cached one.
// `folder` is where the named files are, once fetched.
hub *hub_open(const char *name, bool allow_network, const observer *o, file_path *folder, gesso_error *err);
void hub_close(hub *h);
// Whether the hub has answered. If not, only the cached files are known.
bool hub_was_reached(const hub *h);
// Whether the file can be fetched.
bool hub_offers(const hub *h, const char *file);
// Visits the files that lie directly in a subfolder, which ends in a slash or is empty.
void hub_list(const hub *h, const char *subfolder, name_visitor visit, void *visitor);
bool hub_fetch(hub *h, const char *file, gesso_error *err);
