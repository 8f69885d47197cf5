#include "formats/png_text.h"

#include "formats/plain_text.h"

#include <png.h>

static void on_read(png_structp png, png_bytep data, size_t size) {
    bytes *rest = png_get_io_ptr(png);
    if (size > rest->size) png_error(png, "the file is cut off");
    memcpy(data, rest->data, size);
    *rest = (bytes){rest->data + size, rest->size - size};
}

static void on_warning(png_structp png, png_const_charp message) {}

static void on_error(png_structp png, png_const_charp message) {
    error_set(png_get_error_ptr(png), GESSO_BAD_FILE, "the PNG is damaged: %s", message);
    png_longjmp(png, 1);
}

static int skip_chunk(png_structp png, png_unknown_chunkp chunk) {
    return 1;
}

// Text may stand after the pixels too. Their chunks count as unknown ones here, so that they are not decoded.
static bool read_chunks(png_structp png, png_infop info, size_t file_size) {
    if (setjmp(png_jmpbuf(png))) return false;
    if (file_size > png_get_chunk_malloc_max(png)) png_set_chunk_malloc_max(png, file_size);
    png_set_read_user_chunk_fn(png, NULL, skip_chunk);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, (png_const_bytep) "IDAT", 1);
    png_read_info(png, info);
    png_read_end(png, info);
    return true;
}

static void append_note(text *out, const png_text *note) {
    if (note->compression >= PNG_ITXT_COMPRESSION_NONE)
        append_valid_utf8(out, note->text);
    else
        for (const char *latin1 = note->text; *latin1; latin1++) append_code_point(out, (uint8_t)*latin1);
}

bool png_describe(bytes file, png_facts *facts, gesso_error *err) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, err, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &file, on_read);
    const bool ok = (info || FAIL_MEMORY(err)) && read_chunks(png, info, file.size);
    if (ok) {
        facts->width = (int)png_get_image_width(png, info);
        facts->height = (int)png_get_image_height(png, info);
        png_text *notes;
        for (int i = 0, count = png_get_text(png, info, &notes, NULL); i < count && !facts->parameters.length; i++)
            if (same_string(notes[i].key, "parameters")) append_note(&facts->parameters, &notes[i]);
    }
    png_destroy_read_struct(&png, &info, NULL);
    return ok && text_finish(&facts->parameters, err);
}
