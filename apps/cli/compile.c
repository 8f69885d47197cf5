// The commands that write engines.
#include "cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { LEAST, MIDDLE, MOST, CORNERS, LIST_BYTES = MAX_TENSORS * 256 };

static int ascending(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static void take_values_as_shape(const char *path, gesso_tensor *t) {
    const size_t count = gesso_tensor_bytes(t) / (t->dtype == GESSO_I64 ? sizeof(int64_t) : sizeof(int32_t));
    if ((t->dtype != GESSO_I64 && t->dtype != GESSO_I32) || count > GESSO_MAX_RANK)
        quit(EXIT_FAILED, "%s is for a shape tensor, and so must hold a few integers", path);
    for (t->rank = 0; t->rank < (int)count; t->rank++)
        t->shape[t->rank] = t->dtype == GESSO_I64 ? ((int64_t *)t->data)[t->rank] : ((int32_t *)t->data)[t->rank];
}

// Adds one input to the three lists: each axis at its least, its median and its largest over the samples.
static void learn_input(const string_list *folders, const gesso_port *port, char lists[CORNERS][LIST_BYTES]) {
    const size_t count = folders->count;
    const int numbers = port_numbers(port);
    int64_t *sizes = must(calloc(count * GESSO_MAX_RANK, sizeof *sizes)), corners[CORNERS][GESSO_MAX_RANK];
    for (size_t i = 0; i < count; i++) {
        gesso_tensor sample;
        const file_name path = load_sample(folders->items[i], port, &sample);
        if (port->is_shape_tensor) take_values_as_shape(path.chars, &sample);
        gesso_tensor_release(&sample);
        if (sample.rank == 0 && numbers == 1) sample.shape[sample.rank++] = 1;
        if (sample.rank != numbers)
            quit(EXIT_FAILED, "%s has %d axes, but the input takes %d", path.chars, sample.rank, numbers);
        for (int axis = 0; axis < numbers; axis++) sizes[axis * count + i] = sample.shape[axis];
    }
    for (int axis = 0; axis < numbers; axis++) {
        int64_t *seen = sizes + axis * count;
        qsort(seen, count, sizeof *seen, ascending);
        for (int corner = 0; corner < CORNERS; corner++) corners[corner][axis] = seen[(count - 1) * corner / MOST];
    }
    for (int corner = 0; corner < CORNERS; corner++) {
        const size_t used = strlen(lists[corner]);
        snprintf(lists[corner] + used, LIST_BYTES - used, "%s:%s,", port->name,
                 label_shape(numbers, corners[corner]).chars);
    }
    free(sizes);
}

static void learn_profile(const settings *s, gesso_open_options *options) {
    static char lists[CORNERS][LIST_BYTES];
    if (s->min_shapes || s->opt_shapes || s->max_shapes) quit(EXIT_USAGE, "give --shapes-from or the shapes, not both");
    gesso_model *model = open_model(s, options);
    if (gesso_model_part(model, 1)) quit(EXIT_USAGE, "--shapes-from is for one network; choose it with --part");
    const gesso_port *port;
    for (size_t i = 0; (port = gesso_part_input(gesso_model_part(model, 0), i)); i++)
        learn_input(&s->shapes_from, port, lists);
    gesso_close(model);
    options->min_shapes = lists[LEAST];
    options->opt_shapes = lists[MIDDLE];
    options->max_shapes = lists[MOST];
}

// The passes run when shapes are bound, so this is what --pass-stats and --dump-ir need in order to show anything.
static void bind_typical_shapes(gesso_model *model, const gesso_part *part) {
    gesso_error error;
    gesso_tensor inputs[MAX_TENSORS];
    gesso_context *context = create_context(model, part->name);
    const size_t count = describe_inputs(part, NULL, inputs);
    check(gesso_context_bind(context, inputs, count, &error), &error);
    release_tensors(inputs, count);
    gesso_context_destroy(context);
}

static void check_output(const settings *s) {
    gesso_error error;
    if (!s->output) quit(EXIT_USAGE, "name the engine to write, with -o FILE.gesso");
    check(gesso_check_writable(s->output, &error), &error);
}

static void save(const settings *s, gesso_model *model, double start, json_t *calibrated) {
    gesso_error error;
    check(gesso_save_engine(model, s->output, &error), &error);
    json_t *reserved = json_object();
    const gesso_part *part;
    for (size_t i = 0; (part = gesso_model_part(model, i)); i++) {
        if (s->pass_stats || s->dump_ir) bind_typical_shapes(model, part);
        if (!part->reserved_bytes) continue;
        note("%s: its profile needs %s of working memory", part->name, label_bytes((double)part->reserved_bytes).chars);
        json_object_set_new(reserved, part->name, json_integer((json_int_t)part->reserved_bytes));
    }
    gesso_close(model);
    struct stat file = {0};
    stat(s->output, &file);
    const double seconds = seconds_now() - start;
    note("%s in %.1f s", label_bytes((double)file.st_size).chars, seconds);
    if (!s->json) puts(s->output);
    print_json(s, json_pack("{s:o, s:I, s:o, s:f, s:f, s:o*}", "path", json_text(s->output), "bytes",
                            (json_int_t)file.st_size, "reserved_bytes", reserved, "seconds", seconds, "peak_memory",
                            peak_memory(), "calibration", calibrated));
}

// An engine is the same for every device.
static gesso_open_options engine_options(const settings *s) {
    gesso_open_options options = open_options(s);
    if (options.precision == GESSO_PRECISION_BF16)
        quit(EXIT_USAGE, "an engine holds no bf16; give --precision bf16 when you run it");
    if (!options.device) options.device = "cpu";
    return options;
}

void run_compile(const settings *s) {
    const double start = seconds_now();
    gesso_open_options options = engine_options(s);
    check_output(s);
    if (s->shapes_from.count) learn_profile(s, &options);
    require_with(s, s->calibrate.count, "--calibrate", (const char *[]){"steps", NULL});
    json_t *calibrated = s->calibrate.count ? calibrate(s, &options) : NULL;
    save(s, open_model(s, &options), start, calibrated);
}

void run_refit(const settings *s) {
    const double start = seconds_now();
    if (!s->model || !s->weights) quit(EXIT_USAGE, "name the engine with -m, and the new weights with --weights");
    gesso_open_options options = engine_options(s);
    options.part = NULL; // --part says whose weights they are; the engine keeps all of its parts
    check_output(s);
    gesso_error error;
    gesso_model *model = open_model(s, &options);
    check(gesso_refit_file(model, s->part, s->weights, &error), &error);
    save(s, model, start, NULL);
}
