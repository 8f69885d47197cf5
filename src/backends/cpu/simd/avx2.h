// AVX2 with FMA and F16C: 16 registers of 8 lanes.
#pragma once

#include <immintrin.h>

typedef float vec __attribute__((vector_size(32)));
enum { LANES = 8, TILE_ROWS = 6, TILE_COLUMNS = 16, ATTENTION_ROWS = 4 };

INLINE vec vsplat(float x) {
    return _mm256_set1_ps(x);
}

INLINE vec vfma(vec a, vec b, vec c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vec vmax(vec bound, vec x) {
    return _mm256_max_ps(bound, x);
}

INLINE vec vmin(vec bound, vec x) {
    return _mm256_min_ps(bound, x);
}

INLINE vec vload_half(const half *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from));
}

INLINE void vstore_half(half *to, vec x) {
    _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
