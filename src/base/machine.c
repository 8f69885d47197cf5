#include "base/machine.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { LINE_BYTES = 512 };

#if defined(__x86_64__)
#include <cpuid.h>

static bool is_zen5_or_later(void) {
    unsigned version, unused[3];
    return __builtin_cpu_is("amd") && __get_cpuid(1, &version, &unused[0], &unused[1], &unused[2]) &&
           (version >> 8 & 0xf) + (version >> 20 & 0xff) >= 0x1a;
}

static bool has_avx_vnni(void) {
    unsigned features, unused[3];
    return __get_cpuid_count(7, 1, &features, &unused[0], &unused[1], &unused[2]) && features >> 4 & 1;
}
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

bool cpu_has(unsigned features) {
#if defined(__x86_64__)
    // Every processor with AVX2 has F16C too. The last two ask the processor, which is slow in a virtual machine.
    return (!features || (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))) &&
           !(features & (CPU_NEON | CPU_NEON_DOT)) &&
           (!(features & CPU_AVX512) || __builtin_cpu_supports("avx512bw")) &&
           (!(features & CPU_AVX512_VNNI) || __builtin_cpu_supports("avx512vnni")) &&
           (!(features & CPU_AVX_VNNI) || has_avx_vnni()) && (!(features & CPU_ZEN5) || is_zen5_or_later());
#elif defined(__aarch64__)
    return !(features & ~(CPU_NEON | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? CPU_NEON_DOT : 0)));
#else
    return !features;
#endif
}

// Gives the rest of the first line that starts with `label`.
static bool read_line(const char *path, const char *label, char rest[LINE_BYTES]) {
    FILE *file = fopen(path, "re");
    if (!file) return false;
    bool found = false;
    while (!found && fgets(rest, LINE_BYTES, file)) found = strncmp(rest, label, strlen(label)) == 0;
    fclose(file);
    if (!found) return false;
    memmove(rest, rest + strlen(label), strlen(rest) - strlen(label) + 1);
    rest[strcspn(rest, "\n")] = 0;
    return true;
}

// The number after `label` in a system file, or -1.
PRINTF_LIKE(2) static int64_t read_number(const char *label, const char *path_format, ...) {
    char path[2 * LINE_BYTES], line[LINE_BYTES], *end;
    va_list args;
    va_start(args, path_format);
    vsnprintf(path, sizeof path, path_format, args);
    va_end(args);
    if (!read_line(path, label, line)) return -1;
    const int64_t number = strtoll(line, &end, 10);
    return end == line ? -1 : number;
}

// The tightest of a limit over this process's version 2 cgroup and those above it.
static int64_t cgroup_limit(int64_t (*limit_of)(const char *group)) {
    char group[LINE_BYTES];
    if (!read_line("/proc/self/cgroup", "0::", group)) group[0] = 0;
    for (int64_t tightest = INT64_MAX;;) {
        const int64_t limit = limit_of(group);
        if (limit >= 0) tightest = min64(tightest, limit);
        char *slash = strrchr(group, '/');
        if (!slash) return tightest;
        *slash = 0;
    }
}

static int64_t core_quota(const char *group) {
    char path[2 * LINE_BYTES], line[LINE_BYTES], *rest;
    int64_t quota, period;
    snprintf(path, sizeof path, "/sys/fs/cgroup%s/cpu.max", group);
    if (read_line(path, "", line)) {
        quota = strtoll(line, &rest, 10);
        period = strtoll(rest, NULL, 10);
    } else {
        quota = read_number("", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
        period = read_number("", "/sys/fs/cgroup/cpu/cpu.cfs_period_us");
    }
    return quota > 0 && period > 0 ? ceil_div(quota, period) : -1;
}

int usable_cores(void) {
    cpu_set_t allowed, cores;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return (int)max64(1, sysconf(_SC_NPROCESSORS_ONLN));
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        const int64_t first = read_number("", "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
        CPU_SET(first >= 0 && first < CPU_SETSIZE ? first : cpu, &cores);
    }
    return (int)clamp64(CPU_COUNT(&cores), 1, cgroup_limit(core_quota));
}

int64_t cache_bytes(int level) {
    for (int index = 0; index < 6; index++) {
        if (read_number("", "/sys/devices/system/cpu/cpu0/cache/index%d/level", index) != level) continue;
        const int64_t kibibytes = read_number("", "/sys/devices/system/cpu/cpu0/cache/index%d/size", index);
        if (kibibytes > 0) return kibibytes << 10;
    }
    return level == 2 ? 512 << 10 : 8 << 20;
}

// Page cache counts as free: the kernel gives it up.
static int64_t memory_headroom(const char *group) {
    int64_t limit = read_number("", "/sys/fs/cgroup%s/memory.max", group);
    int64_t used = read_number("anon ", "/sys/fs/cgroup%s/memory.stat", group);
    if (limit < 0) {
        limit = read_number("", "/sys/fs/cgroup/memory/memory.limit_in_bytes");
        used = read_number("total_rss ", "/sys/fs/cgroup/memory/memory.stat");
    }
    return limit < 0 ? -1 : max64(0, limit - max64(used, 0));
}

int64_t available_memory(void) {
    const int64_t page = sysconf(_SC_PAGESIZE), kibibytes = read_number("MemAvailable:", "/proc/meminfo");
    int64_t available = kibibytes >= 0 ? kibibytes << 10 : sysconf(_SC_PHYS_PAGES) * page;
    struct rlimit space;
    if (getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur < (rlim_t)INT64_MAX)
        available = clamp64((int64_t)space.rlim_cur - read_number("", "/proc/self/statm") * page, 0, available);
    return min64(available, cgroup_limit(memory_headroom));
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void sleep_seconds(double seconds) {
    const time_t whole = (time_t)seconds;
    nanosleep(&(struct timespec){whole, (long)((seconds - (double)whole) * 1e9)}, NULL);
}

uint64_t random_bits(void) {
    uint64_t bits;
    if (getentropy(&bits, sizeof bits) == 0) return bits;
    return (uint64_t)(seconds_now() * 1e9) * 0x9e3779b97f4a7c15u + (uint64_t)getpid();
}

const char *environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
