// Prints what gesso_image_load sees: a line with the height, width and channels, and then the pixels.
#include <gesso.h>
#include <stdio.h>

int main(int argc, char **argv) {
    gesso_error error;
    gesso_image *image;
    if (gesso_image_load(argv[1], &image, &error) != GESSO_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    printf("%d %d %d\n", image->height, image->width, image->channels);
    fwrite(image->pixels, (size_t)image->width * image->channels, image->height, stdout);
    gesso_image_free(image);
    return 0;
}
