// Runs one network on the program's own buffers: decodes a batch of latents.
//
//     decode ENGINE LATENTS.npy PIXELS.npy
#include <gesso.h>

#include <stdio.h>
#include <stdlib.h>

static gesso_error error;

static void check(gesso_status status) {
    if (status == GESSO_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: decode ENGINE LATENTS.npy PIXELS.npy\n");
        return 2;
    }
    gesso_model *model;
    gesso_context *context;
    gesso_tensor latents;
    check(gesso_open(argv[1], NULL, &model, &error));
    check(gesso_context_create(model, "vae_decoder", &context, &error));
    check(gesso_tensor_load(argv[2], &latents, &error));
    latents.name = "latent_sample";

    // Binding tells the output's shape.
    check(gesso_context_bind(context, &latents, 1, &error));
    gesso_tensor pixels = *gesso_context_output(context, 0);
    pixels.data = malloc(gesso_tensor_bytes(&pixels));
    check(gesso_context_run(context, &latents, 1, &pixels, 1, &error));
    check(gesso_tensor_save(&pixels, argv[3], &error));

    free(pixels.data);
    gesso_tensor_release(&latents);
    gesso_context_destroy(context);
    gesso_close(model);
    return 0;
}
