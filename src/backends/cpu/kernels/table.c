// Gathers what is compiled for one instruction set.
#include "backends/cpu/kernels/kernels.h"

#define LIST_KERNEL(name) &PER_ISA(name##_kernel),
// clang-format off
static const kernel *const KERNELS[] = {EACH_KERNEL(LIST_KERNEL) &PER_VARIANT(integer_kernel), NULL};
// clang-format on

static void narrow(half *to, const float *from, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) vstore_half(to + i, vload(from + i));
    for (; i < count; i++) to[i] = half_from_float(from[i]);
}

static double spin(int64_t rounds) {
    enum { CHAINS = TILE_ROWS * TILE_COLUMNS / LANES }; // as many as a matrix product keeps in flight
    volatile float opaque = 0.5f;
    const vec factor = vsplat(opaque);
    vec sums[CHAINS];
    UNROLL
    for (int i = 0; i < CHAINS; i++) sums[i] = vsplat((float)i);
    for (int64_t round = 0; round < rounds; round++) {
        UNROLL
        for (int i = 0; i < CHAINS; i++) sums[i] = vfma(sums[i], factor, factor);
    }
    UNROLL
    for (int i = 0; i < CHAINS; i++) opaque = vsum(sums[i]);
    return 2.0 * LANES * CHAINS * (double)rounds;
}

#define QUOTE_EXPANDED(word) #word
#define QUOTE(word) QUOTE_EXPANDED(word)

const instruction_set PER_VARIANT(instruction_set) = {QUOTE(VARIANT), KERNELS, narrow, spin, PER_ISA(add_low_rank)};
