// What the runtime needs of a device. Choosing kernels takes only a target, so it works with no device open.
#pragma once

#include "base/observer.h"
#include "base/pool.h"
#include "ir/op.h"

typedef struct backend backend;
typedef struct program program;

typedef struct {
    const backend *backend;
    const char *isa;
    const void *features; // the back end's own
    int threads;
    int64_t l2_bytes, l3_bytes;
    // Of a card.
    int number, generation; // 90 for sm_90
    int64_t memory_bytes;
    char title[64];
} target;

// A back end's own struct begins with this.
typedef struct {
    target target;
    pool *threads;
    const observer *observer;
    char software[128]; // the versions that its results may depend on
} device;

typedef struct step step;

// Variant 0 is the back end's own choice. On the CPU the others give the same bits, and differ only in speed.
enum { KERNEL_VARIANTS = 3 };
// On a card they are for checking it: gesso's own kernel, or one of those that a library offers.
enum { VARIANT_OWN_KERNEL = 1, VARIANT_FIRST_OFFER, VARIANT_LAST_OFFER };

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
    op_call call; // all its pointers are in the device's memory
    const kernel *kernel;
    int variant;
    bool may_round; // its fp32 products may take their operands to 11 bits
};

// Of every address in a card's memory that a step is given.
enum { CARD_ALIGNMENT = 256 };

struct backend {
    const char *name;
    // `which` is an instruction set or a card's number, and may be NULL for the best. `threads` may be 0 for all.
    bool (*describe)(const char *which, int threads, target *t, gesso_error *err);
    // NULL for a call that has no kernel here.
    const kernel *(*select)(const target *t, const op_call *call);
    const kernel *fallback; // the CPU's, which runs any call by its reference

    // The observer outlives the device.
    device *(*open)(const target *t, pool *host_threads, const observer *o, gesso_error *err);
    void (*close)(device *d);
    void *(*alloc)(device *d, size_t size, gesso_error *err);
    void (*release)(device *d, void *memory, size_t size);
    // Each is ordered after earlier launches, and has finished with the host's memory when it returns.
    bool (*upload)(device *d, void *to, const void *from, size_t size, gesso_error *err);
    bool (*download)(device *d, void *to, const void *from, size_t size, gesso_error *err);

    // Only cards have these three.
    int64_t (*available)(device *d); // bytes
    // Within the card. It converts among fp32, fp16, bf16, int32, int64 and bool, and brings weights into its layouts.
    bool (*copy)(device *d, const tensor_view *to, const tensor_view *from, gesso_error *err);
    // Later work goes into the caller's stream, or with NULL into its own again.
    bool (*use_stream)(device *d, void *stream, gesso_error *err);

    // The steps and the workspace outlive the program. A card may run them meanwhile, and so spoil their results.
    program *(*prepare)(device *d, const step *steps, int count, void *workspace, gesso_error *err);
    // Starts steps first to end - 1, and allocates nothing. Their errors may surface only at `wait`.
    bool (*launch)(device *d, program *p, int first, int end, gesso_error *err);
    bool (*wait)(device *d, gesso_error *err);
    void (*discard)(device *d, program *p);
    // What a step runs in the end, which on a card may be a library's kernel.
    const char *(*kernel_name)(const program *p, int index);
};

static inline size_t step_workspace(const target *t, const step *s) {
    return s->kernel->workspace ? s->kernel->workspace(t, s) : 0;
}

static inline double step_flops(const step *s) {
    return s->kernel->flops ? s->kernel->flops(&s->call) : op_flops(&s->call);
}

static inline bool has_bf16(const target *card) {
    return card->generation >= 80;
}
