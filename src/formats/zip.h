// Where the entries of a mapped zip archive lie. The directory is read here because minizip 1.1, which Debian 12
// ships, ignores zip64 offsets on 64-bit machines, and so cannot open a checkpoint of over 4 GB.
#pragma once

#include "base/map.h"
#include "base/tensor_source.h"

typedef struct {
    const char *name; // with forward slashes
    bytes stored;     // as it lies in the file
    uint64_t size;
    uint32_t checksum;
    bool deflated;
} zip_entry;

typedef struct {
    zip_entry *entries;
    int count;
    map by_name;
} zip_archive;

// Fills in a zeroed archive, and checks every entry's extent against the file.
bool zip_read(zip_archive *z, bytes file, arena *memory, gesso_error *err);
const zip_entry *zip_find(const zip_archive *z, const char *name);
// An entry's content, which is inflated into `memory` if need be.
bool zip_content(const zip_entry *e, bytes *content, arena *memory, gesso_error *err);
// A deflated entry's content, for later.
deferred_bytes zip_defer(const zip_entry *e);
// Whatever follows the first entry's header. Unlike the rest, this needs no directory, which a file cut short lacks.
bytes zip_first_stored(bytes file);
