#include "formats/zip.h"

#include "formats/checkpoint.h"
#include "formats/cursor.h"

#include <zlib.h>

enum {
    END_BYTES = 22,
    LOCATOR_BYTES = 20,
    MAX_COMMENT_BYTES = 0xffff,
    ZIP64_FIELD = 1,
    FLAG_ENCRYPTED = 1,
    MAX_DEFLATE_RATIO = 1032,
    INFLATE_PIECE = 1 << 30, // zlib counts in 32 bits
};

static cursor cursor_at(bytes file, uint64_t offset) {
    cursor c = {file};
    take_bytes(&c, offset);
    return c;
}

static bool take_signature(cursor *c, const char *signature) {
    return bytes_are(take_bytes(c, 4), signature);
}

static bool refuse_directory(gesso_error *err) {
    return FAIL(err, GESSO_BAD_FILE, "its zip directory is damaged. Download it again");
}

// The record that ends an archive, after its signature. Only a comment may follow it.
static bool find_end(bytes file, cursor *end) {
    for (size_t back = END_BYTES; back <= file.size && back <= END_BYTES + MAX_COMMENT_BYTES; back++) {
        *end = cursor_at(file, file.size - back);
        if (take_signature(end, "PK\5\6")) return true;
    }
    return false;
}

static bool find_directory(bytes file, cursor *directory, uint64_t *count, gesso_error *err) {
    cursor end;
    if (!find_end(file, &end))
        return FAIL(err, GESSO_BAD_FILE,
                    "the file is cut off: its %zu bytes end with no zip directory. Download it again", file.size);
    cursor locator = cursor_at(file, end.at - 4 - LOCATOR_BYTES);
    const bool zip64 = take_signature(&locator, "PK\6\7");
    if (zip64) {
        take_bytes(&locator, 4); // the disk
        end = cursor_at(file, take_unsigned(&locator, 8));
        if (!take_signature(&end, "PK\6\6")) return refuse_directory(err);
    }
    take_bytes(&end, zip64 ? 28 : 6); // versions and disks
    *count = take_unsigned(&end, zip64 ? 8 : 2);
    take_bytes(&end, zip64 ? 8 : 4); // the directory's size
    *directory = cursor_at(file, take_unsigned(&end, zip64 ? 8 : 4));
    return !end.needed || refuse_directory(err);
}

static cursor find_zip64_field(bytes extra) {
    for (cursor c = {extra}; !c.needed;) {
        const uint64_t id = take_unsigned(&c, 2);
        const bytes field = take_counted(&c, 2);
        if (id == ZIP64_FIELD) return (cursor){field};
    }
    return (cursor){extra, extra.size};
}

static uint64_t widen(uint64_t value, cursor *zip64) {
    return value == UINT32_MAX && zip64->at < zip64->content.size ? take_unsigned(zip64, 8) : value;
}

// The sizes in an entry's own header are skipped: a writer that streams, as PyTorch's does, leaves them zero.
static bool skip_local_header(cursor *c) {
    const bool is_header = take_signature(c, "PK\3\4");
    take_bytes(c, 22);
    const uint64_t name_length = take_unsigned(c, 2);
    take_bytes(c, name_length + take_unsigned(c, 2));
    return is_header;
}

