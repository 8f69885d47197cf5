// Small things that every file uses.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define INLINE static inline __attribute__((always_inline))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

enum { CACHE_LINE = 64 };

typedef struct {
    const uint8_t *data;
    size_t size;
} bytes;

INLINE int64_t min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

INLINE int64_t max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

INLINE int64_t clamp64(int64_t x, int64_t low, int64_t high) {
    return max64(low, min64(x, high));
}

INLINE int64_t ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

INLINE int64_t round_up(int64_t a, int64_t multiple) {
    return ceil_div(a, multiple) * multiple;
}

// Where share `index` begins when `total` is cut into `shares` as evenly as possible.
INLINE int64_t share_start(int64_t total, int64_t shares, int64_t index) {
    return total * index / shares;
}

INLINE uint64_t read_little_endian(const uint8_t *at, int size) {
    uint64_t value = 0;
    while (size--) value = value << 8 | at[size];
    return value;
}

INLINE void write_little_endian(uint8_t *at, int size, uint64_t value) {
    for (int i = 0; i < size; i++) at[i] = (uint8_t)(value >> 8 * i);
}
