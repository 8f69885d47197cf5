// The kernels of one instruction set.
#pragma once

#include "backends/cpu/cpu.h"
#include "backends/cpu/simd/vector.h"

// In order of preference.
// clang-format off
#define EACH_KERNEL(X) \
    X(winograd) X(conv_gemm) X(linear_gemm) X(attention) \
    X(group_norm) X(group_affine) X(layer_norm) \
    X(add) X(mul) X(activate) X(clamp)
// clang-format on

#define KERNEL(name) const kernel PER_ISA(name##_kernel)
#define DECLARE_KERNEL(name) extern KERNEL(name);
EACH_KERNEL(DECLARE_KERNEL)
extern const kernel PER_VARIANT(integer_kernel);

bool PER_ISA(add_low_rank)(const panel_update *u);

// A step's variant scales the cache sizes that its blocking is worked out from.
static inline int64_t cache_budget(int64_t cache_bytes, const step *s) {
    if (s->variant == 0) return cache_bytes;
    return s->variant == 1 ? cache_bytes / 2 : cache_bytes * 2;
}
