// Paints one picture.
//
//     picture MODEL PROMPT OUT.png
#include <gesso.h>

#include <stdio.h>

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: picture MODEL PROMPT OUT.png\n");
        return 2;
    }
    gesso_generate_options options;
    gesso_generate_options_init(&options);
    options.prompt = argv[2];
    options.seed = 42;

    gesso_error error;
    gesso_model *model = NULL;
    gesso_image *image = NULL;
    const bool failed = gesso_open(argv[1], NULL, &model, &error) || gesso_generate(model, &options, &image, &error) ||
                        gesso_image_save(image, argv[3], &error);
    if (failed) fprintf(stderr, "%s\n", error.message);
    gesso_image_free(image);
    gesso_close(model);
    return failed;
}
