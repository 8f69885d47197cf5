// The container of an engine: a header, aligned blobs, and a JSON manifest that says what they are.
// docs/engine-format.md describes it.
#pragma once

#include "base/file.h"
#include "formats/json.h"

#define ENGINE_MAGIC "GESSO\r\n\x1a"
enum { ENGINE_VERSION = 1, ENGINE_HEADER_BYTES = 64 };

// Checks the header and the manifest's checksum, and returns the manifest.
json_t *engine_read_manifest(bytes file, gesso_error *err);
// Of a file whose manifest has been read.
int engine_version(bytes file);
// The bytes that a manifest's entry points at, which are sure to be aligned and inside the file.
bool engine_find_blob(bytes file, const json_t *entry, bytes *blob, gesso_error *err);
bool engine_blob_is_intact(const json_t *entry, bytes blob);

typedef struct {
    new_file file;
    int64_t size;
} engine_writer;

bool engine_begin(engine_writer *w, const char *path, gesso_error *err);
// Writes a blob, and adds its offset, size and checksum to `entry`.
bool engine_add_blob(engine_writer *w, bytes blob, json_t *entry, gesso_error *err);
// Completes the file, or with no manifest abandons it.
bool engine_end(engine_writer *w, const json_t *manifest, gesso_error *err);
