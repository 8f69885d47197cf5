// The pictures that come with a request.
#include "fields.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static gesso_image *decode(const fields *f, const char *key, const void *data, size_t size) {
    exchange *x = f->exchange;
    gesso_image *image = NULL;
    gesso_error error;
    pthread_mutex_lock(&x->server->decoding);
    if (succeeded(f, key, gesso_image_decode(data, size, &image, &error), &error))
        image = job_keep_image(f->job, image, &x->problem);
    pthread_mutex_unlock(&x->server->decoding);
    return image;
}

gesso_image *read_picture(const fields *f, const char *key, const json_t *value) {
    if (!is_sound(f) || !value) return NULL;
    const char *text = json_string_value(value);
    if (!text) return NULL_AFTER(refuse(f, key, "must be one picture%s", f->exchange->is_form ? "" : ", in base64"));
    const char *end = text + json_string_length(value), *start = text + strspn(text, " \t\r\n");
    if (start == end) return NULL;
    if (starts_in_any_case(start, "http:") || starts_in_any_case(start, "https:") || starts_in_any_case(start, "file:"))
        return NULL_AFTER(refuse(f, key, "this server fetches no URLs; send the picture itself"));
    const char *comma = starts_in_any_case(start, "data:") ? strchr(start, ',') : NULL;
    if (f->exchange->is_form && !comma) return decode(f, key, text, end - text);
    if (comma) start = comma + 1;
    buffer file = {0};
    gesso_image *image = NULL;
    if (base64_decode(start, end - start, &file))
        image = decode(f, key, file.data, file.size);
    else if (file.failed)
        (void)FAIL_MEMORY(&f->exchange->problem);
    else
        refuse(f, key, "is not valid base64");
    buffer_free(&file);
    return image;
}

gesso_image *field_picture(fields *f, const char *key) {
    return read_picture(f, key, field_value(f, key));
}

gesso_image *resize_picture(const fields *f, const char *key, const gesso_image *image, int width, int height) {
    exchange *x = f->exchange;
    gesso_image *resized = NULL;
    gesso_error error;
    pthread_mutex_lock(&x->server->decoding);
    if (succeeded(f, key, gesso_image_resize(image, width, height, GESSO_RESAMPLING_LANCZOS, &resized, &error), &error))
        resized = job_keep_image(f->job, resized, &x->problem);
    pthread_mutex_unlock(&x->server->decoding);
    return resized;
}

bool has_transparency(const gesso_image *image) {
    const size_t area = (size_t)image->width * image->height;
    const bool has_alpha = image->channels == 2 || image->channels == 4;
    for (size_t i = 0; has_alpha && i < area; i++)
        if (image->pixels[(i + 1) * image->channels - 1] != UINT8_MAX) return true;
    return false;
}

bool has_proportions(const gesso_image *image, int width, int height) {
    return fabs((double)image->width * height / image->height - width) < 1 ||
           fabs((double)image->height * width / image->width - height) < 1;
}

void crop_to_proportions(gesso_image *image, int width, int height) {
    const double scale = fmin((double)image->width / width, (double)image->height / height);
    const int kept_width = (int)fmax(round(width * scale), 1), kept_height = (int)fmax(round(height * scale), 1);
    const size_t left = (image->width - kept_width) / 2, top = (image->height - kept_height) / 2;
    const size_t row = (size_t)kept_width * image->channels;
    for (int y = 0; y < kept_height; y++)
        memmove(image->pixels + y * row, image->pixels + ((top + y) * image->width + left) * image->channels, row);
    image->width = kept_width;
    image->height = kept_height;
}
