#include "formats/picture.h"

#include "formats/colour.h"
#include "formats/exif.h"
#include "formats/plain_text.h"

#include <png.h>

#define KEYWORD "parameters"

static bool recognises(bytes file) {
    return bytes_start_with(file, "\x89PNG");
}

static void on_warning(png_structp png, png_const_charp message) {}

// Reading.

enum { FIELD_BYTES = 4, MAX_NOTES = 4 }; // a chunk's fields are its length, its type and, after the content, a checksum

typedef struct {
    png_structp png;
    png_infop info;
    bytes rest;
    int notes; // under our keyword, so far
} reader;

static bytes take(png_structp png, bytes *rest, size_t size) {
    if (size > rest->size) png_error(png, "the file is cut off");
    *rest = (bytes){rest->data + size, rest->size - size};
    return (bytes){rest->data - size, size};
}

static bool is_note(bytes type) {
    return bytes_start_with(type, "tEXt") || bytes_start_with(type, "zTXt") || bytes_start_with(type, "iTXt");
}

// libpng would allocate whatever a chunk claims to hold, and unpack and keep every note, each to megabytes.
static void find_wanted_chunk(reader *r) {
    for (bytes after = r->rest;; r->rest = after) {
        const bytes length = take(r->png, &after, FIELD_BYTES);
        const bytes type = take(r->png, &after, FIELD_BYTES);
        const bytes content = take(r->png, &after, png_get_uint_32(length.data));
        if (!is_note(type)) return;
        const bool ours = content.size >= sizeof KEYWORD && memcmp(content.data, KEYWORD, sizeof KEYWORD) == 0;
        if (ours && ++r->notes <= MAX_NOTES) return;
        take(r->png, &after, FIELD_BYTES);
    }
}

static void on_read(png_structp png, png_bytep data, size_t size) {
    reader *r = png_get_io_ptr(png);
    if (png_get_io_state(png) & PNG_IO_CHUNK_HDR) find_wanted_chunk(r);
    memcpy(data, take(png, &r->rest, size).data, size);
}

static void on_read_error(png_structp png, png_const_charp message) {
    error_set(png_get_error_ptr(png), GESSO_BAD_FILE, "the PNG is damaged: %s", message);
    png_longjmp(png, 1);
}

static bool reader_begin(reader *r, bytes file, gesso_error *err) {
    *r = (reader){.rest = file};
    r->png = png_create_read_struct(PNG_LIBPNG_VER_STRING, err, on_read_error, on_warning);
    r->info = png_create_info_struct(r->png);
    if (!r->info) return FAIL_MEMORY(err);
    png_set_read_fn(r->png, r, on_read);
    png_set_user_limits(r->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); // ours is on their product
    if (file.size > png_get_chunk_malloc_max(r->png)) png_set_chunk_malloc_max(r->png, file.size);
    return true;
}

static void append_note(text *out, const png_text *note) {
    if (note->compression >= PNG_ITXT_COMPRESSION_NONE)
        text_append(out, note->text, strlen(note->text));
    else
        for (const char *latin1 = note->text; *latin1; latin1++) append_code_point(out, (uint8_t)*latin1);
}

static void gather_facts(const reader *r, picture_facts *facts) {
    facts->width = (int)png_get_image_width(r->png, r->info);
    facts->height = (int)png_get_image_height(r->png, r->info);
    png_text *notes;
    for (int i = 0, count = png_get_text(r->png, r->info, &notes, NULL); i < count && !facts->parameters.length; i++)
        append_note(&facts->parameters, &notes[i]);
    png_uint_32 size;
    png_bytep exif;
    if (png_get_eXIf_1(r->png, r->info, &size, &exif)) facts->orientation = exif_orientation((bytes){exif, size});
}

static int skip_chunk(png_structp png, png_unknown_chunkp chunk) {
    return 1;
}

// Text may stand after the pixels too. Their chunks count as unknown ones here, so that they are not decoded.
static bool read_chunks(const reader *r) {
    if (setjmp(png_jmpbuf(r->png))) return false;
    png_set_read_user_chunk_fn(r->png, NULL, skip_chunk);
    png_set_keep_unknown_chunks(r->png, PNG_HANDLE_CHUNK_NEVER, (png_const_bytep) "IDAT", 1);
    png_read_info(r->png, r->info);
    png_read_end(r->png, r->info);
    return true;
}

static bool describe(bytes file, picture_facts *facts, gesso_error *err) {
    reader r;
    const bool ok = reader_begin(&r, file, err) && read_chunks(&r);
    if (ok) gather_facts(&r, facts);
    png_destroy_read_struct(&r.png, &r.info, NULL);
    return ok;
}

// A profile, or the mark of sRGB, overrules the gamma and the primaries.
static bool states_own_space(const reader *r) {
    return !png_get_valid(r->png, r->info, PNG_INFO_iCCP | PNG_INFO_sRGB);
}

