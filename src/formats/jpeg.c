// Through libjpeg-turbo's libjpeg interface, which alone reports each warning and takes every kind of subsampling.
#include "formats/picture.h"

#include "formats/colour.h"
#include "formats/exif.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>

#include <jerror.h>

enum { EXIF_MARKER = JPEG_APP0 + 1, PROFILE_MARKER = JPEG_APP0 + 2, SEGMENT_BYTES = 65533 };

// Each scan goes over the whole picture, and each segment that libjpeg saves goes over those before it.
enum { MAX_SCANS = 500, MAX_SEGMENTS = 10000 };

// Parameters that are too long for the one segment that EXIF may take are spread over comments that begin so.
#define SPILLED "parameters:"

typedef struct {
    struct jpeg_error_mgr manager;
    jmp_buf escape;
    gesso_error *err;
    int segments;
} trap;

static void on_error(j_common_ptr jpeg) {
    trap *t = (trap *)jpeg->err;
    const int code = jpeg->err->msg_code;
    char message[JMSG_LENGTH_MAX] = "the file is cut off";
    if (code != JWRN_JPEG_EOF) jpeg->err->format_message(jpeg, message);
    if (code == JERR_OUT_OF_MEMORY)
        (void)FAIL_MEMORY(t->err);
    else if (!jpeg->is_decompressor)
        error_set(t->err, GESSO_IO_ERROR, "cannot encode the JPEG: %s", message);
    else if (code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED)
        error_set(t->err, GESSO_UNSUPPORTED, "gesso does not read this kind of JPEG (%s); save it as PNG", message);
    else
        error_set(t->err, GESSO_BAD_FILE, "the JPEG is damaged: %s", message);
    longjmp(t->escape, 1);
}

static void refuse_past(trap *t, int count, int limit, const char *things) {
    if (count <= limit) return;
    error_set(t->err, GESSO_BAD_FILE, "the JPEG is damaged: it has over %d %s", limit, things);
    longjmp(t->escape, 1);
}

// Cameras and editors leave slips that lose nothing. Any other warning means that libjpeg is making pixels up.
static void on_message(j_common_ptr jpeg, int level) {
    trap *t = (trap *)jpeg->err;
    const int code = jpeg->err->msg_code;
    if (code == JTRC_MISC_MARKER) refuse_past(t, ++t->segments, MAX_SEGMENTS, "segments of metadata");
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM &&
        code != JWRN_NOT_SEQUENTIAL && code != JWRN_BOGUS_ICC)
        on_error(jpeg);
}

static struct jpeg_error_mgr *set_trap(trap *t, gesso_error *err) {
    jpeg_std_error(&t->manager);
    t->manager.error_exit = on_error;
    t->manager.emit_message = on_message;
    t->err = err;
    t->segments = 0;
    return &t->manager;
}

static bool recognises(bytes file) {
    return bytes_start_with(file, "\xff\xd8\xff");
}

// Reading.

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_progress_mgr progress;
    trap trap;
    JOCTET *profile;
    unsigned profile_size;
} reader;

static void count_scans(j_common_ptr jpeg) {
    refuse_past((trap *)jpeg->err, ((j_decompress_ptr)jpeg)->input_scan_number, MAX_SCANS, "scans");
}

static void gather_facts(const struct jpeg_decompress_struct *jpeg, picture_facts *facts) {
    facts->width = (int)jpeg->image_width;
    facts->height = (int)jpeg->image_height;
    for (jpeg_saved_marker_ptr m = jpeg->marker_list; m; m = m->next) {
        const bytes segment = {m->data, m->data_length};
        if (m->marker == JPEG_COM && bytes_start_with(segment, SPILLED))
            text_append(&facts->parameters, segment.data + strlen(SPILLED), segment.size - strlen(SPILLED));
        if (m->marker != EXIF_MARKER || !bytes_start_with(segment, EXIF_HEADING)) continue;
        if (!facts->orientation) facts->orientation = exif_orientation(segment);
        if (!facts->parameters.length) append_exif_comment(&facts->parameters, segment);
    }
}

// With no `out`, only the header.
static bool read_file(reader *r, bytes file, picture_facts *facts, raster *out, gesso_error *err) {
    struct jpeg_decompress_struct *jpeg = &r->jpeg;
    jpeg->err = set_trap(&r->trap, err);
    if (setjmp(r->trap.escape)) return false;
    jpeg_create_decompress(jpeg);
    r->progress.progress_monitor = count_scans;
    jpeg->progress = &r->progress;
    jpeg_mem_src(jpeg, file.data, file.size);
    jpeg_save_markers(jpeg, JPEG_COM, SEGMENT_BYTES);
    jpeg_save_markers(jpeg, EXIF_MARKER, SEGMENT_BYTES);
    jpeg_save_markers(jpeg, PROFILE_MARKER, SEGMENT_BYTES);
    jpeg_read_header(jpeg, TRUE);
    gather_facts(jpeg, facts);
    if (!out) return true;
    if (jpeg->out_color_space == JCS_UNKNOWN)
        return FAIL(err, GESSO_UNSUPPORTED, "the JPEG has %d channels of no known meaning", jpeg->num_components);
    jpeg_read_icc_profile(jpeg, &r->profile, &r->profile_size);
    if (!picture_begin(out, jpeg->image_width, jpeg->image_height, jpeg->num_components, err)) return false;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height)
        jpeg_read_scanlines(jpeg, (JSAMPROW[]){pixel_at(out, 0, (int)jpeg->output_scanline)}, 1);
    return true;
}

