// IEEE half precision in portable C. Rounds to nearest even, as the hardware does.
#pragma once

#include "base/common.h"

#include <string.h>

typedef uint16_t half;

INLINE uint32_t float_bits(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

INLINE float float_from_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

INLINE float half_to_float(half h) {
    const uint32_t sign = (uint32_t)(h & 0x8000) << 16, magnitude = h & 0x7fff;
    if (magnitude < 0x400) return float_from_bits(sign | float_bits((float)magnitude * 0x1p-24f));
    const uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    return float_from_bits(sign | ((magnitude << 13) + (rebias << 23)));
}

INLINE half half_from_float(float x) {
    const uint32_t bits = float_bits(x), sign = bits >> 16 & 0x8000, magnitude = bits & 0x7fffffff;
    if (magnitude > 0x7f800000) return (half)(sign | 0x7e00);
    if (magnitude >= float_bits(65520.f)) return (half)(sign | 0x7c00);
    // Adding 0.5 lets the FPU round a subnormal at 2^-24.
    if (magnitude < float_bits(0x1p-14f)) return (half)(sign | (float_bits(float_from_bits(magnitude) + .5f) & 0x7ff));
    const uint32_t rounded = magnitude + 0xfff + (magnitude >> 13 & 1);
    return (half)(sign | (rounded - ((127u - 15) << 23)) >> 13);
}
