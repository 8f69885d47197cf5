// Pictures as files: PNG, JPEG and WebP.
#pragma once

#include "base/text.h"
#include "imaging/raster.h"

enum { BEST_QUALITY = 100 };

typedef struct {
    int width, height; // as stored
    int orientation;   // EXIF's, from 1 to 8; anything else means upright
    text parameters;   // empty if the picture has none
} picture_facts;

typedef struct {
    const char *name, *extensions[2];
    bool (*recognises)(bytes file);
    bool (*describe)(bytes file, picture_facts *facts, gesso_error *err);
    // In sRGB, and not yet upright.
    bool (*decode)(bytes file, picture_facts *facts, raster *out, gesso_error *err);
    // Appends the file. `parameters` is valid UTF-8, or NULL.
    bool (*encode)(const raster *r, const char *parameters, int quality, text *file, gesso_error *err);
} picture_codec;

extern const picture_codec png_codec, jpeg_codec, webp_codec;

// NULL for what is none of these.
const picture_codec *codec_of_content(bytes file);
// By an extension without its dot.
const picture_codec *codec_named(const char *extension);
const picture_codec *codec_of_path(const char *path, gesso_error *err);

// These fill in zeroed facts, with the size of the upright picture and valid UTF-8. Free their text whatever happens.
bool picture_describe(bytes file, picture_facts *facts, gesso_error *err);
// As a viewer shows it. `name` is for messages.
bool picture_decode(bytes file, const char *name, picture_facts *facts, raster *out, gesso_error *err);

// For the codecs: makes room for a picture, unless it is over the limit.
bool picture_begin(raster *out, int64_t width, int64_t height, int channels, gesso_error *err);
