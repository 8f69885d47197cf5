#include "base/arena.h"

#include "base/sanitizer.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = ADDRESSES_ARE_CHECKED ? 0 : 32 << 10, FIRST_CAPACITY = 8 };

typedef struct arena_block {
    struct arena_block *older;
    size_t used, capacity;
    alignas(max_align_t) char memory[];
} arena_block;

void *arena_alloc(arena *a, size_t count, size_t size, gesso_error *err) {
    if (size && count > SIZE_MAX / 4 / size) return NULL_AFTER(FAIL_MEMORY(err));
    const size_t needed = round_up((int64_t)(count * size), BLOCK_BYTES ? alignof(max_align_t) : 1);
    arena_block *block = a->newest;
    if (!block || block->capacity - block->used < needed) {
        const size_t capacity = needed > BLOCK_BYTES ? needed : BLOCK_BYTES;
        block = allocate(1, sizeof *block + capacity, err);
        if (!block) return NULL;
        block->older = a->newest;
        block->capacity = capacity;
        a->newest = block;
    }
    block->used += needed;
    return block->memory + block->used - needed;
}

void *arena_copy(arena *a, const void *data, size_t size, gesso_error *err) {
    void *copy = arena_alloc(a, size + 1, 1, err);
    return copy && size ? memcpy(copy, data, size) : copy;
}

char *arena_vformat(arena *a, gesso_error *err, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    char *string = arena_alloc(a, size, 1, err);
    if (string) vsnprintf(string, size, format, again);
    va_end(again);
    return string;
}

char *arena_format(arena *a, gesso_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *string = arena_vformat(a, err, format, args);
    va_end(args);
    return string;
}

void *arena_grow(arena *a, void *items, size_t count, size_t size, gesso_error *err) {
    const bool full = count == 0 || (count >= FIRST_CAPACITY && (count & (count - 1)) == 0);
    if (!full) return items;
    void *larger = arena_alloc(a, count ? 2 * count : FIRST_CAPACITY, size, err);
    return larger && count ? memcpy(larger, items, count * size) : larger;
}

void arena_free(arena *a) {
    while (a->newest) {
        arena_block *block = a->newest;
        a->newest = block->older;
        free(block);
    }
}
