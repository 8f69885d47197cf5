// AVX-512 on AMD's Zen 5, whose two vector adders work beside its two multipliers. See kernels/pairing.h.
#pragma once

#define HAS_SPARE_ADDERS 1

#include "backends/cpu/simd/avx512.h"
