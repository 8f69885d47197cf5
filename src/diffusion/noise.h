// Gaussian noise that repeats other tools' noise for the same seed.
#pragma once

#include "base/error.h"

enum { TWISTER_WORDS = 624 };

typedef struct {
    gesso_rng kind;
    uint64_t seed;
    uint32_t draws; // Philox counts the calls
    uint32_t twister[TWISTER_WORDS];
    int next_word;
    bool has_spare;
    double spare;
} noise_source;

void noise_seed(noise_source *s, gesso_rng kind, uint64_t seed);
// What one call of torch.randn would give for a tensor of `count` elements.
void noise_fill(noise_source *s, float *values, int64_t count);
