#include "base/block_types.h"

#include "base/half.h"

// Value i is scale * (levels[i] - zero) + offset.
typedef struct {
    uint8_t levels[BLOCK_GROUP];
    int zero;
    float scale, offset;
} group;

INLINE float half_at(const uint8_t *at) {
    return half_to_float((half)read_little_endian(at, 2));
}

// Takes a field of `width` bits at `shift` from each byte, and puts it at bit `place` of each level.
INLINE void take_bits(group *g, const uint8_t *from, int shift, int width, int place) {
    for (int i = 0; i < BLOCK_GROUP; i++) g->levels[i] |= (uint8_t)((from[i] >> shift & ((1 << width) - 1)) << place);
}

// Q4_0 to Q5_1: a half scale, [a half offset,] [32 fifth bits,] and 16 bytes whose low nibbles come first.
INLINE group small_block(const uint8_t *block, int n, int bits, bool has_offset) {
    group g = {.zero = has_offset ? 0 : 1 << (bits - 1), .scale = half_at(block)};
    if (has_offset) g.offset = half_at(block += 2);
    take_bits(&g, block + (bits == 5 ? 6 : 2), 4 * n, 4, 0);
    const uint64_t fifth = bits == 5 ? read_little_endian(block + 2 + 2 * n, 2) : 0;
    for (int i = 0; i < BLOCK_GROUP; i++) g.levels[i] |= (fifth >> i & 1) << 4;
    return g;
}

// A half scale, and 32 signed bytes.
INLINE group q8_0(const uint8_t *block, int n) {
    group g = {.zero = 128, .scale = half_at(block)};
    for (int i = 0; i < BLOCK_GROUP; i++) g.levels[i] = block[2 + 16 * n + i] ^ 0x80;
    return g;
}

// In the K types, 32 bytes hold as many runs of 32 values as their width allows, lowest bits first.
INLINE void take_plane(group *g, const uint8_t *plane, int n, int width, int place) {
    const int run = n / 2, runs = 8 / width;
    take_bits(g, plane + run / runs * 32 + n % 2 * 16, run % runs * width, width, place);
}

// 16 bytes of 4-bit scale and minimum, 2-bit levels, and the halves that multiply scales and minima.
INLINE group q2_k(const uint8_t *block, int n) {
    group g = {.scale = half_at(block + 80) * (float)(block[n] & 15),
               .offset = -half_at(block + 82) * (float)(block[n] >> 4)};
    take_plane(&g, block + 16, n, 2, 0);
    return g;
}

// Third bits, 2-bit levels, the low nibbles of 16 scales, their top two bits, and a half.
INLINE group q3_k(const uint8_t *block, int n) {
    const int scale = (block[96 + n % 8] >> n / 8 * 4 & 15) | (block[104 + n % 4] >> n / 4 * 2 & 3) << 4;
    group g = {.zero = 4, .scale = half_at(block + 108) * (float)(scale - 32)};
    take_plane(&g, block + 32, n, 2, 0);
    take_plane(&g, block, n, 1, 2);
    return g;
}

// Two halves, eight 6-bit scales and minima, [fifth bits,] and nibbles. The first four scales and minima have a byte
// each, whose spare bits are the top of the last four, which have a nibble each.
INLINE group q4_or_q5_k(const uint8_t *block, int n, int bits) {
    const uint8_t *packed = block + 4 + n / 2 % 4;
    const int scale = n < 8 ? packed[0] & 63 : (packed[8] & 15) | packed[0] >> 6 << 4;
    const int minimum = n < 8 ? packed[4] & 63 : packed[8] >> 4 | packed[4] >> 6 << 4;
    group g = {.scale = half_at(block) * (float)scale, .offset = -half_at(block + 2) * (float)minimum};
    take_plane(&g, block + (bits == 5 ? 48 : 16), n, 4, 0);
    if (bits == 5) take_plane(&g, block + 16, n, 1, 4);
    return g;
}

// Nibbles in runs of 64, top two bits, 16 signed scales, and a half.
INLINE group q6_k(const uint8_t *block, int n) {
    group g = {.zero = 32, .scale = half_at(block + 208) * (float)(int8_t)block[192 + n]};
    take_bits(&g, block + n / 8 * 64 + n % 4 * 16, n / 4 % 2 * 4, 4, 0);
    take_plane(&g, block + 128, n, 2, 4);
    return g;
}

INLINE group unpack(dtype type, const uint8_t *block, int n) {
    switch (type) {
    case DTYPE_Q4_0: return small_block(block, n, 4, false);
    case DTYPE_Q4_1: return small_block(block, n, 4, true);
    case DTYPE_Q5_0: return small_block(block, n, 5, false);
    case DTYPE_Q5_1: return small_block(block, n, 5, true);
    case DTYPE_Q8_0: return q8_0(block, n);
    case DTYPE_Q2_K: return q2_k(block, n);
    case DTYPE_Q3_K: return q3_k(block, n);
    case DTYPE_Q4_K: return q4_or_q5_k(block, n, 4);
    case DTYPE_Q5_K: return q4_or_q5_k(block, n, 5);
    default: return q6_k(block, n);
    }
}

void dequantise(dtype type, const void *blocks, int64_t first_group, int64_t groups, float *out) {
    const int per_block = dtype_block_length(type) / BLOCK_GROUP, size = dtype_size(type);
    const uint8_t *block = (const uint8_t *)blocks + first_group / per_block * size;
    for (int n = (int)(first_group % per_block); groups--; out += BLOCK_GROUP) {
        const group g = unpack(type, block, n);
        for (int i = 0; i < BLOCK_GROUP; i++) out[i] = g.scale * (float)(g.levels[i] - g.zero) + g.offset;
        if (++n == per_block) {
            n = 0;
            block += size;
        }
    }
}
