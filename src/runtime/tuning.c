#include "runtime/tuning.h"

#include "base/file.h"
#include "base/machine.h"
#include "base/text.h"

#include <math.h>
#include <stdio.h>

// A variant has to win by more than the timer's noise to displace the cost model's choice.
#define MARGIN 0.97
enum { ROUNDS = 2, KEY_BYTES = 1536 };

// The file has a line for each layer: the variant, a space, and this.
static size_t describe_step(const target *on, const step *s, char key[KEY_BYTES]) {
    int used = snprintf(key, KEY_BYTES, "%s %s %d %lld %lld %s", GESSO_VERSION, on->isa, on->threads,
                        (long long)on->l2_bytes, (long long)on->l3_bytes, op_name(s->call.op));
    for (int i = 0; i < MAX_ATTRIBUTES && op_describe(s->call.op)->fields[i].name; i++)
        used += snprintf(key + used, KEY_BYTES - used, " %d", s->call.attrs.raw[i]);
    for (const tensor_view *v = s->call.in; v < s->call.in + MAX_OPERANDS; v++)
        used += snprintf(key + used, KEY_BYTES - used, " %s:%s", dtype_name(v->type.dtype),
                         label_shape(&v->type.shape).chars);
    return used;
}

static bool remember(tuning *t, const void *key, size_t length, int variant, gesso_error *err) {
    const char *kept = arena_copy(&t->memory, key, length, err);
    return kept && map_put(&t->variants, &t->memory, kept, length, variant, err);
}

static bool locate(file_path *path, gesso_error *err) {
    file_path cache;
    return path_of_user_cache(&cache, err) && path_format(path, err, "%s/gesso/tuning.txt", cache.chars);
}

void tuning_recall(tuning *t) {
    gesso_error ignored;
    file_path path;
    bytes file;
    if (!locate(&path, &ignored) || !file_map(path.chars, &file, &ignored)) return;
    const uint8_t *line = file.data, *end;
    for (; (end = memchr(line, '\n', file.data + file.size - line)); line = end + 1)
        if (end - line > 2 && *line >= '0' && *line < '0' + KERNEL_VARIANTS)
            remember(t, line + 2, end - line - 2, *line - '0', &ignored);
    file_unmap(file);
}

static void append_to_file(text *lines, const observer *o) {
    gesso_error problem;
    file_path path;
    bytes file;
    const bool located = locate(&path, &problem);
    if (located && file_map(path.chars, &file, &problem)) {
        text_append(lines, file.data, file.size);
        file_unmap(file);
    }
    if (!located || !text_finish(lines, &problem) || !file_write(path.chars, lines->chars, lines->length, &problem))
        report(o, GESSO_LOG_WARNING, "the timings will not be remembered: %s", problem.message);
}

void tuning_free(tuning *t) {
    arena_free(&t->memory);
}

int tuning_variant(const tuning *t, const target *on, const step *s) {
    char key[KEY_BYTES];
    return s->kernel->has_variants ? (int)max64(0, map_get(&t->variants, key, describe_step(on, s, key))) : 0;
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

static bool time_variants(const backend *b, device *d, program *p, const observer *o, int *winner, gesso_error *err) {
    double best = INFINITY;
    for (int run = -1; run < ROUNDS * KERNEL_VARIANTS; run++) { // the first run only touches the pages
        const int variant = run < 0 ? 0 : run % KERNEL_VARIANTS;
        const double start = seconds_now();
        if (!b->launch(d, p, variant, variant + 1, o, err) || !b->wait(d, err)) return false;
        const double seconds = (seconds_now() - start) * (variant ? 1 : MARGIN);
        if (run >= 0 && seconds < best) best = seconds, *winner = variant;
    }
    return true;
}

static bool find_fastest(const target *on, device *d, const step *s, const observer *o, int *winner, gesso_error *err) {
    const backend *b = on->backend;
    step variants[KERNEL_VARIANTS] = {{.call = s->call, .kernel = s->kernel}};
    const size_t size = lay_out(on, variants, NULL);
    char *memory = b->alloc(d, size, err);
    if (!memory) return false;
    lay_out(on, variants, memory);
    for (int v = 1; v < KERNEL_VARIANTS; v++) variants[v] = variants[0], variants[v].variant = v;
    // Copying the zeros onto themselves gives them pages of their own, so that reading them costs what it should.
    program *p = b->copy(d, memory, memory + CACHE_LINE, size - CACHE_LINE, err)
                     ? b->prepare(d, variants, KERNEL_VARIANTS, memory, err)
                     : NULL;
    const bool ok = p && time_variants(b, d, p, o, winner, err);
    if (p) b->discard(d, p);
    b->release(d, memory, size);
    return ok;
}

int tuning_measure(tuning *t, const target *on, device *d, const step *steps, int count, const observer *o,
                   gesso_error *err) {
    text lines = {0};
    int measured = 0;
    for (const step *s = steps; s < steps + count && measured >= 0; s++) {
        char key[KEY_BYTES];
        const size_t length = describe_step(on, s, key);
        if (!s->kernel->has_variants || map_get(&t->variants, key, length) != MAP_ABSENT) continue;
        int winner = 0;
        measured = find_fastest(on, d, s, o, &winner, err) && remember(t, key, length, winner, err) ? measured + 1 : -1;
        text_printf(&lines, "%d %s\n", winner, key);
    }
    if (measured > 0) append_to_file(&lines, o);
    text_free(&lines);
    return measured;
}
