#include "backends/cpu/cpu.h"

#include "base/machine.h"
#include "base/pages.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_THREADS = 1024, REFERENCE_PIECES_PER_THREAD = 8 };

extern const instruction_set instruction_set_zen5, instruction_set_avx512_vnni, instruction_set_avx512,
    instruction_set_avx2_vnni, instruction_set_avx2, instruction_set_neon_dot, instruction_set_neon,
    instruction_set_portable;

#ifdef GESSO_EMULATE_AVX512
#define UNLESS_EMULATED(features) 0
#else
#define UNLESS_EMULATED(features) (features)
#endif

static const struct {
    const instruction_set *set;
    unsigned needs;
} INSTRUCTION_SETS[] = {
#if defined(__x86_64__)
    {&instruction_set_zen5, UNLESS_EMULATED(CPU_AVX512 | CPU_AVX512_VNNI | CPU_ZEN5)},
    {&instruction_set_avx512_vnni, UNLESS_EMULATED(CPU_AVX512 | CPU_AVX512_VNNI)},
    {&instruction_set_avx512, UNLESS_EMULATED(CPU_AVX512)},
    {&instruction_set_avx2_vnni, UNLESS_EMULATED(CPU_AVX2 | CPU_AVX_VNNI)},
    {&instruction_set_avx2, CPU_AVX2},
#elif defined(__aarch64__)
    {&instruction_set_neon_dot, CPU_NEON_DOT},
    {&instruction_set_neon, CPU_NEON},
#endif
    {&instruction_set_portable, 0},
};

const instruction_set *cpu_instruction_set(int index, bool *usable) {
    if ((size_t)index >= COUNT_OF(INSTRUCTION_SETS)) return NULL;
    *usable = cpu_has(INSTRUCTION_SETS[index].needs);
    return INSTRUCTION_SETS[index].set;
}

static bool describe(const char *isa, int threads, target *t, gesso_error *err) {
    if (threads < 0 || threads > MAX_THREADS)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "%d threads: choose 1 to %d", threads, MAX_THREADS);
    char choices[128] = "";
    bool usable;
    const instruction_set *set;
    for (int i = 0; (set = cpu_instruction_set(i, &usable)); i++) {
        if (!usable) continue;
        if (!isa || same_string(isa, "auto") || same_string(isa, set->name)) {
            *t = (target){.backend = &cpu_backend,
                          .isa = set->name,
                          .features = set,
                          .threads = threads ? threads : usable_cores(),
                          .l2_bytes = cache_bytes(2),
                          .l3_bytes = cache_bytes(3)};
            return true;
        }
        list_word(choices, sizeof choices, set->name);
    }
    return FAIL(err, GESSO_INVALID_ARGUMENT, "this processor has no instruction set '%s'; it has %s", isa, choices);
}

static const kernel *select_kernel(const target *t, const op_call *call) {
    for (const kernel *const *k = instruction_set_of(t)->kernels; *k; k++)
        if ((*k)->op == call->op && (!(*k)->accepts || (*k)->accepts(call))) return *k;
    return NULL;
}

typedef struct {
    const op_call *call;
    int64_t units, pieces;
} reference_job;

static void reference_piece(void *argument, int64_t piece, int thread) {
    const reference_job *job = argument;
    const int64_t end = share_start(job->units, job->pieces, piece + 1);
    for (int64_t unit = share_start(job->units, job->pieces, piece); unit < end; unit++)
        op_describe(job->call->op)->reference(job->call, unit);
}

static void run_reference(const device *d, const step *s, void *workspace) {
    reference_job job = {&s->call, op_units(&s->call), 0};
    job.pieces = min64(job.units, REFERENCE_PIECES_PER_THREAD * (int64_t)d->target.threads);
    pool_run(d->threads, job.pieces, reference_piece, &job);
}

static const kernel reference_kernel = {.name = "reference", .run = run_reference};

static device *open_device(const target *t, pool *host_threads, const observer *o, gesso_error *err) {
    device *d = allocate(1, sizeof *d, err);
    if (d) *d = (device){*t, host_threads, o};
    return d;
}

static void close_device(device *d) {
    free(d);
}

static void *alloc_memory(device *d, size_t size, gesso_error *err) {
    return pages_alloc(size, err);
}

static void release_memory(device *d, void *memory, size_t size) {
    pages_free(memory, size);
}

static bool copy_memory(device *d, void *to, const void *from, size_t size, gesso_error *err) {
    memmove(to, from, size);
    return true;
}

struct program {
    const step *steps;
    void *workspace;
};

static program *prepare(device *d, const step *steps, int count, void *workspace, gesso_error *err) {
    program *p = allocate(1, sizeof *p, err);
    if (p) *p = (program){steps, workspace};
    return p;
}

static bool launch(device *d, program *p, int first, int end, gesso_error *err) {
    for (const step *s = p->steps + first; s < p->steps + end; s++) {
        if (!may_continue(d->observer, err)) return false;
        s->kernel->run(d, s, p->workspace);
    }
    return true;
}

static bool wait_for_device(device *d, gesso_error *err) {
    return true; // launch returns only when the work is done
}

static void discard(device *d, program *p) {
    free(p);
}

static const char *kernel_name(const program *p, int index) {
    return p->steps[index].kernel->name;
}

const backend cpu_backend = {
    .name = "cpu",
    .describe = describe,
    .select = select_kernel,
    .fallback = &reference_kernel,
    .open = open_device,
    .close = close_device,
    .alloc = alloc_memory,
    .release = release_memory,
    .upload = copy_memory,
    .download = copy_memory,
    .prepare = prepare,
    .launch = launch,
    .wait = wait_for_device,
    .discard = discard,
    .kernel_name = kernel_name,
};

enum { SPIN_ROUNDS = 1 << 15, SPINS_PER_THREAD = 64, SPIN_ATTEMPTS = 20 };

static void spin_piece(void *job, int64_t piece, int thread) {
    instruction_set_of(job)->spin(SPIN_ROUNDS);
}

double cpu_measure_peak(const target *t, pool *threads) {
    const int64_t pieces = (int64_t)SPINS_PER_THREAD * t->threads;
    double best = INFINITY;
    for (int attempt = 0; attempt < SPIN_ATTEMPTS; attempt++) {
        const double start = seconds_now();
        pool_run(threads, pieces, spin_piece, (void *)t);
        best = fmin(best, seconds_now() - start);
    }
    return instruction_set_of(t)->spin(1) * SPIN_ROUNDS * (double)pieces / best;
}
