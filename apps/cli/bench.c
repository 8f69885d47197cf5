#include "layer_profile.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RUNS = 100000 };

typedef struct {
    const char *name;
    double *seconds;
    int count;
    layer_profile profile;
} timed_stage;

typedef struct {
    timed_stage stages[2], *current; // a network's runs; or a picture's steps and its decoding
    int warmup, runs;
    double started;
} benchmark;

static void begin_run(benchmark *b, timed_stage *stage) {
    b->current = stage;
    stage->profile.next = 0;
    b->started = seconds_now();
}

static void end_run(benchmark *b, bool counted) {
    if (counted) b->current->seconds[b->current->count++] = seconds_now() - b->started;
    b->current = NULL;
}

static void on_layer(void *user, const gesso_layer *layer) {
    benchmark *b = user;
    if (b->current) profile_add(&b->current->profile, layer);
}

static void on_progress(void *user, const gesso_progress *p) {
    benchmark *b = user;
    if (p->stage == GESSO_STAGE_SAMPLE && p->done > 0) end_run(b, p->done > b->warmup);
    if (p->stage == GESSO_STAGE_DECODE && p->done == p->total) end_run(b, true);
    show_progress(NULL, p);
    if (p->stage == GESSO_STAGE_SAMPLE && p->done < p->total) begin_run(b, &b->stages[0]);
    if (p->stage == GESSO_STAGE_DECODE && p->done == 0) begin_run(b, &b->stages[1]);
}

static bool stop_at_first(void *user, const gesso_image *image, int index) {
    return false;
}

// Each step of one batch is a run.
static void time_picture(const settings *s, gesso_model *model, benchmark *b) {
    if (b->warmup + b->runs > MAX_STEPS)
        quit(EXIT_USAGE, "each run is a step of one picture, so --warmup and --runs come to at most %d", MAX_STEPS);
    gesso_generate_options options = generate_options(s);
    options.prompt = "a red house on a green hill at sunset";
    options.steps = b->warmup + b->runs;
    options.seed = 0;
    b->stages[0].name = options.cfg_scale > 1 ? "guided step" : "step";
    b->stages[1].name = "decode";
    gesso_error error;
    attach_models(s, &options);
    const gesso_status status = gesso_generate_many(model, &options, options.batch_size, stop_at_first, NULL, &error);
    if (!b->stages[1].count) check(status, &error);
    release_inputs();
}

// With values from -1 to 1 in no order, or with zeros where it takes whole numbers.
static void fill_evenly(gesso_tensor *t) {
    if (t->data) return; // a shape tensor
    const bool counts = t->dtype != GESSO_F32 && t->dtype != GESSO_F16 && t->dtype != GESSO_F64;
    t->dtype = GESSO_F32;
    const size_t count = gesso_tensor_bytes(t) / sizeof(float);
    float *values = t->data = must(calloc(count + 1, sizeof(float)));
    for (size_t i = 0; i < count; i++) values[i] = counts ? 0 : (float)(i * 7919 % 2001) / 1000 - 1;
}

// Returns the time that binding took.
static double time_network(const settings *s, gesso_model *model, benchmark *b) {
    gesso_error error;
    gesso_tensor inputs[MAX_TENSORS], outputs[MAX_TENSORS];
    gesso_context *context = create_context(model, s->part);
    const size_t input_count = describe_inputs(gesso_context_part(context), s->shapes, inputs);
    const double start = seconds_now();
    check(gesso_context_bind(context, inputs, input_count, &error), &error);
    const double bind_seconds = seconds_now() - start;
    const size_t output_count = allocate_outputs(context, outputs);
    for (size_t i = 0; i < input_count; i++) fill_evenly(&inputs[i]);
    b->stages[0].name = gesso_context_part(context)->name;
    check(gesso_load_part(model, b->stages[0].name, &error), &error);

    for (int run = 0; run < b->warmup + b->runs; run++) {
        begin_run(b, &b->stages[0]);
        check(gesso_context_run(context, inputs, input_count, outputs, output_count, &error), &error);
        end_run(b, run >= b->warmup);
    }
    release_tensors(inputs, input_count);
    release_tensors(outputs, output_count);
    gesso_context_destroy(context);
    return bind_seconds;
}

