// The C API on a card, as a program that uses CUDA itself would call it. The CPU's results are the reference.
#include "support.h"

#include <cuda.h>
#include <pthread.h>

enum { SIDE = 6, LATENTS = 4 * SIDE * SIDE, PIXELS = 3 * 2 * SIDE * 2 * SIDE, THREADS = 3 };
#define PART "vae_decoder"

typedef union {
    CUdeviceptr address;
    void *pointer;
} card_buffer;

static float latents[LATENTS];
static const char *cast_to_int8; // the path of a graph that casts four floats x to y

static gesso_model *open_on(const char *device, size_t max_vram) {
    gesso_open_options options;
    gesso_model *model;
    gesso_open_options_init(&options);
    options.device = device;
    options.fp32_ops = "*";
    options.max_vram = max_vram;
    must(!gesso_open("reference/engine-v1.gesso", &options, &model, &err));
    return model;
}

static gesso_context *decoder_of(gesso_model *model) {
    gesso_context *context;
    must(!gesso_context_create(model, PART, &context, &err));
    return context;
}

static gesso_tensor input_at(void *data, int device) {
    return (gesso_tensor){"latent_sample", GESSO_F32, 4, {1, 4, SIDE, SIDE}, data, device};
}

static gesso_tensor output_at(void *data, int device) {
    return (gesso_tensor){"sample", GESSO_F32, 4, {1, 3, 2 * SIDE, 2 * SIDE}, data, device};
}

static gesso_status decode(gesso_context *context, float *pixels, gesso_error *error) {
    const gesso_tensor in = input_at(latents, 0), out = output_at(pixels, 0);
    return gesso_context_run(context, &in, 1, &out, 1, error);
}

// With the other weight, unless that is NULL.
static void assert_like_the_cpu(const float *pixels, const gesso_tensor *refitted) {
    float expected[PIXELS];
    gesso_model *model = open_on("cpu", 0);
    gesso_context *context = decoder_of(model);
    must(!refitted || !gesso_refit(model, PART, refitted, 1, &err));
    must(!decode(context, expected, &err) && relative_error(pixels, expected, PIXELS) < 1e-4);
    gesso_context_destroy(context);
    gesso_close(model);
}

static void it_takes_the_callers_buffers_and_stream(void **state) {
    CUcontext primary;
    CUstream stream;
    card_buffer x, y;
    float pixels[PIXELS];
    must(!cuInit(0) && !cuDevicePrimaryCtxRetain(&primary, 0) && !cuCtxPushCurrent(primary));
    must(!cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) && !cuMemAlloc(&x.address, sizeof latents) &&
         !cuMemAlloc(&y.address, sizeof pixels));
    gesso_model *model = open_on("cuda", 0);
    gesso_context *context = decoder_of(model);
    gesso_tensor in = input_at(x.pointer, 1);
    const gesso_tensor out = output_at(y.pointer, 1);
    must(!gesso_context_set_stream(context, stream, &err));

    // Only the stream orders these three.
    must(!cuMemcpyHtoDAsync(x.address, latents, sizeof latents, stream));
    must(!gesso_context_enqueue(context, &in, 1, &out, 1, &err));
    must(!cuMemcpyDtoHAsync(pixels, y.address, sizeof pixels, stream) && !cuStreamSynchronize(stream));
    assert_like_the_cpu(pixels, NULL);
    must(!gesso_context_wait(context, &err));

    in.device = 2;
    must_fail(!gesso_context_run(context, &in, 1, &out, 1, &err), "is on cuda:1, but vae_decoder runs on cuda:0");

    // A stream that has been taken back may go, even if the part has left the card meanwhile.
    must(!gesso_move_part(model, PART, "cpu", &err) && !decode(context, pixels, &err));
    must(!gesso_context_set_stream(context, NULL, &err) && !cuStreamDestroy(stream));
    gesso_context_destroy(context);
    gesso_close(model);
    must(!cuMemFree(x.address) && !cuMemFree(y.address));
    must(!cuCtxPopCurrent(&primary) && !cuDevicePrimaryCtxRelease(0));
}

// A VAE that is opened alone has TF32 products, and without the libraries gesso's own kernels round for them.
static void a_cards_own_nan_is_not_rounded_away(void **state) {
    CUcontext primary;
    card_buffer x;
    enum { CHANNELS = 8, SCALE = 8 };
    const uint32_t damaged[CHANNELS] = {0x7fffffff};
    float pixels[3 * SCALE * SCALE];
    must(!cuInit(0) && !cuDevicePrimaryCtxRetain(&primary, 0) && !cuCtxPushCurrent(primary));
    must(!cuMemAlloc(&x.address, sizeof damaged) && !cuMemcpyHtoDAsync(x.address, damaged, sizeof damaged, NULL) &&
         !cuStreamSynchronize(NULL));
    gesso_open_options options;
    gesso_model *model;
    gesso_open_options_init(&options);
    options.device = "cuda";
    must(!setenv("GESSO_CUDNN", "none", true) && !setenv("GESSO_CUBLASLT", "none", true));
    must(!gesso_open("../models/demo/vae", &options, &model, &err));
    gesso_context *context = decoder_of(model);
    const gesso_tensor in = {"latent_sample", GESSO_F32, 4, {1, CHANNELS, 1, 1}, x.pointer, 1};
    const gesso_tensor out = {"sample", GESSO_F32, 4, {1, 3, SCALE, SCALE}, pixels};
    const gesso_status status = gesso_context_run(context, &in, 1, &out, 1, &err);
    must(!unsetenv("GESSO_CUDNN") && !unsetenv("GESSO_CUBLASLT"));
    assert_int_equal(status, GESSO_NOT_FINITE);
    assert_null(strstr(err.message, "fp16"));
    gesso_context_destroy(context);
    gesso_close(model);
    must(!cuMemFree(x.address) && !cuCtxPopCurrent(&primary) && !cuDevicePrimaryCtxRelease(0));
}

