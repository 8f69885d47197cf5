#include "formats/file_hash.h"

#include "base/machine.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

enum { WORTH_KEEPING_BYTES = 4 << 20 };
static const double POLL_SECONDS = 0.005;

bool hashed_file_note(hashed_file *f, const char *path, arena *memory, gesso_error *err) {
    file_path absolute;
    *f = (hashed_file){.facts = path_examine(path)};
    return path_resolve(path, &absolute, err) &&
           (f->path = arena_copy(memory, absolute.chars, strlen(absolute.chars), err));
}

void hashed_file_accept(hashed_file *f, const char *digest) {
    if (digest && is_hex(digest, HASH_DIGITS)) memcpy(f->digest, digest, sizeof f->digest);
}

static bool place_in_cache(const hashed_file *f, file_path *path) {
    gesso_error ignored;
    file_path cache;
    const uint64_t state = XXH3_64bits_withSeed(f->facts.identity, sizeof f->facts.identity, f->skip);
    return path_of_user_cache(&cache, &ignored) &&
           path_format(path, &ignored, "%s/gesso/hashes/%016" PRIx64 "%016" PRIx64, cache.chars,
                       XXH3_64bits(f->path, strlen(f->path)), state);
}

static void recall(hashed_file *f) {
    file_path path;
    bytes kept;
    char digest[HASH_DIGITS + 1] = "";
    if (!place_in_cache(f, &path) || !file_map(path.chars, &kept, &(gesso_error){0})) return;
    if (kept.size == HASH_DIGITS) memcpy(digest, kept.data, HASH_DIGITS);
    hashed_file_accept(f, digest);
    file_unmap(kept);
}

static bool is_unchanged(const hashed_file *f) {
    const path_facts now = path_examine(f->path);
    return memcmp(now.identity, f->facts.identity, sizeof now.identity) == 0;
}

// The mapping is its own, so that giving pages back takes none from the weights in use.
static bool digest_file(const hashed_file *f, const atomic_bool *stop, char digest[HASH_DIGITS + 1]) {
    bytes file;
    if (!is_unchanged(f) || !file_map(f->path, &file, &(gesso_error){0})) return false;
    const size_t skip = f->skip < file.size ? f->skip : file.size;
    const bool ok = digest_of(DIGEST_SHA256, (bytes){file.data + skip, file.size - skip}, stop, digest);
    file_unmap(file);
    return ok && is_unchanged(f);
}

static bool is_due(const hashed_file *f) {
    return f->path && !*f->digest;
}

// A cache that cannot be written costs only time.
static void hash_file(hashed_file *f, const atomic_bool *stop) {
    char digest[HASH_DIGITS + 1];
    file_path path;
    if (!is_due(f) || !digest_file(f, stop, digest)) return;
    hashed_file_accept(f, digest);
    if (f->facts.size > WORTH_KEEPING_BYTES && place_in_cache(f, &path))
        file_write(path.chars, f->digest, HASH_DIGITS, &(gesso_error){0});
}

void hash_now(hashed_file *f) {
    hash_file(f, NULL);
}

static void *hash_files(void *argument) {
    hashing *h = argument;
    while (!atomic_load(&h->awaited) && !h->may_start(h->user)) sleep_seconds(POLL_SECONDS);
    for (int i = 0; i < h->count; i++) hash_file(h->files[i], &h->stop);
    atomic_store(&h->done, true);
    return NULL;
}

void hashing_begin(hashing *h, hashed_file **files, int count, bool (*may_start)(void *user), void *user) {
    *h = (hashing){files, count, may_start, user};
    bool due = false;
    for (int i = 0; i < count; i++) {
        if (is_due(files[i])) recall(files[i]);
        due |= is_due(files[i]);
    }
    h->running = due && pthread_create(&h->thread, NULL, hash_files, h) == 0;
    for (int i = 0; !h->running && i < count; i++) hash_now(files[i]);
}

bool hashing_end(hashing *h, bool wanted, const observer *o, gesso_error *err) {
    if (!h->running) return true;
    bool ok = true;
    atomic_store(&h->stop, !wanted);
    atomic_store(&h->awaited, true);
    while (wanted && !atomic_load(&h->done) && (ok = may_continue(o, err))) sleep_seconds(POLL_SECONDS);
    atomic_store(&h->stop, true);
    pthread_join(h->thread, NULL);
    h->running = false;
    return ok;
}
