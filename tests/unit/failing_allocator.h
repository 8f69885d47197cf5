// Takes malloc's place, for the libraries too. While it is armed, the process forks at each allocation: the child is
// refused and goes on alone, and the parent waits for its verdict.
#pragma once

#include "base/common.h"
#include "base/sanitizer.h"

#include <errno.h>
#include <execinfo.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#define REAL(name) __interceptor_##name
size_t __sanitizer_get_current_allocated_bytes(void);

// Leaks are counted here. The sanitizer would take the loader's blocks for some, since they come through this malloc.
__attribute__((visibility("default"))) int __lsan_is_turned_off(void) {
    return 1;
}
#else
#define REAL(name) __libc_##name
#endif
#define UNCHECKED __attribute__((no_sanitize_address)) // the loader allocates before the sanitizer has started
#define EXPORTED __attribute__((visibility("default"))) UNCHECKED

void *REAL(malloc)(size_t), *REAL(calloc)(size_t, size_t), *REAL(realloc)(void *, size_t), REAL(free)(void *);
void *__real_mmap(void *, size_t, int, int, int, off_t);
int __real_munmap(void *, size_t);

enum { STACK_DEPTH = 10, STACK_SLOTS = 1 << 20, MOST_REPORTS = 8 };

static struct {
    bool armed, was_refused;
    bool every_one;        // or else the first from each chain of callers
    long blocks, mappings; // that are live
    int tried, mishandled;
} allocator;

static long memory_in_use(void) {
#ifdef __SANITIZE_ADDRESS__
    return (long)__sanitizer_get_current_allocated_bytes() + allocator.mappings;
#else
    return allocator.blocks + allocator.mappings;
#endif
}

static bool is_new(void *const *stack, int depth) {
    static bool seen[STACK_SLOTS];
    uintptr_t hash = 0;
    for (int i = 0; i < depth; i++) hash = (hash ^ (uintptr_t)stack[i]) * 1099511628211u;
    bool *slot = &seen[(hash >> 24) % STACK_SLOTS];
    return !*slot && (*slot = true);
}

static __attribute__((noinline)) UNCHECKED bool is_refused(void) {
    if (!allocator.armed) return false;
    allocator.armed = false;
    void *stack[STACK_DEPTH];
    const int depth = backtrace(stack, STACK_DEPTH);
    if (allocator.every_one || is_new(stack, depth)) {
        int verdict = -1;
        const pid_t child = fork();
        if (child == 0) {
            errno = ENOMEM;
            return allocator.was_refused = true;
        }
        waitpid(child, &verdict, 0);
        allocator.tried++;
        if (verdict && allocator.mishandled++ < MOST_REPORTS) backtrace_symbols_fd(stack, depth, STDERR_FILENO);
    }
    allocator.armed = true;
    return false;
}

static UNCHECKED void *counted(void *block) {
    allocator.blocks += block != NULL;
    return block;
}

EXPORTED void *malloc(size_t size) {
    return is_refused() ? NULL : counted(REAL(malloc)(size));
}

EXPORTED void *calloc(size_t nmemb, size_t size) {
    return is_refused() ? NULL : counted(REAL(calloc)(nmemb, size));
}

EXPORTED void *realloc(void *ptr, size_t size) {
    return !ptr ? malloc(size) : is_refused() ? NULL : REAL(realloc)(ptr, size);
}

EXPORTED void free(void *ptr) {
    allocator.blocks -= ptr != NULL;
    REAL(free)(ptr);
}

void *__wrap_mmap(void *address, size_t size, int access, int flags, int file, off_t offset) {
    void *mapping = is_refused() ? MAP_FAILED : __real_mmap(address, size, access, flags, file, offset);
    allocator.mappings += mapping != MAP_FAILED;
    return mapping;
}

int __wrap_munmap(void *address, size_t size) {
    allocator.mappings--;
    return __real_munmap(address, size);
}