// On weights that are in memory, as they are between a server's pictures. This includes opening the files.
static double time_loras(const settings *s, gesso_model *model) {
    gesso_error error;
    const gesso_part *part;
    for (size_t i = 0; (part = gesso_model_part(model, i)); i++)
        if (strncmp(part->name, "vae", 3) != 0) check(gesso_load_part(model, part->name, &error), &error);
    const double start = seconds_now();
    put_on_loras(s, model);
    return seconds_now() - start;
}

static int quickest_first(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static json_t *summarise(const settings *s, timed_stage *stage) {
    double *t = stage->seconds;
    const int n = stage->count;
    qsort(t, n, sizeof *t, quickest_first);
    const double median = (t[(n - 1) / 2] + t[n / 2]) / 2, slow = t[(99 * n - 1) / 100];
    if (!s->json)
        printf("%-13s least %.1f ms, median %.1f ms, 99th percentile %.1f ms, over %d\n", stage->name, t[0] * 1e3,
               median * 1e3, slow * 1e3, n);
    return json_pack("{s:f, s:f, s:f, s:i}", "least", t[0], "median", median, "p99", slow, "runs", n);
}

void run_bench(const settings *s) {
    if (s->warmup < 0 || s->warmup > MAX_RUNS) quit(EXIT_USAGE, "--warmup goes from 0 to %d", MAX_RUNS);
    if (s->runs > MAX_RUNS) quit(EXIT_USAGE, "--runs goes from 1 to %d", MAX_RUNS);
    benchmark b = {.warmup = (int)s->warmup, .runs = s->runs ? s->runs : 3};
    for (size_t i = 0; i < COUNT_OF(b.stages); i++) b.stages[i].seconds = must(calloc(b.runs, sizeof(double)));
    gesso_open_options options = open_options(s);
    settings without_loras = *s;
    without_loras.loras.count = 0;
    options.no_hashes = true;
    options.user = &b;
    options.on_progress = on_progress;
    options.on_layer = s->profile ? on_layer : NULL;

    const double start = seconds_now();
    gesso_model *model = open_model(&without_loras, &options);
    const double open_seconds = seconds_now() - start;
    const gesso_model_info *info = gesso_model_describe(model);
    const bool picture = info->width;
    if (picture && s->shapes) quit(EXIT_USAGE, "--shapes is for one network; choose it with --part");
    if (!picture && (s->width || s->height || !isnan(s->cfg_scale)))
        quit(EXIT_USAGE, "give one network its size with --shapes");
    const double lora_seconds = s->loras.count ? time_loras(s, model) : 0;
    if (picture) time_picture(s, model, &b);
    const double bind_seconds = picture ? 0 : time_network(s, model, &b);

    gesso_error error;
    double peak = 0; // of the CPU
    const double on_card = (double)gesso_model_device_memory(model);
    if (s->profile && !on_card) check(gesso_measure_peak(model, &peak, &error), &error);
    if (!s->json) {
        printf("%s, %d threads, %s: opened in %.1f ms", info->name, info->threads, info->isa, open_seconds * 1e3);
        if (!picture) printf(", bound in %.1f ms", bind_seconds * 1e3);
        if (s->loras.count) printf(", LoRAs applied in %.1f ms", lora_seconds * 1e3);
        printf(", peak memory %s", label_bytes(peak_memory()).chars);
        printf(on_card ? ", and %s on the GPU\n" : "\n", label_bytes(on_card).chars);
    }
    json_t *stages = json_object();
    const int stage_count = picture ? 2 : 1;
    for (int i = 0; i < stage_count; i++) json_object_set_new(stages, b.stages[i].name, summarise(s, &b.stages[i]));
    for (int i = 0; s->profile && i < stage_count; i++)
        json_object_set_new(json_object_get(stages, b.stages[i].name), "profile",
                            profile_report(&b.stages[i].profile, peak, s));
    print_json(s, json_pack("{s:i, s:s, s:f, s:o*, s:o*, s:f, s:f, s:o}", "threads", info->threads, "isa", info->isa,
                            "open_seconds", open_seconds, "bind_seconds", picture ? NULL : json_real(bind_seconds),
                            "lora_seconds", s->loras.count ? json_real(lora_seconds) : NULL, "peak_memory",
                            peak_memory(), "device_memory", on_card, "stages", stages));
    for (size_t i = 0; i < COUNT_OF(b.stages); i++) free(b.stages[i].seconds);
    gesso_close(model);
}
