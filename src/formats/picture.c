#include "formats/picture.h"

#include "base/file.h"
#include "base/text.h"

#include <png.h>
#include <strings.h>

bool picture_check_name(const char *path, gesso_error *err) {
    const char *extension = strrchr(path_basename(path), '.');
    return (extension && strcasecmp(extension, ".png") == 0) ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "%s: gesso writes PNG pictures, so the name must end in .png", path);
}

// False if the text has characters that Latin-1 lacks.
static bool append_latin1(text *out, const char *utf8) {
    for (const uint8_t *c = (const uint8_t *)utf8; *c; c++) {
        uint8_t letter = *c;
        if (letter >= 0x80) {
            if ((letter & 0xfe) != 0xc2 || !c[1]) return false;
            letter = (uint8_t)(letter << 6 | (*++c & 0x3f));
        }
        text_append(out, &letter, 1);
    }
    return true;
}

static void on_write(png_structp png, png_bytep data, size_t size) {
    text_append(png_get_io_ptr(png), data, size);
}

static void on_flush(png_structp png) {}

static void on_warning(png_structp png, png_const_charp message) {}

static void on_error(png_structp png, png_const_charp message) {
    error_set(png_get_error_ptr(png), GESSO_IO_ERROR, "cannot encode the PNG: %s", message);
    png_longjmp(png, 1);
}

static bool encode(png_structp png, png_infop info, const uint8_t *pixels, int width, int height, png_text *note) {
    if (setjmp(png_jmpbuf(png))) return false;
    png_set_IHDR(png, info, width, height, 8, PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    if (note->text) png_set_text(png, info, note, 1);
    png_write_info(png, info);
    for (size_t y = 0; y < (size_t)height; y++) png_write_row(png, pixels + y * width * 3);
    png_write_end(png, NULL);
    return true;
}

bool picture_write(const char *path, const uint8_t *pixels, int width, int height, const char *parameters,
                   gesso_error *err) {
    if (!picture_check_name(path, err)) return false;
    // As A1111 does: tEXt where Latin-1 will do, and iTXt otherwise.
    text latin1 = {0}, file = {0};
    png_text note = {.compression = PNG_ITXT_COMPRESSION_NONE, .key = "parameters", .text = (char *)parameters};
    if (parameters && append_latin1(&latin1, parameters) && text_finish(&latin1, err)) {
        note.compression = PNG_TEXT_COMPRESSION_NONE;
        note.text = latin1.chars;
    }
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, err, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    png_set_write_fn(png, &file, on_write, on_flush);
    const bool ok = (info || FAIL_MEMORY(err)) && encode(png, info, pixels, width, height, &note) &&
                    text_finish(&file, err) && file_write(path, file.chars, file.length, err);
    png_destroy_write_struct(&png, &info);
    text_free(&latin1);
    text_free(&file);
    return ok;
}
