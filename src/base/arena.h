// Many small allocations that are freed together. A zeroed arena is an empty one.
#pragma once

#include "base/error.h"

#include <stdarg.h>

typedef struct {
    struct arena_block *newest;
} arena;

// Zeroed, and aligned for any type. Like the rest, returns NULL with the error set when memory runs out.
void *arena_alloc(arena *a, size_t count, size_t size, gesso_error *err);
// The copy has a zero byte after it.
void *arena_copy(arena *a, const void *data, size_t size, gesso_error *err);
char *arena_format(arena *a, gesso_error *err, const char *format, ...) PRINTF_LIKE(3);
char *arena_vformat(arena *a, gesso_error *err, const char *format, va_list args);
// Returns `items`, moved if need be so that there is room for item number `count`. Grow an array only this way.
void *arena_grow(arena *a, void *items, size_t count, size_t size, gesso_error *err);
void arena_free(arena *a);