static bool read_entry(cursor *directory, zip_entry *e, arena *memory, gesso_error *err) {
    const bytes record = take_bytes(directory, 46);
    if (!bytes_start_with(record, "PK\1\2")) return refuse_directory(err);
    const uint64_t flags = read_little_endian(record.data + 8, 2), method = read_little_endian(record.data + 10, 2);
    const bytes name = take_bytes(directory, read_little_endian(record.data + 28, 2));
    cursor zip64 = find_zip64_field(take_bytes(directory, read_little_endian(record.data + 30, 2)));
    take_bytes(directory, read_little_endian(record.data + 32, 2)); // a comment
    if (flags & FLAG_ENCRYPTED || (method && method != Z_DEFLATED))
        return FAIL(err, GESSO_UNSUPPORTED, "this zip archive is %s; unpack it, and zip it again plainly",
                    flags & FLAG_ENCRYPTED ? "encrypted" : "compressed by a method other than deflate");

    const uint64_t size = widen(read_little_endian(record.data + 24, 4), &zip64);
    const uint64_t stored_size = widen(read_little_endian(record.data + 20, 4), &zip64);
    cursor local = cursor_at(directory->content, widen(read_little_endian(record.data + 42, 4), &zip64));
    const bool found = skip_local_header(&local);
    const bytes stored = take_bytes(&local, stored_size);
    if (!found || local.needed || directory->needed || zip64.needed ||
        (method ? size / MAX_DEFLATE_RATIO > stored_size : size != stored_size))
        return refuse_directory(err);

    char *path = arena_copy(memory, name.data, name.size, err);
    for (char *slash = path; slash && (slash = strchr(slash, '\\'));) *slash = '/';
    *e = (zip_entry){path, stored, size, (uint32_t)read_little_endian(record.data + 16, 4), method == Z_DEFLATED};
    return path;
}

bool zip_read(zip_archive *z, bytes file, arena *memory, gesso_error *err) {
    cursor directory;
    uint64_t count;
    if (!find_directory(file, &directory, &count, err)) return false;
    if (count > MAX_TENSORS) return FAIL(err, GESSO_BAD_FILE, "it holds over a million entries");
    for (; z->count < (int)count; z->count++) {
        if (!(z->entries = arena_grow(memory, z->entries, z->count, sizeof *z->entries, err))) return false;
        zip_entry *e = &z->entries[z->count];
        if (!read_entry(&directory, e, memory, err) || !map_put_name(&z->by_name, memory, e->name, z->count, err))
            return false;
        evict_now_and_then(file, z->count);
    }
    return true;
}

const zip_entry *zip_find(const zip_archive *z, const char *name) {
    const int index = map_get_name(&z->by_name, name);
    return index == MAP_ABSENT ? NULL : &z->entries[index];
}

static bool inflate_all(const deferred_bytes *d, void *to, gesso_error *err) {
    z_stream s = {.next_in = (Bytef *)d->source.data, .next_out = to};
    if (inflateInit2(&s, -MAX_WBITS) != Z_OK) return FAIL_MEMORY(err);
    int status = Z_OK;
    while (status == Z_OK) {
        s.avail_in = (uInt)min64(d->source.data + d->source.size - s.next_in, INFLATE_PIECE);
        s.avail_out = (uInt)min64((Bytef *)to + d->size - s.next_out, INFLATE_PIECE);
        status = inflate(&s, Z_NO_FLUSH);
    }
    const bool whole = status == Z_STREAM_END && s.next_out == (Bytef *)to + d->size;
    inflateEnd(&s);
    if (status == Z_MEM_ERROR) return FAIL_MEMORY(err);
    return (whole && crc32_z(0, to, d->size) == d->checksum) ||
           FAIL(err, GESSO_BAD_FILE, "its compressed data is damaged. Download the file again");
}

deferred_bytes zip_defer(const zip_entry *e) {
    return (deferred_bytes){inflate_all, e->stored, e->size, e->checksum, .lock = PTHREAD_MUTEX_INITIALIZER};
}

bool zip_content(const zip_entry *e, bytes *content, arena *memory, gesso_error *err) {
    *content = e->stored;
    if (!e->deflated) return true;
    const deferred_bytes packed = zip_defer(e);
    void *inflated = arena_alloc(memory, e->size, 1, err);
    *content = (bytes){inflated, e->size};
    return inflated && inflate_all(&packed, inflated, err);
}

bytes zip_first_stored(bytes file) {
    cursor c = {file};
    skip_local_header(&c);
    return take_bytes(&c, file.size - c.at);
}
