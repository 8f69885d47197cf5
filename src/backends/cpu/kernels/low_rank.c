// Adds a product of low rank to one panel of a stored kernel: the work of merging a LoRA.
#include "backends/cpu/kernels/kernels.h"

#include <math.h>

enum {
    LINE_VECS = PANEL / LANES,
    LINES = LANES >= 16 ? 16 : 4, // at a time, which leaves registers for the factors
    HALF_OVERFLOW = 65520,        // the least that rounds to infinity in fp16
};

// Sets the sign bit of each lane whose magnitude reaches the bound's. NaN is above every bound.
INLINE vec_bits reaches(vec x, float bound) {
    return ((vec_bits)x & 0x7fffffff) + (0x80000000 - float_bits(bound));
}

INLINE vec_bits update_lines(const panel_update *u, int64_t block, int first, const bool from_half,
                             const bool to_half) {
    const int64_t start = block * PANEL_BLOCK + first * PANEL;
    vec sums[LINES * LINE_VECS];
    UNROLL
    for (int i = 0; i < LINES * LINE_VECS; i++) sums[i] = vsplat(0);
    for (int64_t r = 0; r < u->rank; r++) {
        const float *down = u->down + (block * u->rank + r) * PANEL + first;
        UNROLL
        for (int i = 0; i < LINES * LINE_VECS; i++)
            sums[i] = vfma(vsplat(down[i / LINE_VECS]), vload(u->up + r * PANEL + i % LINE_VECS * LANES), sums[i]);
    }
    vec_bits too_large = {0};
    UNROLL
    for (int i = 0; i < LINES * LINE_VECS; i++) {
        const int64_t at = start + i * LANES;
        const vec x = u->from ? sums[i] + vload_weights(u->from, at, from_half) : sums[i];
        too_large |= reaches(x, to_half ? HALF_OVERFLOW : INFINITY);
        if (to_half)
            vstore_half((half *)u->to + at, x);
        else
            vstore((float *)u->to + at, x);
    }
    return too_large;
}

INLINE bool update_panel(const panel_update u, const bool from_half, const bool to_half) {
    vec_bits too_large = {0};
    for (int64_t block = 0; block < u.blocks; block++)
        for (int first = 0; first < PANEL; first += LINES)
            too_large |= update_lines(&u, block, first, from_half, to_half);
    uint32_t any = 0;
    for (int i = 0; i < LANES; i++) any |= too_large[i];
    return any < 0x80000000;
}

bool PER_ISA(add_low_rank)(const panel_update *u) {
    if (u->to_half) return u->from_half ? update_panel(*u, true, true) : update_panel(*u, false, true);
    return u->from_half ? update_panel(*u, true, false) : update_panel(*u, false, false);
}
