// AArch64 NEON: 32 registers of 4 lanes.
#pragma once

#include <arm_neon.h>

typedef float32x4_t vec;
enum { LANES = 4, TILE_ROWS = 5, TILE_COLUMNS = 16, ATTENTION_ROWS = 4 };

INLINE vec vsplat(float x) {
    return vdupq_n_f32(x);
}

INLINE vec vfma(vec a, vec b, vec c) {
    return vfmaq_f32(c, a, b);
}

INLINE vec vmax(vec bound, vec x) {
    return vmaxq_f32(bound, x);
}

INLINE vec vmin(vec bound, vec x) {
    return vminq_f32(bound, x);
}

INLINE vec vload_half(const half *from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

INLINE void vstore_half(half *to, vec x) {
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(x)));
}
