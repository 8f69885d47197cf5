// Decodes several files of latents at once. Each has a context of its own, and all share one copy of the weights.
//
//     enqueue ENGINE LATENTS.npy PIXELS.npy [LATENTS.npy PIXELS.npy]...
#include <gesso.h>

#include <stdio.h>
#include <stdlib.h>

enum { MAX_JOBS = 8 };

typedef struct {
    gesso_context *context;
    gesso_tensor pixels;
} job;

static gesso_error error;

static void check(gesso_status status) {
    if (status == GESSO_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static void start(job *j, gesso_model *model, const char *path) {
    gesso_tensor latents;
    check(gesso_tensor_load(path, &latents, &error));
    latents.name = "latent_sample";
    check(gesso_context_create(model, "vae_decoder", &j->context, &error));
    check(gesso_context_bind(j->context, &latents, 1, &error));
    j->pixels = *gesso_context_output(j->context, 0);
    j->pixels.data = malloc(gesso_tensor_bytes(&j->pixels));
    check(gesso_context_enqueue(j->context, &latents, 1, &j->pixels, 1, &error));
    gesso_tensor_release(&latents); // the inputs have been read by now
}

static void finish(job *j, const char *path) {
    check(gesso_context_wait(j->context, &error));
    check(gesso_tensor_save(&j->pixels, path, &error));
    free(j->pixels.data);
    gesso_context_destroy(j->context);
}

int main(int argc, char **argv) {
    const int count = argc / 2 - 1;
    if (argc % 2 || count < 1 || count > MAX_JOBS) {
        fprintf(stderr, "usage: enqueue ENGINE LATENTS.npy PIXELS.npy [LATENTS.npy PIXELS.npy]...\n");
        return 2;
    }
    gesso_open_options options;
    gesso_open_options_init(&options);
    options.threads = 1; // for each context
    gesso_model *model;
    check(gesso_open(argv[1], &options, &model, &error));

    job jobs[MAX_JOBS];
    for (int i = 0; i < count; i++) start(&jobs[i], model, argv[2 + 2 * i]);
    for (int i = 0; i < count; i++) finish(&jobs[i], argv[3 + 2 * i]);
    gesso_close(model);
    return 0;
}
