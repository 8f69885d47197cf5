// Times each distinct layer of a graph on its own, with no model and with weights that are never in the cache.
//
//     kernel_bench LISTING.ir [FILTER [THREADS [ISA]]]
//
// The listing is the last one that --dump-ir writes. FILTER is a part of the lines that are wanted.
#include "backends/cpu/cpu.h"
#include "base/file.h"
#include "base/machine.h"
#include "base/pages.h"
#include "ir/listing.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define SECONDS_PER_LAYER 0.1
enum { LEAST_RUNS = 3, MAX_LAYERS = 4096 };
enum { RESULT = MAX_OPERANDS, WORKSPACE, BUFFER_COUNT }; // a step's buffers, after its operands

typedef struct {
    step step;
    char label[160];
    int count;
} layer;

static gesso_error err;

static void check(bool ok) {
    if (ok) return;
    fprintf(stderr, "kernel_bench: %s\n", err.message);
    exit(1);
}

static layer describe(const target *t, const graph *g, const node *n) {
    layer l = {{.call = graph_call(g, n)}, .count = 1};
    const op_call *call = &l.step.call;
    l.step.kernel = t->backend->select(t, call);
    if (!l.step.kernel) l.step.kernel = t->backend->fallback;
    int used = snprintf(l.label, sizeof l.label, "%s/%s", op_name(n->op), l.step.kernel->name);
    for (const tensor_view *v = call->in; v < call->in + MAX_OPERANDS && used < (int)sizeof l.label; v++)
        if (present(v) && v->type.shape.rank > 1)
            used += snprintf(l.label + used, sizeof l.label - used, " %s", label_shape(&v->type.shape).chars);
    return l;
}

static int list_layers(const target *t, const graph *g, const char *filter, layer *layers) {
    int count = 0;
    for (const node *n = g->nodes + 1; n < g->nodes + g->node_count && count < MAX_LAYERS; n++) {
        if (is_leaf(n) || is_view(n)) continue;
        const layer l = describe(t, g, n);
        int at = 0;
        while (at < count && !same_string(layers[at].label, l.label)) at++;
        if (at < count)
            layers[at].count++;
        else if (strstr(l.label, filter))
            layers[count++] = l;
    }
    return count;
}

static void *make_values(const tensor_type *type, size_t size) {
    enum { PERIOD = 1021 };
    float values[PERIOD];
    for (int i = 0; i < PERIOD; i++) values[i] = type->dtype == DTYPE_I32 ? 0 : sinf((float)(i * i));
    char *data = pages_alloc(size, &err);
    check(data);
    if (type->layout == LAYOUT_QUADS) { // as scales, these bytes are 0.7
        memset(data, 0x3f, size);
        return data;
    }
    const int64_t element = dtype_size(type->dtype), count = (int64_t)size / element;
    dtype_convert(type->dtype, data, DTYPE_F32, values, min64(PERIOD, count));
    for (int64_t i = PERIOD; i < count; i += PERIOD)
        memcpy(data + i * element, data, min64(PERIOD, count - i) * element);
    return data;
}

static double least_seconds(const device *d, step s) {
    size_t sizes[BUFFER_COUNT] = {
        [RESULT] = type_bytes(&s.call.out.type), [WORKSPACE] = step_workspace(&d->target, &s)};
    void *buffers[BUFFER_COUNT] = {0};
    tensor_view *kernel = &s.call.in[DENSE_KERNEL];
    const int64_t kernel_bytes = kernel->type.layout != LAYOUT_PLAIN ? (int64_t)type_bytes(&kernel->type) : 0;
    const int64_t copies = kernel_bytes ? ceil_div(2 * d->target.l3_bytes, kernel_bytes) : 1;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (!present(&s.call.in[i])) continue;
        sizes[i] = type_bytes(&s.call.in[i].type) * (i == DENSE_KERNEL ? copies : 1);
        s.call.in[i].data = buffers[i] = make_values(&s.call.in[i].type, sizes[i]);
    }
    for (int i = RESULT; i < BUFFER_COUNT; i++) check((buffers[i] = pages_alloc(sizes[i], &err)));
    s.call.out.data = buffers[RESULT];

    double least = INFINITY;
    const double until = seconds_now() + SECONDS_PER_LAYER;
    for (int64_t run = 0; run < LEAST_RUNS || seconds_now() < until; run++) {
        if (kernel_bytes) kernel->data = (char *)buffers[DENSE_KERNEL] + run % copies * kernel_bytes;
        const double start = seconds_now();
        s.kernel->run(d, &s, buffers[WORKSPACE]);
        least = fmin(least, seconds_now() - start);
    }
    for (size_t i = 0; i < COUNT_OF(buffers); i++) pages_free(buffers[i], sizes[i]);
    return least;
}

static graph read_graph(const char *path) {
    bytes file;
    text listing = {0};
    graph g = {0};
    check(file_map(path, &file, &err));
    text_append(&listing, file.data, file.size);
    check(text_finish(&listing, &err) && graph_parse(listing.chars, &g, &err));
    text_free(&listing);
    file_unmap(file);
    return g;
}

int main(int argc, char **argv) {
    check(argc > 1 || FAIL(&err, GESSO_INVALID_ARGUMENT, "usage: kernel_bench LISTING.ir [FILTER [THREADS [ISA]]]"));
    device d = {0};
    check(cpu_backend.describe(argc > 4 ? argv[4] : NULL, argc > 3 ? (int)strtol(argv[3], NULL, 10) : 0, &d.target,
                               &err));
    d.threads = pool_create(d.target.threads, &err);
    check(d.threads);
    graph g = read_graph(argv[1]);
    static layer layers[MAX_LAYERS];
    const int count = list_layers(&d.target, &g, argc > 2 ? argv[2] : "", layers);
    const double limit = cpu_measure_peak(&d.target, d.threads);

    double seconds = 0, executed = 0;
    printf("%5s %9s %8s %6s  layer\n", "times", "ms", "GFLOP/s", "limit");
    for (const layer *l = layers; l < layers + count; l++) {
        const double least = least_seconds(&d, l->step), flops = step_flops(&l->step);
        printf("%5d %9.3f %8.0f %5.0f%%  %s\n", l->count, least * 1e3, op_flops(&l->step.call) / least / 1e9,
               100 * flops / least / limit, l->label);
        seconds += l->count * least;
        executed += l->count * flops;
    }
    printf("%.1f ms in all, %.1f%% of the limit of %.0f GFLOP/s\n", seconds * 1e3, 100 * executed / seconds / limit,
           limit / 1e9);
    pool_destroy(d.threads);
    graph_free(&g);
    return 0;
}
