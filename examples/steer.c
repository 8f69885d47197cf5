// Repaints a picture twice, while a ControlNet holds it to its own edges.
//
//     steer MODEL CONTROL_NET IN.jpg PROMPT OUT_FOLDER
#include <gesso.h>

#include <stdio.h>

static bool save(void *folder, const gesso_image *image, int index) {
    char path[4096];
    gesso_error error;
    snprintf(path, sizeof path, "%s/%d.png", (const char *)folder, index);
    const bool failed = gesso_image_save(image, path, &error);
    if (failed) fprintf(stderr, "%s\n", error.message);
    return !failed;
}

int main(int argc, char **argv) {
    if (argc != 6) {
        fprintf(stderr, "usage: steer MODEL CONTROL_NET IN.jpg PROMPT OUT_FOLDER\n");
        return 2;
    }
    gesso_control edges;
    gesso_control_init(&edges);
    edges.filter = GESSO_FILTER_CANNY;

    gesso_error error;
    gesso_model *model = NULL;
    gesso_image *picture = NULL;
    bool failed = gesso_image_load(argv[3], &picture, &error) || gesso_open(argv[1], NULL, &model, &error) ||
                  gesso_open(argv[2], NULL, &edges.net, &error);

    gesso_generate_options options;
    gesso_generate_options_init(&options);
    options.prompt = argv[4];
    options.seed = 42;
    options.init_image = picture;
    options.controls = (const gesso_control *[]){&edges};
    options.control_count = 1;
    failed = failed || gesso_generate_many(model, &options, 2, save, argv[5], &error);

    if (failed) fprintf(stderr, "%s\n", error.message);
    gesso_close(edges.net);
    gesso_close(model);
    gesso_image_free(picture);
    return failed;
}
