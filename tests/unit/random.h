// Seeded numbers for tests.
#pragma once

#include "base/common.h"

typedef struct {
    uint64_t state;
} dice;

static inline uint32_t roll_bits(dice *d) {
    d->state = d->state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(d->state >> 32);
}

static inline int roll(dice *d, int low, int high) {
    return low + (int)(roll_bits(d) % (uint32_t)(high - low + 1));
}

// From -1 to 1.
static inline float roll_float(dice *d) {
    return (float)(int32_t)roll_bits(d) * 0x1p-31f;
}

#define PICK(d, ...) ((const int[]){__VA_ARGS__}[roll(d, 0, (int)COUNT_OF(((const int[]){__VA_ARGS__})) - 1)])
