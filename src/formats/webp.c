#include "formats/picture.h"

#include "formats/colour.h"
#include "formats/exif.h"

#include <webp/demux.h>
#include <webp/encode.h>
#include <webp/mux.h>

static bool recognises(bytes file) {
    return bytes_start_with(file, "RIFF") && file.size >= 12 && memcmp(file.data + 8, "WEBP", 4) == 0;
}

static bool refuse_damaged(bytes file, gesso_error *err) {
    const bool cut = read_little_endian(file.data + 4, 4) + 8 > file.size;
    return FAIL(err, GESSO_BAD_FILE, "the WebP is damaged%s", cut ? ": the file is cut off" : "");
}

static bytes find_chunk(const WebPDemuxer *chunks, const char *name) {
    WebPChunkIterator found;
    if (!WebPDemuxGetChunk(chunks, name, 1, &found)) return (bytes){0};
    const bytes content = {found.chunk.bytes, found.chunk.size};
    WebPDemuxReleaseChunkIterator(&found);
    return content;
}

// The first frame, at its place on a transparent canvas. A still picture is a frame that fills it.
static bool read_pixels(bytes file, const WebPDemuxer *chunks, const picture_facts *facts, raster *out,
                        gesso_error *err) {
    WebPIterator frame;
    if (!WebPDemuxGetFrame(chunks, 1, &frame)) return refuse_damaged(file, err);
    const bool alpha = frame.has_alpha || frame.width < facts->width || frame.height < facts->height;
    bool ok = picture_begin(out, facts->width, facts->height, RGB + alpha, err);
    if (ok) {
        uint8_t *corner = pixel_at(out, frame.x_offset, frame.y_offset);
        ok = (alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto)(frame.fragment.bytes, frame.fragment.size, corner,
                                                              pixel_at(out, 0, out->height) - corner,
                                                              out->width * out->channels) ||
             refuse_damaged(file, err);
    }
    WebPDemuxReleaseIterator(&frame);
    if (ok) colour_from_profile(out, find_chunk(chunks, "ICCP"));
    return ok;
}

// With no `out`, only the facts.
static bool decode(bytes file, picture_facts *facts, raster *out, gesso_error *err) {
    WebPDemuxer *chunks = WebPDemux(&(WebPData){file.data, file.size});
    if (!chunks) return refuse_damaged(file, err);
    facts->width = (int)WebPDemuxGetI(chunks, WEBP_FF_CANVAS_WIDTH);
    facts->height = (int)WebPDemuxGetI(chunks, WEBP_FF_CANVAS_HEIGHT);
    facts->orientation = exif_orientation(find_chunk(chunks, "EXIF"));
    append_exif_comment(&facts->parameters, find_chunk(chunks, "EXIF"));
    const bool ok = !out || read_pixels(file, chunks, facts, out, err);
    WebPDemuxDelete(chunks);
    return ok;
}

static bool describe(bytes file, picture_facts *facts, gesso_error *err) {
    return decode(file, facts, NULL, err);
}

static bool append_with_parameters(text *file, const WebPData *picture, const char *parameters, gesso_error *err) {
    text exif = {0};
    WebPData whole = {0};
    WebPMux *chunks = WebPMuxCreate(picture, false);
    if (parameters) append_exif_with_comment(&exif, parameters);
    const WebPData note = {(const uint8_t *)exif.chars, exif.length};
    const bool ok = chunks && !exif.failed &&
                    (!parameters || WebPMuxSetChunk(chunks, "EXIF", &note, false) == WEBP_MUX_OK) &&
                    WebPMuxAssemble(chunks, &whole) == WEBP_MUX_OK;
    if (ok) text_append(file, whole.bytes, whole.size);
    WebPDataClear(&whole);
    WebPMuxDelete(chunks);
    text_free(&exif);
    return ok || FAIL_MEMORY(err);
}

static bool encode(const raster *r, const char *parameters, int quality, text *file, gesso_error *err) {
    if (r->width > WEBP_MAX_DIMENSION || r->height > WEBP_MAX_DIMENSION)
        return FAIL(err, GESSO_UNSUPPORTED, "a WebP's sides go up to %d", WEBP_MAX_DIMENSION);
    raster full;
    if (!raster_create(&full, r->width, r->height, RGBA, err)) return false;
    for (size_t i = 0; i < raster_area(r); i++) {
        const uint8_t *in = r->pixels + i * r->channels;
        for (int c = 0; c < RGB; c++) full.pixels[i * RGBA + c] = in[r->channels < RGB ? 0 : c];
        full.pixels[i * RGBA + RGB] = has_alpha(r) ? in[r->channels - 1] : WHITE;
    }
    uint8_t *data = NULL;
    const size_t size = quality == BEST_QUALITY
                            ? WebPEncodeLosslessRGBA(full.pixels, r->width, r->height, r->width * RGBA, &data)
                            : WebPEncodeRGBA(full.pixels, r->width, r->height, r->width * RGBA, (float)quality, &data);
    const bool ok = (size || FAIL(err, GESSO_IO_ERROR, "cannot encode the WebP")) &&
                    append_with_parameters(file, &(WebPData){data, size}, parameters, err);
    WebPFree(data);
    raster_free(&full);
    return ok;
}

const picture_codec webp_codec = {"WebP", {"webp"}, recognises, describe, decode, encode};