// libpng's own narrowing would make it correct the gamma in 11 bits, which bands the shadows.
static void narrow_row(png_structp png, png_row_infop row, png_bytep samples) {
    for (size_t i = 0; i < (size_t)row->width * row->channels; i++)
        samples[i] = (uint8_t)((samples[2 * i] * 256 + samples[2 * i + 1] + 128) / 257);
}

static bool read_pixels(const reader *r, raster *out, gesso_error *err) {
    if (setjmp(png_jmpbuf(r->png))) return false;
    png_read_info(r->png, r->info);
    const int type = png_get_color_type(r->png, r->info);
    const bool alpha = type & PNG_COLOR_MASK_ALPHA || png_get_valid(r->png, r->info, PNG_INFO_tRNS);
    if (!picture_begin(out, png_get_image_width(r->png, r->info), png_get_image_height(r->png, r->info),
                       (type & PNG_COLOR_MASK_COLOR ? RGB : GREY) + alpha, err))
        return false;
    png_set_expand(r->png);
    if (png_get_bit_depth(r->png, r->info) == 16) {
        png_set_read_user_transform_fn(r->png, narrow_row);
        png_set_user_transform_info(r->png, NULL, 8, out->channels);
    }
    double gamma;
    if (states_own_space(r) && png_get_gAMA(r->png, r->info, &gamma)) png_set_gamma(r->png, PNG_DEFAULT_sRGB, gamma);
    const int passes = png_set_interlace_handling(r->png);
    png_read_update_info(r->png, r->info);
    if (png_get_rowbytes(r->png, r->info) != (size_t)out->width * out->channels) png_error(r->png, "its rows are odd");
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < out->height; y++) png_read_row(r->png, pixel_at(out, 0, y), NULL);
    return true;
}

// A viewer shows a picture whose pixels are whole, whatever follows them.
static void read_rest(const reader *r) {
    if (!setjmp(png_jmpbuf(r->png))) png_read_end(r->png, r->info);
}

static void correct_colours(const reader *r, const raster *picture) {
    png_charp name;
    png_bytep profile;
    png_uint_32 size;
    int compression;
    chromaticities c;
    if (png_get_iCCP(r->png, r->info, &name, &compression, &profile, &size))
        colour_from_profile(picture, (bytes){profile, size});
    else if (states_own_space(r) && png_get_cHRM(r->png, r->info, &c.white[0], &c.white[1], &c.red[0], &c.red[1],
                                                 &c.green[0], &c.green[1], &c.blue[0], &c.blue[1]))
        colour_from_primaries(picture, &c);
}

static bool decode(bytes file, picture_facts *facts, raster *out, gesso_error *err) {
    reader r;
    const bool ok = reader_begin(&r, file, err) && read_pixels(&r, out, err);
    if (ok) {
        correct_colours(&r, out);
        read_rest(&r);
        gather_facts(&r, facts);
    }
    png_destroy_read_struct(&r.png, &r.info, NULL);
    return ok;
}

// Writing.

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

// The picture has been checked and goes to memory, so nothing else can be wrong.
static void on_write_error(png_structp png, png_const_charp message) {
    error_set(png_get_error_ptr(png), GESSO_OUT_OF_MEMORY, "cannot encode the PNG: %s", message);
    png_longjmp(png, 1);
}

static bool write_chunks(png_structp png, png_infop info, const raster *r, png_text *note) {
    if (setjmp(png_jmpbuf(png))) return false;
    const int type = (r->channels >= RGB ? PNG_COLOR_MASK_COLOR : 0) | (has_alpha(r) ? PNG_COLOR_MASK_ALPHA : 0);
    png_set_IHDR(png, info, r->width, r->height, 8, type, PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    if (note->text) png_set_text(png, info, note, 1);
    png_write_info(png, info);
    for (int y = 0; y < r->height; y++) png_write_row(png, pixel_at(r, 0, y));
    png_write_end(png, NULL);
    return true;
}

static bool encode(const raster *r, const char *parameters, int quality, text *file, gesso_error *err) {
    // As A1111 does: tEXt where Latin-1 will do, and iTXt otherwise.
    text latin1 = {0};
    png_text note = {.compression = PNG_ITXT_COMPRESSION_NONE, .key = KEYWORD, .text = (char *)parameters};
    if (parameters && append_latin1(&latin1, parameters) && text_finish(&latin1, err)) {
        note.compression = PNG_TEXT_COMPRESSION_NONE;
        note.text = latin1.chars;
    }
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, err, on_write_error, on_warning);
    png_infop info = png_create_info_struct(png);
    png_set_write_fn(png, file, on_write, on_flush);
    const bool ok = ((info && !latin1.failed) || FAIL_MEMORY(err)) && write_chunks(png, info, r, &note);
    png_destroy_write_struct(&png, &info);
    text_free(&latin1);
    return ok;
}

const picture_codec png_codec = {"PNG", {"png"}, recognises, describe, decode, encode};
