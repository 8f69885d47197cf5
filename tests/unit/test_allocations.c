// Each allocation fails in turn. The outcome must be "out of memory", or else the usual result, with nothing leaked.
// Repeats from the same callers are left out, since they take minutes, unless the argument is --every.
#include "support.h"

#include "failing_allocator.h"

#include <signal.h>
#include <xxhash.h>

#define TINY "reference/engine-v1.gesso"

static char folder[] = "/tmp/gesso-allocations-XXXXXX";
static const gesso_open_options ONE_THREAD = {sizeof ONE_THREAD, .device = "cpu", .threads = 1, .no_hashes = true};

typedef struct {
    const char *source;
    // Gives a checksum of what it made.
    bool (*work)(gesso_model *model, uint64_t *result);
} scenario;

static file_path in_folder(const char *name) {
    file_path path;
    must(path_format(&path, &err, "%s/%s", folder, name));
    return path;
}

static bool checksum_file(const char *path, uint64_t *sum) {
    bytes file;
    if (!file_map(path, &file, &err)) return false;
    *sum = XXH3_64bits(file.data, file.size);
    file_unmap(file);
    return true;
}

static bool compile(gesso_model *model, uint64_t *result) {
    const file_path path = in_folder("compiled.gesso");
    return !gesso_save_engine(model, path.chars, &err) && checksum_file(path.chars, result);
}

static bool paint(gesso_model *model, const gesso_image *start, uint64_t *result) {
    const file_path path = in_folder("picture.png");
    gesso_generate_options options;
    gesso_generate_options_init(&options);
    options.prompt = "a (red) [fox:cat:1]";
    options.steps = options.seed = 2;
    options.init_image = options.mask = start;
    gesso_image *image = NULL;
    const bool ok = !gesso_generate(model, &options, &image, &err) && !gesso_image_save(image, path.chars, &err);
    gesso_image_free(image);
    return ok && checksum_file(path.chars, result);
}

static bool generate(gesso_model *model, uint64_t *result) {
    return paint(model, NULL, result);
}

static bool inpaint(gesso_model *model, uint64_t *result) {
    uint8_t pixels[16 * 16];
    for (size_t i = 0; i < sizeof pixels; i++) pixels[i] = (uint8_t)i;
    return paint(model, &(gesso_image){16, 16, 1, pixels}, result);
}

static bool play(const scenario *s, uint64_t *result) {
    gesso_model *model;
    const bool ok = !gesso_open(in_folder(s->source).chars, &ONE_THREAD, &model, &err) && s->work(model, result);
    gesso_close(model);
    return ok;
}

static void fail_each_allocation(void **state) {
    const scenario *s = *state;
    uint64_t expected, result = 0;
    if (path_examine(in_folder(s->source).chars).kind == PATH_MISSING) skip();
    static const int CRASHES[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < COUNT_OF(CRASHES); i++) signal(CRASHES[i], SIG_DFL); // or a child would run the other tests
    backtrace(&(void *){0}, 1);
    must(play(s, &expected)); // by now, the libraries have what they keep for good
    const long before = memory_in_use();
    allocator.tried = allocator.mishandled = 0;
    allocator.armed = true;
    const bool ok = play(s, &result);
    allocator.armed = false;
    const char *fault = memory_in_use() != before                  ? "a leak"
                        : ok && result != expected                 ? "a wrong result"
                        : !ok && err.status != GESSO_OUT_OF_MEMORY ? err.message
                                                                   : NULL;
    if (fault) fprintf(stderr, "%s\n", fault);
    if (allocator.was_refused) _exit(fault != NULL);
    print_message("%d allocations failed in turn\n", allocator.tried);
    must(ok && !fault && allocator.tried > 100);
    assert_int_equal(allocator.mishandled, 0);
}

static int write_sources(void **state) {
    gesso_model *model;
    must(mkdtemp(folder) && !gesso_open(TINY, &ONE_THREAD, &model, &err));
    must(!gesso_save_engine(model, in_folder("engine").chars, &err));
    static const char *const NAMES[] = {"diffusers", "checkpoint", "onnx"};
    for (gesso_format format = 0; format < COUNT_OF(NAMES); format++) {
        const gesso_convert_options options = {sizeof options, format};
        must(!gesso_convert(model, &options, in_folder(NAMES[format]).chars, &err) || strstr(err.message, "=OFF"));
    }
    gesso_close(model);
    static const char YAML[] = "a: &a {b: [1, .5, 'c']}\nmodel: {params: {<<: *a, parameterization: v}}";
    must(file_write(in_folder("checkpoint.yaml").chars, YAML, strlen(YAML), &err));
    return 0;
}

static int remove_sources(void **state) {
    remove_tree(folder);
    return 0;
}

#define SCENARIO(work, source)                                                                                         \
    ((struct CMUnitTest){#work " from " source, fail_each_allocation, .initial_state = &(scenario){source, work}})

int main(int argc, char **argv) {
    allocator.every_one = argc > 1 && same_string(argv[1], "--every");
    const struct CMUnitTest tests[] = {
        SCENARIO(compile, "diffusers"),
        SCENARIO(generate, "engine"),
        SCENARIO(inpaint, "checkpoint"),
        SCENARIO(generate, "onnx"),
    };
    return cmocka_run_group_tests(tests, write_sources, remove_sources);
}
