// What this process may use, and other questions for the operating system.
#pragma once

#include "base/common.h"

typedef enum {
    CPU_AVX2 = 1,
    CPU_AVX512 = 2,
    CPU_NEON = 4,
    CPU_ZEN5 = 8,
    CPU_AVX_VNNI = 16,
    CPU_AVX512_VNNI = 32,
    CPU_NEON_DOT = 64,
} cpu_feature;

// Whether both the processor and the operating system support all of these.
bool cpu_has(unsigned features);
// Physical cores, within the affinity mask and the cgroup's quota.
int usable_cores(void);
// The size of the level 2 or level 3 cache that a core reaches.
int64_t cache_bytes(int level);
// What could be allocated now without swapping, within the process's and the cgroup's limits.
int64_t available_memory(void);

double seconds_now(void);
void sleep_seconds(double seconds);
uint64_t random_bits(void);
// NULL for a variable that is unset or empty.
const char *environment(const char *name);