static void an_output_in_int8_reaches_a_buffer_on_the_card(void **state) {
    CUcontext primary;
    card_buffer y;
    int8_t result[4];
    must(!cuInit(0) && !cuDevicePrimaryCtxRetain(&primary, 0) && !cuCtxPushCurrent(primary));
    must(!cuMemAlloc(&y.address, sizeof result));
    gesso_open_options options;
    gesso_model *model;
    gesso_context *context;
    gesso_open_options_init(&options);
    options.device = "cuda";
    must(!gesso_open(cast_to_int8, &options, &model, &err) && !gesso_context_create(model, "network", &context, &err));
    const gesso_tensor in = {"x", GESSO_F32, 1, {4}, (float[]){1, -2, 100, -128}};
    const gesso_tensor out = {"y", GESSO_I8, 1, {4}, y.pointer, 1};
    must(!gesso_context_run(context, &in, 1, &out, 1, &err));
    assert_string_equal(gesso_context_layer(context, 0)->device, "cuda:0");
    must(!cuMemcpyDtoHAsync(result, y.address, sizeof result, NULL) && !cuStreamSynchronize(NULL));
    assert_memory_equal(result, ((int8_t[]){1, -2, 100, -128}), sizeof result);
    gesso_context_destroy(context);
    gesso_close(model);
    must(!cuMemFree(y.address) && !cuCtxPopCurrent(&primary) && !cuDevicePrimaryCtxRelease(0));
}

static void a_part_moves_under_its_context(void **state) {
    float pixels[PIXELS];
    gesso_model *model = open_on("cpu", 0);
    gesso_context *context = decoder_of(model);
    for (const char *const *device = (const char *[]){"cuda:0", "cpu", "cuda:0", NULL}; *device; device++) {
        must(!gesso_move_part(model, PART, *device, &err) && !decode(context, pixels, &err));
        assert_string_equal(gesso_context_layer(context, 0)->device, *device);
        assert_string_equal(gesso_context_part(context)->device, *device);
        assert_like_the_cpu(pixels, NULL);
    }
    must_fail(!gesso_move_part(model, PART, "cuda:7", &err), "there is no cuda:7");
    must(!decode(context, pixels, &err));
    gesso_context_destroy(context);
    gesso_close(model);
}

static void refit_rewrites_a_weight_in_place(void **state) {
    float before[PIXELS], after[PIXELS];
    gesso_model *model = open_on("cuda", 0);
    gesso_context *context = decoder_of(model);
    const gesso_tensor bias = {"decoder.conv_out.bias", GESSO_F32, 1, {3}, (float[]){1, -2, 3}};
    must(!decode(context, before, &err));
    const size_t peak = gesso_model_device_memory(model);
    must(!gesso_refit(model, PART, &bias, 1, &err) && !decode(context, after, &err));
    must(relative_error(after, before, PIXELS) > 0.1 && gesso_model_device_memory(model) == peak);
    assert_like_the_cpu(after, &bias);
    gesso_context_destroy(context);
    gesso_close(model);
}

typedef struct {
    gesso_model *model;
    float pixels[PIXELS];
    int failures;
} worker;

static void *decode_often(void *argument) {
    worker *w = argument;
    for (int i = 0; i < 3; i++) {
        gesso_context *context;
        w->failures += gesso_context_create(w->model, PART, &context, NULL) || decode(context, w->pixels, NULL);
        gesso_context_destroy(context);
        w->failures += gesso_unload_part(w->model, PART, NULL) || gesso_load_part(w->model, PART, NULL);
    }
    return NULL;
}

static void threads_share_a_card(void **state) {
    gesso_model *model = open_on("cuda", 0);
    worker workers[THREADS] = {{model}, {model}, {model}};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) must(!pthread_create(&threads[i], NULL, decode_often, &workers[i]));
    for (int i = 0; i < THREADS; i++) {
        must(!pthread_join(threads[i], NULL) && !workers[i].failures);
        assert_like_the_cpu(workers[i].pixels, NULL);
    }
    gesso_close(model);
}

static void too_little_memory_is_an_error_that_leaves_the_model_whole(void **state) {
    float pixels[PIXELS];
    gesso_model *model = open_on("cuda", 1 << 20);
    gesso_context *context = decoder_of(model);
    assert_int_equal(decode(context, pixels, &err), GESSO_OUT_OF_MEMORY);
    must(!gesso_move_part(model, PART, "cpu", &err) && !decode(context, pixels, &err));
    gesso_context_destroy(context);
    gesso_close(model);
}

int main(int argc, char **argv) {
    if (argc != 2) return EXIT_FAILURE;
    cast_to_int8 = argv[1];
    for (int i = 0; i < LATENTS; i++) latents[i] = sinf((float)i);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_takes_the_callers_buffers_and_stream),
        cmocka_unit_test(a_cards_own_nan_is_not_rounded_away),
        cmocka_unit_test(an_output_in_int8_reaches_a_buffer_on_the_card),
        cmocka_unit_test(a_part_moves_under_its_context),
        cmocka_unit_test(refit_rewrites_a_weight_in_place),
        cmocka_unit_test(threads_share_a_card),
        cmocka_unit_test(too_little_memory_is_an_error_that_leaves_the_model_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
