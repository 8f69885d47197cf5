#include "diffusion/noise.h"

#include <math.h>

void noise_seed(noise_source *s, gesso_rng kind, uint64_t seed) {
    *s = (noise_source){.kind = kind, .seed = seed, .twister = {(uint32_t)seed}};
    for (uint32_t i = 1; i < TWISTER_WORDS; i++)
        s->twister[i] = 1812433253u * (s->twister[i - 1] ^ s->twister[i - 1] >> 30) + i;
}

// The Mersenne Twister, renewing one word at a time.
static uint32_t twist(noise_source *s) {
    const int i = s->next_word;
    s->next_word = (i + 1) % TWISTER_WORDS;
    const uint32_t joined = (s->twister[i] & 0x80000000u) | (s->twister[s->next_word] & 0x7fffffffu);
    uint32_t x = s->twister[i] = s->twister[(i + 397) % TWISTER_WORDS] ^ joined >> 1 ^ (joined & 1 ? 0x9908b0dfu : 0);
    x ^= x >> 11;
    x ^= x << 7 & 0x9d2c5680u;
    x ^= x << 15 & 0xefc60000u;
    return x ^ x >> 18;
}

static double uniform_double(noise_source *s) {
    const uint64_t high = twist(s), bits = high << 32 | twist(s);
    return (double)(bits & ((1ull << 53) - 1)) * 0x1p-53;
}

enum { BATCH = 16 };

// Box and Muller's transform, on pairs that lie half a batch apart.
static void twister_batch(noise_source *s, float *values) {
    for (int i = 0; i < BATCH; i++) values[i] = (float)(twist(s) & 0xffffff) * 0x1p-24f;
    for (float *a = values, *b = values + BATCH / 2; b < values + BATCH; a++, b++) {
        const double radius = sqrt(-2 * log(1.0 - *a)), angle = 2 * M_PI * *b;
        *a = (float)(radius * cos(angle));
        *b = (float)(radius * sin(angle));
    }
}

static float twister_single(noise_source *s) {
    s->has_spare = !s->has_spare;
    if (!s->has_spare) return (float)s->spare;
    const double angle = 2 * M_PI * uniform_double(s), radius = sqrt(-2 * log1p(-uniform_double(s)));
    s->spare = radius * sin(angle);
    return (float)(radius * cos(angle));
}

// PyTorch works in batches. For a ragged end it throws the odd draws away and redoes the last batch; a tensor that
// is smaller than a batch takes another path altogether.
static void fill_from_twister(noise_source *s, float *values, int64_t count) {
    if (count < BATCH) {
        for (int64_t i = 0; i < count; i++) values[i] = twister_single(s);
        return;
    }
    for (int64_t i = 0; i + BATCH <= count; i += BATCH) twister_batch(s, values + i);
    for (int64_t i = 0; i < count % BATCH; i++) twist(s);
    if (count % BATCH) twister_batch(s, values + count - BATCH);
}

// Philox 4x32-10, with each element as a stream of its own.
static float philox_normal(uint64_t seed, uint32_t draw, uint32_t element) {
    uint32_t c[4] = {draw, 0, element, 0}, key[2] = {(uint32_t)seed, (uint32_t)(seed >> 32)};
    for (int round = 0; round < 10; round++, key[0] += 0x9e3779b9u, key[1] += 0xbb67ae85u) {
        const uint64_t first = 0xd2511f53ull * c[0], second = 0xcd9e8d57ull * c[2];
        c[0] = (uint32_t)(second >> 32) ^ c[1] ^ key[0];
        c[1] = (uint32_t)second;
        c[2] = (uint32_t)(first >> 32) ^ c[3] ^ key[1];
        c[3] = (uint32_t)first;
    }
    return (float)(sqrt(-2 * log((c[0] + 0.5) * 0x1p-32)) * sin(2 * M_PI * (c[1] + 0.5) * 0x1p-32));
}

void noise_fill(noise_source *s, float *values, int64_t count) {
    if (s->kind == GESSO_RNG_CPU) {
        fill_from_twister(s, values, count);
        return;
    }
    for (int64_t i = 0; i < count; i++) values[i] = philox_normal(s->seed, s->draws, (uint32_t)i);
    s->draws++;
}
