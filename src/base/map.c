#include "base/map.h"

#include <string.h>

typedef struct map_slot {
    const void *key;
    uint32_t length;
    int value;
} map_slot;

// FNV-1a. It starts from the table's address, which a file cannot know, so that no file's names can all collide.
static size_t hash(const map *m, const uint8_t *key, size_t length) {
    uint64_t state = (uintptr_t)m->slots * 0x9e3779b97f4a7c15u;
    for (size_t i = 0; i < length; i++) state = (state ^ key[i]) * 0x100000001b3u;
    return (size_t)(state ^ state >> 32);
}

static map_slot *slot_for(const map *m, const void *key, size_t length) {
    for (size_t i = hash(m, key, length);; i++) {
        map_slot *slot = &m->slots[i & (m->capacity - 1)];
        if (!slot->key || (slot->length == length && memcmp(slot->key, key, length) == 0)) return slot;
    }
}

static bool grow(map *m, arena *a, gesso_error *err) {
    map larger = {.count = m->count, .capacity = m->capacity ? 4 * m->capacity : 64};
    larger.slots = arena_alloc(a, larger.capacity, sizeof(map_slot), err);
    if (!larger.slots) return false;
    for (size_t i = 0; i < m->capacity; i++)
        if (m->slots[i].key) *slot_for(&larger, m->slots[i].key, m->slots[i].length) = m->slots[i];
    *m = larger;
    return true;
}

bool map_put(map *m, arena *a, const void *key, size_t length, int value, gesso_error *err) {
    if (2 * m->count >= m->capacity && !grow(m, a, err)) return false;
    map_slot *slot = slot_for(m, key, length);
    m->count += !slot->key;
    *slot = (map_slot){key, (uint32_t)length, value};
    return true;
}

int map_get(const map *m, const void *key, size_t length) {
    if (!m->count) return MAP_ABSENT;
    const map_slot *slot = slot_for(m, key, length);
    return slot->key ? slot->value : MAP_ABSENT;
}

bool map_put_name(map *m, arena *a, const char *name, int value, gesso_error *err) {
    return map_put(m, a, name, strlen(name), value, err);
}

int map_get_name(const map *m, const char *name) {
    return map_get(m, name, strlen(name));
}