static bool decode(bytes file, picture_facts *facts, raster *out, gesso_error *err) {
    reader r = {0};
    bool ok = read_file(&r, file, facts, out, err);
    const bytes profile = {r.profile, r.profile_size};
    raster shown = {0};
    if (ok && out && r.jpeg.out_color_space == JCS_CMYK)
        ok = raster_replace(out, &shown, colour_from_inks(out, profile, &shown, err));
    else if (ok && out)
        colour_from_profile(out, profile);
    jpeg_destroy_decompress(&r.jpeg);
    free(r.profile);
    return ok;
}

static bool describe(bytes file, picture_facts *facts, gesso_error *err) {
    return decode(file, facts, NULL, err);
}

// Writing.

typedef struct {
    struct jpeg_compress_struct jpeg;
    struct jpeg_destination_mgr destination;
    trap trap;
    text *file;
    JOCTET buffer[4096];
} writer;

static void begin_buffer(j_compress_ptr jpeg) {
    writer *w = (writer *)jpeg;
    w->destination.next_output_byte = w->buffer;
    w->destination.free_in_buffer = sizeof w->buffer;
}

static boolean empty_buffer(j_compress_ptr jpeg) {
    writer *w = (writer *)jpeg;
    text_append(w->file, w->buffer, sizeof w->buffer);
    begin_buffer(jpeg);
    return TRUE;
}

static void end_buffer(j_compress_ptr jpeg) {
    writer *w = (writer *)jpeg;
    text_append(w->file, w->buffer, sizeof w->buffer - w->destination.free_in_buffer);
}

static void spill(j_compress_ptr jpeg, const char *parameters) {
    const size_t heading = strlen(SPILLED);
    for (size_t size; (size = strnlen(parameters, SEGMENT_BYTES - heading)); parameters += size) {
        jpeg_write_m_header(jpeg, JPEG_COM, heading + size);
        for (size_t i = 0; i < heading + size; i++)
            jpeg_write_m_byte(jpeg, i < heading ? SPILLED[i] : parameters[i - heading]);
    }
}

static bool write_file(writer *w, const raster *r, const char *parameters, const text *exif, int quality,
                       gesso_error *err) {
    struct jpeg_compress_struct *jpeg = &w->jpeg;
    jpeg->err = set_trap(&w->trap, err);
    if (setjmp(w->trap.escape)) return false;
    jpeg_create_compress(jpeg);
    jpeg->dest = &w->destination;
    jpeg->image_width = r->width;
    jpeg->image_height = r->height;
    jpeg->input_components = RGB;
    jpeg->in_color_space = JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, quality, TRUE);
    jpeg->optimize_coding = TRUE;
    if (quality >= 90) jpeg->comp_info[0].h_samp_factor = jpeg->comp_info[0].v_samp_factor = 1; // colour in full detail
    jpeg_start_compress(jpeg, TRUE);
    if (parameters && exif->length > SEGMENT_BYTES)
        spill(jpeg, parameters);
    else if (parameters)
        jpeg_write_marker(jpeg, EXIF_MARKER, (const JOCTET *)exif->chars, exif->length);
    while (jpeg->next_scanline < jpeg->image_height)
        jpeg_write_scanlines(jpeg, (JSAMPROW[]){pixel_at(r, 0, (int)jpeg->next_scanline)}, 1);
    jpeg_finish_compress(jpeg);
    return true;
}

static bool encode(const raster *r, const char *parameters, int quality, text *file, gesso_error *err) {
    writer w = {.destination = {NULL, 0, begin_buffer, empty_buffer, end_buffer}, .file = file};
    raster flat = {0};
    text exif = {0};
    text_append(&exif, EXIF_HEADING "\0", EXIF_HEADING_BYTES);
    if (parameters) append_exif_with_comment(&exif, parameters);
    const bool ok = text_finish(&exif, err) && raster_flatten(r, 0xffffff, &flat, err) &&
                    write_file(&w, &flat, parameters, &exif, quality, err);
    jpeg_destroy_compress(&w.jpeg);
    raster_free(&flat);
    text_free(&exif);
    return ok;
}

const picture_codec jpeg_codec = {"JPEG", {"jpg", "jpeg"}, recognises, describe, decode, encode};
