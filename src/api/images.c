// Pictures to and from files and bytes, and at another size.
#include "api/api.h"

#include "formats/picture.h"
#include "formats/plain_text.h"
#include "imaging/resample.h"

#include <stdlib.h>

static const gesso_save_options DEFAULTS = {.size = sizeof DEFAULTS, .quality = 95};

void gesso_save_options_defaults(gesso_save_options *options, size_t size) {
    write_options(options, size, &DEFAULTS);
}

// Takes over the pixels, even after a failure.
static gesso_image *image_of(raster *r, gesso_error *err) {
    gesso_image *image = allocate(1, sizeof *image, err);
    if (image)
        *image = (gesso_image){r->width, r->height, r->channels, r->pixels, .seed = -1};
    else
        free(r->pixels);
    *r = (raster){0};
    return image;
}

static gesso_image *decode_image(bytes file, const char *name, gesso_error *err) {
    picture_facts facts = {0};
    raster r = {0};
    gesso_image *image = picture_decode(file, name, &facts, &r, err) ? image_of(&r, err) : NULL;
    if (image && facts.parameters.length)
        image->parameters = facts.parameters.chars;
    else
        text_free(&facts.parameters);
    raster_free(&r);
    return image;
}

gesso_status gesso_image_decode(const void *data, size_t size, gesso_image **image, gesso_error *error) {
    gesso_error err;
    const bool given = require(data, "data", &err) && require(image, "place for the image", &err);
    gesso_image *decoded = given ? decode_image((bytes){data, size}, "the picture", &err) : NULL;
    if (image) *image = decoded;
    return conclude(decoded, &err, error);
}

gesso_status gesso_image_load(const char *path, gesso_image **image, gesso_error *error) {
    gesso_error err;
    bytes file = {0};
    const bool mapped =
        require(path, "path", &err) && require(image, "place for the image", &err) && file_map(path, &file, &err);
    gesso_image *decoded = mapped ? decode_image(file, path, &err) : NULL;
    if (image) *image = decoded;
    file_unmap(file);
    return conclude(decoded, &err, error);
}

static bool resize(const gesso_image *image, int width, int height, gesso_resampling how, raster *out,
                   gesso_error *err) {
    if ((unsigned)how > GESSO_RESAMPLING_NEAREST) return FAIL(err, GESSO_INVALID_ARGUMENT, "no such resampling");
    if (!check_image(image, "image", err) ||
        !check_image(&(gesso_image){width, height, RGB, image->pixels}, "resized image", err))
        return false;
    const raster given = raster_of(image);
    raster flat = {0};
    const bool ok = raster_flatten(&given, 0xffffff, &flat, err) &&
                    raster_resize(&flat, width, height,
                                  how == GESSO_RESAMPLING_NEAREST ? FILTER_NEAREST : FILTER_LANCZOS, out, err);
    raster_free(&flat);
    return ok;
}

gesso_status gesso_image_resize(const gesso_image *image, int width, int height, gesso_resampling resampling,
                                gesso_image **resized, gesso_error *error) {
    gesso_error err;
    raster r = {0};
    const bool ok = require(image, "image", &err) && require(resized, "place for the result", &err) &&
                    resize(image, width, height, resampling, &r, &err);
    gesso_image *result = ok ? image_of(&r, &err) : NULL;
    raster_free(&r);
    if (resized) *resized = result;
    return conclude(result, &err, error);
}

// Without a format, the path's extension tells, and without a path it is PNG.
static const picture_codec *choose_codec(const char *format, const char *path, gesso_error *err) {
    if (!format) return path ? codec_of_path(path, err) : &png_codec;
    const picture_codec *codec = codec_named(format);
    if (!codec) error_set(err, GESSO_INVALID_ARGUMENT, "there is no format '%s'; choose png, jpeg or webp", format);
    return codec;
}

static bool encode_image(const gesso_image *image, const gesso_save_options *options, const char *path, text *file,
                         gesso_error *err) {
    gesso_save_options o = DEFAULTS;
    if (!require(image, "image", err) || !check_image(image, "image", err) || !read_options(&o, options, err))
        return false;
    if (o.quality < 1 || o.quality > BEST_QUALITY)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "the quality is %d, but must be from 1 to %d", o.quality,
                    BEST_QUALITY);
    const picture_codec *codec = choose_codec(o.format, path, err);
    if (!codec) return false;
    const raster r = raster_of(image);
    text parameters = {0};
    if (image->parameters) append_valid_utf8(&parameters, image->parameters);
    const bool ok = text_finish(&parameters, err) &&
                    codec->encode(&r, parameters.length ? parameters.chars : NULL, o.quality, file, err) &&
                    text_finish(file, err);
    text_free(&parameters);
    return ok;
}

gesso_status gesso_image_encode(const gesso_image *image, const gesso_save_options *options, void **data, size_t *size,
                                gesso_error *error) {
    gesso_error err;
    text file = {0};
    const bool ok = require(data, "place for the data", &err) && require(size, "place for the size", &err) &&
                    encode_image(image, options, NULL, &file, &err);
    if (!ok) text_free(&file);
    if (data) *data = file.chars;
    if (size) *size = file.length;
    return conclude(ok, &err, error);
}

void gesso_free(void *data) {
    free(data);
}

gesso_status gesso_image_save_with(const gesso_image *image, const gesso_save_options *options, const char *path,
                                   gesso_error *error) {
    gesso_error err;
    text file = {0};
    const bool ok = require(path, "path", &err) && encode_image(image, options, path, &file, &err) &&
                    file_write(path, file.chars, file.length, &err);
    text_free(&file);
    return conclude(ok, &err, error);
}

gesso_status gesso_image_save(const gesso_image *image, const char *path, gesso_error *error) {
    return gesso_image_save_with(image, NULL, path, error);
}

gesso_status gesso_image_check_path(const char *path, gesso_error *error) {
    gesso_error err;
    return conclude(require(path, "path", &err) && codec_of_path(path, &err) && file_check_writable(path, &err), &err,
                    error);
}

void gesso_image_free(gesso_image *image) {
    if (!image) return;
    free(image->pixels);
    free(image->parameters);
    free(image->latents.data);
    free(image);
}
