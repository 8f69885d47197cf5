// What the runtime needs of a device. Choosing kernels takes only a target, so it works with no device open.
#pragma once

#include "base/observer.h"
#include "base/pool.h"
#include "ir/op.h"

typedef struct backend backend;
typedef struct device device;
typedef struct program program;

typedef struct {
    const backend *backend;
    const char *isa;
    const void *features; // the back end's own
    int threads;
    int64_t l2_bytes, l3_bytes;
} target;

typedef struct step step;

// A kernel's variants give the same bits, and differ only in speed. Variant 0 is the cost model's choice.
enum { KERNEL_VARIANTS = 3 };

typedef struct {
    op_id op;
    const char *name;
    bool (*accepts)(const op_call *call); // NULL: every call
    size_t (*workspace)(const target *t, const step *s);
    double (*flops)(const op_call *call); // where its algorithm needs fewer than the op's formula
    void (*run)(const device *d, const step *s, void *workspace);
    bool has_variants;
} kernel;

struct step {
    op_call call;
    const kernel *kernel;
    int variant;
    // Bit i: operand i is a weight or a constant, in host memory. A device with memory of its own takes a copy when
    // the program is prepared. Every other pointer comes from `alloc`.
    unsigned host_operands;
};

struct backend {
    const char *name;
    // `isa` may be NULL for the best, and `threads` 0 for all.
    bool (*describe)(const char *isa, int threads, target *t, gesso_error *err);
    // NULL for a call that has no kernel here.
    const kernel *(*select)(const target *t, const op_call *call);
    const kernel *fallback; // runs any call, by its reference

    device *(*open)(const target *t, pool *host_threads, gesso_error *err);
    void (*close)(device *d);
    void *(*alloc)(device *d, size_t size, gesso_error *err);
    void (*release)(device *d, void *memory, size_t size);
    // Each is ordered after earlier launches, and has finished with the host's memory when it returns.
    bool (*upload)(device *d, void *to, const void *from, size_t size, gesso_error *err);
    bool (*download)(device *d, void *to, const void *from, size_t size, gesso_error *err);
    bool (*copy)(device *d, void *to, const void *from, size_t size, gesso_error *err);

    // The steps and the workspace outlive the program.
    program *(*prepare)(device *d, const step *steps, int count, void *workspace, gesso_error *err);
    // Starts steps first to end - 1, and allocates nothing. Their errors may surface only at `wait`.
    bool (*launch)(device *d, program *p, int first, int end, const observer *o, gesso_error *err);
    bool (*wait)(device *d, gesso_error *err);
    void (*discard)(device *d, program *p);
};

static inline size_t step_workspace(const target *t, const step *s) {
    return s->kernel->workspace ? s->kernel->workspace(t, s) : 0;
}

static inline double step_flops(const step *s) {
    return s->kernel->flops ? s->kernel->flops(&s->call) : op_flops(&s->call);
}
