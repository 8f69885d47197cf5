// The engine API, on the tiny engine. Its numbers are checked against diffusers by the command line's tests.
#include "support.h"

#include <pthread.h>
#include <unistd.h>

#define ENGINE "reference/engine-v1.gesso"

enum { SIDE = 6, LATENTS = 4 * SIDE * SIDE, PIXELS = 3 * 2 * SIDE * 2 * SIDE, THREADS = 4 };

static gesso_model *open_engine(const gesso_open_options *options) {
    gesso_model *model;
    must(!gesso_open(ENGINE, options, &model, &err));
    return model;
}

static gesso_context *decoder_of(gesso_model *model) {
    gesso_context *context;
    must(!gesso_context_create(model, "vae_decoder", &context, &err));
    return context;
}

static gesso_status decode(gesso_context *context, float level, float pixels[PIXELS], gesso_error *error) {
    float latents[LATENTS];
    for (int i = 0; i < LATENTS; i++) latents[i] = sinf(level * (float)i);
    const gesso_tensor in = {"latent_sample", GESSO_F32, 4, {1, 4, SIDE, SIDE}, latents};
    const gesso_tensor out = {"sample", GESSO_F32, 4, {1, 3, 2 * SIDE, 2 * SIDE}, pixels};
    return gesso_context_run(context, &in, 1, &out, 1, error);
}

typedef struct {
    gesso_model *model;
    float level, pixels[PIXELS];
    int failures;
} worker;

// Contexts come and go, so the weights are loaded and unloaded while others run.
static void *decode_often(void *argument) {
    worker *w = argument;
    for (int i = 0; i < 20; i++) {
        gesso_context *context;
        w->failures +=
            gesso_context_create(w->model, "vae_decoder", &context, NULL) || decode(context, w->level, w->pixels, NULL);
        gesso_context_destroy(context);
    }
    return NULL;
}

static void threads_share_an_engine(void **state) {
    gesso_model *model = open_engine(NULL);
    worker workers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){model, (float)i + 1};
        must(!pthread_create(&threads[i], NULL, decode_often, &workers[i]));
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    gesso_context *context = decoder_of(model);
    for (int i = 0; i < THREADS; i++) {
        float alone[PIXELS];
        must(!workers[i].failures && !decode(context, workers[i].level, alone, &err));
        assert_memory_equal(workers[i].pixels, alone, sizeof alone);
    }
    gesso_context_destroy(context);
    gesso_close(model);
}

static void refit_reaches_a_running_context_whole_or_not_at_all(void **state) {
    gesso_model *model = open_engine(NULL);
    gesso_context *context = decoder_of(model);
    float before[PIXELS], after[PIXELS], bias[] = {1, 2, 3}, kernel[3 * 8 * 9] = {0};
    gesso_tensor weights[] = {{"decoder.conv_out.bias", GESSO_F32, 1, {3}, bias},
                              {"decoder.conv_out.weight", GESSO_F32, 4, {3, 7, 3, 3}, kernel}};
    must(!decode(context, 1, before, &err));
    must_fail(!gesso_refit(model, NULL, weights, 2, &err), "needs 3x8x3x3");
    must(!decode(context, 1, after, &err));
    assert_memory_equal(after, before, sizeof before);

    weights[1].shape[1] = 8;
    must(!gesso_refit(model, NULL, weights, 2, &err) && !decode(context, 1, after, &err));
    for (int i = 0; i < PIXELS; i++) must(after[i] == bias[i * 3 / PIXELS]);
    gesso_context_destroy(context);
    gesso_close(model);
}

static void count_loads(void *loads, const gesso_progress *p) {
    *(int *)loads += p->stage == GESSO_STAGE_LOAD && p->done == p->total;
}

static void paint(gesso_model *model) {
    gesso_generate_options options;
    gesso_generate_options_init(&options);
    options.steps = 1;
    gesso_image *image;
    must(!gesso_generate(model, &options, &image, &err));
    gesso_image_free(image);
}

static void parts_stay_in_memory_only_when_asked(void **state) {
    int loads = 0;
    gesso_open_options options;
    gesso_open_options_init(&options);
    options.user = &loads;
    options.on_progress = count_loads;
    gesso_model *model = open_engine(&options);
    assert_int_equal(loads, 0);
    must(!gesso_load_part(model, "unet", &err));
    paint(model);
    paint(model);
    assert_int_equal(loads, 1 + 2 + 2);
    must(!gesso_unload_part(model, "unet", &err));
    paint(model);
    assert_int_equal(loads, 5 + 3);
    gesso_close(model);

    loads = 0;
    options.keep_parts = true;
    model = open_engine(&options);
    paint(model);
    paint(model);
    assert_int_equal(loads, 3);
    gesso_close(model);
}

static bool is_set(void *flag) {
    return *(bool *)flag;
}

