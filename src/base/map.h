// A hash table from byte strings to indices, held in an arena. A zeroed map is an empty one.
#pragma once

#include "base/arena.h"

typedef struct {
    struct map_slot *slots;
    size_t count, capacity;
} map;

enum { MAP_ABSENT = -1 };

// The key is not copied. A later value replaces an earlier one.
bool map_put(map *m, arena *a, const void *key, size_t length, int value, gesso_error *err);
int map_get(const map *m, const void *key, size_t length);

bool map_put_name(map *m, arena *a, const char *name, int value, gesso_error *err);
int map_get_name(const map *m, const char *name);
