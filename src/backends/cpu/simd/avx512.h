// AVX-512F: 32 registers of 16 lanes.
#pragma once

#ifdef GESSO_EMULATE_AVX512
#include "avx512_emulation.h" // the tests' own
#else
#include <immintrin.h>
#endif

typedef float vec __attribute__((vector_size(64)));
enum { LANES = 16, ATTENTION_ROWS = 8 };
#ifdef HAS_SPARE_ADDERS
enum { TILE_ROWS = 10, TILE_COLUMNS = 32 }; // leaves registers for the pairs
#else
enum { TILE_ROWS = 6, TILE_COLUMNS = 64 }; // the fewest loads for each product
#endif

INLINE vec vsplat(float x) {
    return _mm512_set1_ps(x);
}

INLINE vec vfma(vec a, vec b, vec c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vec vmax(vec bound, vec x) {
    return _mm512_max_ps(bound, x);
}

INLINE vec vmin(vec bound, vec x) {
    return _mm512_min_ps(bound, x);
}

INLINE vec vload_half(const half *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from));
}

INLINE void vstore_half(half *to, vec x) {
    _mm256_storeu_si256((__m256i *)to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