static void a_cancelled_context_can_run_again(void **state) {
    bool stop = false;
    gesso_open_options options;
    gesso_open_options_init(&options);
    options.user = &stop;
    options.should_cancel = is_set;
    gesso_model *model = open_engine(&options);
    gesso_context *context = decoder_of(model);
    float before[PIXELS], after[PIXELS];
    must(!decode(context, 1, before, &err));
    stop = true;
    assert_int_equal(decode(context, 1, after, &err), GESSO_CANCELLED);
    stop = false;
    must(!decode(context, 1, after, &err));
    assert_memory_equal(after, before, sizeof before);
    gesso_context_destroy(context);
    gesso_close(model);
}

static void a_shorter_struct_from_an_older_program_works(void **state) {
    gesso_open_options options;
    memset(&options, 0xff, sizeof options);
    gesso_open_options_defaults(&options, offsetof(gesso_open_options, vae));
    options.part = "unet";
    gesso_model *model = open_engine(&options);
    must(options.threads == -1 && gesso_model_part(model, 0) && !gesso_model_part(model, 1));
    gesso_close(model);
}

static void sample(gesso_model *model, float latents[LATENTS]) {
    gesso_generate_options options;
    gesso_generate_options_init(&options);
    options.prompt = "a";
    options.width = options.height = 16;
    options.steps = 1;
    options.seed = 0;
    gesso_image *image;
    must(!gesso_generate(model, &options, &image, &err));
    memcpy(latents, image->latents.data, LATENTS * sizeof(float)); // of the 4 x 8 x 8
    gesso_image_free(image);
}

// Adds 1 to the first of the UNet's last biases.
static void write_lora(const char *path) {
    static const char header[] =
        "{\"lora_unet_conv_out.diff_b\":{\"dtype\":\"F32\",\"shape\":[4],\"data_offsets\":[0,16]}}";
    FILE *file = fopen(path, "wb");
    must(file && fwrite(&(uint64_t){sizeof header - 1}, 8, 1, file) && fputs(header, file) >= 0 &&
         fwrite((float[4]){1}, 16, 1, file) && fclose(file) == 0);
}

static void loras_go_on_and_come_off_whole_or_not_at_all(void **state) {
    char path[] = "/tmp/gesso-lora-XXXXXX";
    must(close(mkstemp(path)) == 0);
    write_lora(path);
    for (int held = 0; held < 2; held++) {
        gesso_model *model = open_engine(NULL);
        float plain[LATENTS], changed[LATENTS], again[LATENTS];
        const gesso_lora loras[] = {{path, 0.5f, 0}, {"absent", 1, 1}};
        must(!held || !gesso_load_part(model, "unet", &err));
        sample(model, plain);
        must(!gesso_set_loras(model, loras, 1, &err));
        sample(model, changed);
        assert_memory_not_equal(changed, plain, sizeof plain);
        must_fail(!gesso_set_loras(model, loras, 2, &err), "absent");
        sample(model, again);
        assert_memory_equal(again, changed, sizeof again);
        must(!gesso_set_loras(model, NULL, 0, &err));
        sample(model, again);
        assert_memory_equal(again, plain, sizeof again);
        gesso_close(model);
    }
    unlink(path);
}

static void misuse_is_an_error(void **state) {
    gesso_model *model = open_engine(NULL), *none;
    gesso_context *context = decoder_of(model), *other;
    float latents[LATENTS] = {0}, pixels[PIXELS];
    const gesso_tensor in = {"latent_sample", GESSO_F32, 4, {1, 4, SIDE, SIDE}, latents};
    gesso_tensor out = {"sample", GESSO_F32, 4, {1, 3, SIDE, SIDE}, pixels};
    must_fail(!gesso_open(NULL, NULL, &none, &err), "source");
    must_fail(!gesso_open("owner/name", NULL, &none, &err), "allow_network");
    must_fail(!gesso_context_create(model, NULL, &other, &err), "several parts");
    must_fail(!gesso_context_run(context, &in, 1, &out, 1, &err), "its buffer is fp32 1x3x6x6");
    out.shape[2] = out.shape[3] = 2 * SIDE;
    must(!gesso_context_enqueue(context, &in, 1, &out, 1, &err));
    must_fail(!gesso_context_run(context, &in, 1, &out, 1, &err), "still running");
    must(!gesso_context_wait(context, &err));
    gesso_context_destroy(context);
    gesso_close(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_an_engine),
        cmocka_unit_test(refit_reaches_a_running_context_whole_or_not_at_all),
        cmocka_unit_test(parts_stay_in_memory_only_when_asked),
        cmocka_unit_test(a_cancelled_context_can_run_again),
        cmocka_unit_test(a_shorter_struct_from_an_older_program_works),
        cmocka_unit_test(loras_go_on_and_come_off_whole_or_not_at_all),
        cmocka_unit_test(misuse_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
