#include "runtime/tuning.h"

#include "base/machine.h"

#include <math.h>

// A variant has to win by more than the timer's noise to displace the cost model's choice.
#define MARGIN 0.97
enum { ROUNDS = 2 };

static bool describe_step(const target *on, const step *s, text *key, gesso_error *err) {
    text_printf(key, "%s %s %d %lld %lld ", GESSO_VERSION, on->isa, on->threads, (long long)on->l2_bytes,
                (long long)on->l3_bytes);
    op_spell(&s->call, key);
    return text_finish(key, err);
}

void tuning_recall(tuning *t) {
    t->variants.file = "tuning.txt";
    memo_recall(&t->variants);
}

void tuning_free(tuning *t) {
    memo_free(&t->variants);
}

int tuning_variant(const tuning *t, const target *on, const step *s) {
    text key = {0};
    const bool named = s->kernel->has_variants && describe_step(on, s, &key, &(gesso_error){0});
    const int variant = named ? memo_get(&t->variants, key.chars) : 0;
    text_free(&key);
    return variant > 0 && variant < KERNEL_VARIANTS ? variant : 0;
}

// Lays the step's tensors out after the workspace, and returns the size of it all.
static size_t lay_out(const target *on, step *s, char *memory) {
    size_t size = 0;
    for (step variant = *s; variant.variant < KERNEL_VARIANTS; variant.variant++)
        size = max64((int64_t)size, (int64_t)step_workspace(on, &variant));
    for (int i = 0; i <= MAX_OPERANDS; i++) {
        tensor_view *v = i < MAX_OPERANDS ? &s->call.in[i] : &s->call.out;
        if (!present(v)) continue;
        size = round_up((int64_t)size, CACHE_LINE);
        v->data = memory ? memory + size : NULL;
        size += type_bytes(&v->type);
    }
    return size;
}

static bool time_variants(const backend *b, device *d, program *p, int *winner, gesso_error *err) {
    double best = INFINITY;
    for (int run = -1; run < ROUNDS * KERNEL_VARIANTS; run++) { // the first run only touches the pages
        const int variant = run < 0 ? 0 : run % KERNEL_VARIANTS;
        const double start = seconds_now();
        if (!b->launch(d, p, variant, variant + 1, err) || !b->wait(d, err)) return false;
        const double seconds = (seconds_now() - start) * (variant ? 1 : MARGIN);
        if (run < 0 || seconds >= best) continue;
        best = seconds;
        *winner = variant;
    }
    return true;
}

static bool find_fastest(device *d, const step *s, int *winner, gesso_error *err) {
    const target *on = &d->target;
    const backend *b = on->backend;
    step variants[KERNEL_VARIANTS] = {{.call = s->call, .kernel = s->kernel}};
    const size_t size = lay_out(on, variants, NULL);
    char *memory = b->alloc(d, size, err);
    if (!memory) return false;
    lay_out(on, variants, memory);
    for (int v = 1; v < KERNEL_VARIANTS; v++) variants[v] = (step){variants->call, s->kernel, v};
    // Writing zeros over the zeros gives them pages of their own, so that reading them costs what it should.
    program *p = b->upload(d, memory, memory + CACHE_LINE, size - CACHE_LINE, err)
                     ? b->prepare(d, variants, KERNEL_VARIANTS, memory, err)
                     : NULL;
    const bool ok = p && time_variants(b, d, p, winner, err);
    if (p) b->discard(d, p);
    b->release(d, memory, size);
    return ok;
}

static bool measure_unless_known(tuning *t, device *d, const step *s, int *measured, gesso_error *err) {
    text key = {0};
    bool ok = describe_step(&d->target, s, &key, err);
    if (ok && memo_get(&t->variants, key.chars) == MAP_ABSENT) {
        int winner = 0;
        ok = find_fastest(d, s, &winner, err) && memo_put(&t->variants, key.chars, winner, err);
        ++*measured;
    }
    text_free(&key);
    return ok;
}

int tuning_measure(tuning *t, device *d, const step *steps, int count, gesso_error *err) {
    int measured = 0;
    bool ok = true;
    for (const step *s = steps; ok && s < steps + count; s++)
        ok = !s->kernel->has_variants || measure_unless_known(t, d, s, &measured, err);
    memo_save(&t->variants, d->observer);
    return ok ? measured : -1;
}
