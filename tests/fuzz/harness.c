#include "harness.h"

#include "base/machine.h"

#include <fcntl.h>
#include <unistd.h>

enum { MOST_BYTES = 4 << 20, MOST_FLOPS = 20000000, MOST_PORTS = 64 };
static const double MOST_SECONDS = 0.5;

gesso_error err;
static double deadline;
static file_path scratch;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    deadline = seconds_now() + MOST_SECONDS;
    fuzz((bytes){data, size});
    return 0;
}

void unexpected(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: expected %s; the last error was: %s\n", file, line, condition, err.message);
    abort();
}

bool succeeded(bool ok, const gesso_error *error) {
    expect(ok || (error->status && *error->message));
    return ok;
}

char *as_string(bytes input) {
    char *string = strndup(input.size ? (const char *)input.data : "", input.size);
    expect(string);
    return string;
}

size_t take_choice(bytes *input, size_t choices) {
    if (!input->size) return 0;
    input->size--;
    return *input->data++ % choices;
}

file_path model_path(const char *name) {
    file_path path;
    expect(environment("GESSO_FUZZ_MODELS") && path_format(&path, &err, "%s/%s", getenv("GESSO_FUZZ_MODELS"), name));
    return path;
}

static void remove_scratch(void) {
    remove_tree(scratch.chars);
}

file_path scratch_path(const char *name) {
    file_path path;
    if (!*scratch.chars) {
        const char *parent = environment("TMPDIR");
        expect(path_format(&scratch, &err, "%s/gesso-fuzz-XXXXXX", parent ? parent : "/tmp") && mkdtemp(scratch.chars));
        atexit(remove_scratch);
    }
    expect(path_format(&path, &err, "%s/%s", scratch.chars, name));
    return path;
}

// Not file_write, which waits for the disk. The old file may be a link to a model's own.
file_path write_scratch(const char *name, bytes content) {
    const file_path path = scratch_path(name);
    expect(make_parent_folders(path.chars, &err));
    unlink(path.chars);
    const int file = open(path.chars, O_WRONLY | O_CREAT | O_EXCL, 0600);
    expect(file >= 0 && write(file, content.data, content.size) == (ssize_t)content.size && close(file) == 0);
    return path;
}

static bool is_late(void *user) {
    return seconds_now() > deadline;
}

gesso_open_options brief_opening(void) {
    return (gesso_open_options){sizeof(gesso_open_options), .device = "cpu", .threads = 1, .should_cancel = is_late,
                                .no_hashes = true};
}

static bool is_light(const gesso_context *context) {
    double flops = 0;
    const gesso_layer *layer;
    for (size_t i = 0; (layer = gesso_context_layer(context, i)); i++) flops += layer->flops;
    return flops < MOST_FLOPS && gesso_context_memory(context) < MOST_BYTES;
}

// Ones, or a shape tensor's usual values.
static bool make_input(const gesso_port *port, gesso_tensor *t) {
    *t = (gesso_tensor){port->name, GESSO_I64, port->rank};
    memcpy(t->shape, port->is_shape_tensor ? port->shape : port->typical, sizeof t->shape);
    const size_t size = gesso_tensor_bytes(t);
    int64_t *values = t->data = size < MOST_BYTES ? malloc(size + 1) : NULL;
    for (size_t i = 0; values && i < size / sizeof *values; i++)
        values[i] = port->is_shape_tensor && i < GESSO_MAX_RANK ? port->typical[i] : 1;
    return values;
}

static void run_part(gesso_model *model, const gesso_part *part) {
    gesso_tensor inputs[MOST_PORTS];
    gesso_context *context = NULL;
    size_t count = 0;
    for (const gesso_port *port; (port = gesso_part_input(part, count)) && make_input(port, &inputs[count]);) count++;
    if (part->reserved_bytes < MOST_BYTES && ATTEMPT(!gesso_context_create(model, part->name, &context, &err)) &&
        ATTEMPT(!gesso_context_bind(context, inputs, count, &err)) && is_light(context))
        ATTEMPT(!gesso_context_run(context, inputs, count, NULL, 0, &err));
    gesso_context_destroy(context);
    while (count--) free(inputs[count].data);
}

void run_each_part(gesso_model *model) {
    const gesso_part *part;
    for (size_t i = 0; (part = gesso_model_part(model, i)); i++) run_part(model, part);
}

void paint_briefly(gesso_model *model, const char *prompt) {
    gesso_generate_options options;
    gesso_generate_options_init(&options);
    options.prompt = prompt;
    options.width = options.height = 8;
    options.steps = options.seed = 1;
    gesso_image *image = NULL;
    ATTEMPT(!gesso_generate(model, &options, &image, &err));
    gesso_image_free(image);
}
