#include "api/api.h"

#include "formats/picture.h"

#include <stdlib.h>

static const gesso_generate_options DEFAULTS = {.size = sizeof DEFAULTS,
                                                .steps = 20,
                                                .cfg_scale = 7,
                                                .seed = -1,
                                                .eta = -1,
                                                .threshold_ratio = 0.995f,
                                                .threshold_floor = 1};

void gesso_generate_options_defaults(gesso_generate_options *options, size_t size) {
    write_options(options, size, &DEFAULTS);
}

static bool read_request(const gesso_generate_options *options, request *r, gesso_error *err) {
    gesso_generate_options o = DEFAULTS;
    return read_options(&o, options, err) && request_read(&o, r, err);
}

gesso_status gesso_generate_check(const gesso_generate_options *options, gesso_error *error) {
    gesso_error err;
    request r;
    return conclude(read_request(options, &r, &err), &err, error);
}

static bool generate(gesso_model *m, request *r, gesso_image *image, gesso_error *err) {
    pthread_mutex_lock(&m->lock);
    if (!m->pipeline) m->pipeline = pipeline_create(m->model, &m->options, m->keep_parts, err);
    bool ok = m->pipeline && begin_addons(m, r, err) && text_to_image(m->pipeline, r, image, err);
    ok = end_addons(m, r, ok ? image : NULL, err);
    pthread_mutex_unlock(&m->lock);
    return ok;
}

gesso_status gesso_generate(gesso_model *m, const gesso_generate_options *options, gesso_image **image_out,
                            gesso_error *error) {
    gesso_error err;
    request r;
    gesso_image *image = NULL;
    const bool ok = require(m, "model", &err) && require(image_out, "place for the image", &err) &&
                    read_request(options, &r, &err) && (image = allocate(1, sizeof *image, &err)) &&
                    generate(m, &r, image, &err);
    if (!ok) gesso_image_free(image);
    if (image_out) *image_out = ok ? image : NULL;
    return conclude(ok, &err, error);
}

gesso_status gesso_image_save(const gesso_image *image, const char *path, gesso_error *error) {
    gesso_error err;
    return conclude(require(image, "image", &err) && require(path, "path", &err) &&
                        picture_write(path, image->pixels, image->width, image->height, image->parameters, &err),
                    &err, error);
}

gesso_status gesso_image_check_path(const char *path, gesso_error *error) {
    gesso_error err;
    return conclude(require(path, "path", &err) && picture_check_name(path, &err) && file_check_writable(path, &err),
                    &err, error);
}

void gesso_image_free(gesso_image *image) {
    if (!image) return;
    free(image->pixels);
    free(image->parameters);
    free(image->latents.data);
    free(image);
}
