// The SHA-256 hashes by which pictures name their model and add-ons. A checkpoint's takes seconds, so they are worked
// out on a thread of their own, and remembered in the user's cache folder for as long as the file stays the same.
#pragma once

#include "base/arena.h"
#include "base/file.h"
#include "base/observer.h"
#include "formats/digest.h"

#include <pthread.h>
#include <stdatomic.h>

enum { HASH_DIGITS = SHA256_DIGITS };

typedef struct {
    const char *path;             // absolute; NULL if there is no file to hash
    path_facts facts;             // when it was opened
    uint64_t skip;                // bytes at its start that do not count
    char digest[HASH_DIGITS + 1]; // empty until it is known, and if the file has changed since
} hashed_file;

bool hashed_file_note(hashed_file *f, const char *path, arena *memory, gesso_error *err);
// Takes a hash that is known from elsewhere, unless it is NULL or is no hash.
void hashed_file_accept(hashed_file *f, const char *digest);

// For a small file.
void hash_now(hashed_file *f);

// A zeroed one has nothing to do.
typedef struct {
    hashed_file **files;
    int count;
    bool (*may_start)(void *user);
    void *user;
    pthread_t thread;
    bool running;
    atomic_bool awaited, stop, done;
} hashing;

// Leave the list and its files alone until hashing_end. The thread keeps out of the way until `may_start`.
void hashing_begin(hashing *h, hashed_file **files, int count, bool (*may_start)(void *user), void *user);
// Waits for the hashes if they are `wanted`, and gives up on them otherwise. Fails only if the caller cancels.
bool hashing_end(hashing *h, bool wanted, const observer *o, gesso_error *err);
