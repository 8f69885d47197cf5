#include "formats/exif.h"

#include "formats/plain_text.h"

#include <utf8proc.h>

enum { ORIENTATION = 0x112, EXIF_DIRECTORY = 0x8769, USER_COMMENT = 0x9286 };
enum { TYPE_LONG = 4, TYPE_UNDEFINED = 7, HEADER_BYTES = 8, ENTRY_BYTES = 12, CHARSET_BYTES = 8 };

// Empty if it does not lie within the whole.
static bytes piece(bytes whole, uint64_t start, uint64_t size) {
    return start <= whole.size && size <= whole.size - start ? (bytes){whole.data + start, size} : (bytes){0};
}

static bytes rest(bytes whole, uint64_t start) {
    return piece(whole, start, whole.size - start);
}

// Zero past the end.
static uint32_t number_at(bytes whole, uint64_t start, int size, bool big_endian) {
    const bytes digits = piece(whole, start, size);
    uint32_t value = 0;
    for (size_t i = 0; i < digits.size; i++) value = value << 8 | digits.data[big_endian ? i : size - 1 - i];
    return value;
}

// An entry is a tag, a type, a count, and a value or its place.
static bytes find_entry(bytes tiff, uint64_t directory, uint32_t tag, bool big_endian) {
    for (uint64_t i = 0; directory && i < number_at(tiff, directory, 2, big_endian); i++) {
        const bytes entry = piece(tiff, directory + 2 + i * ENTRY_BYTES, ENTRY_BYTES);
        if (number_at(entry, 0, 2, big_endian) == tag) return entry;
    }
    return (bytes){0};
}

static bytes without_heading(bytes exif) {
    return bytes_start_with(exif, EXIF_HEADING) ? rest(exif, EXIF_HEADING_BYTES) : exif;
}

int exif_orientation(bytes exif) {
    const bytes tiff = without_heading(exif);
    const bool big = bytes_start_with(tiff, "MM");
    const bytes entry = find_entry(tiff, number_at(tiff, 4, 4, big), ORIENTATION, big);
    return (int)number_at(entry, 8, number_at(entry, 2, 2, big) == TYPE_LONG ? 4 : 2, big);
}

void append_exif_comment(text *out, bytes exif) {
    const bytes tiff = without_heading(exif);
    const bool big = bytes_start_with(tiff, "MM");
    const bytes directory = find_entry(tiff, number_at(tiff, 4, 4, big), EXIF_DIRECTORY, big);
    const bytes entry = find_entry(tiff, number_at(directory, 8, 4, big), USER_COMMENT, big);
    const bytes comment = piece(tiff, number_at(entry, 8, 4, big), number_at(entry, 4, 4, big));
    const bytes letters = rest(comment, CHARSET_BYTES);
    if (!letters.size) return;
    if (!bytes_start_with(comment, "UNICODE")) {
        text_append(out, letters.data, letters.size);
        return;
    }
    // Writers disagree on the order of the bytes, but the settings are in ASCII, whose high bytes are zero.
    int64_t lead = 0;
    for (size_t i = 0; i + 1 < letters.size; i += 2) lead += !letters.data[i] - !letters.data[i + 1];
    append_utf16(out, letters, lead >= 0);
}

static void append_big_endian(text *out, uint32_t value, int size) {
    while (size--) text_append(out, &(uint8_t){(uint8_t)(value >> 8 * size)}, 1);
}

// A directory of one entry, whose value follows it.
static void append_directory(text *out, size_t tiff_start, uint32_t tag, uint32_t type, uint32_t count) {
    append_big_endian(out, 1, 2);
    append_big_endian(out, tag, 2);
    append_big_endian(out, type, 2);
    append_big_endian(out, count, 4);
    append_big_endian(out, out->length - tiff_start + 8, 4);
    append_big_endian(out, 0, 4);
}

void append_exif_with_comment(text *out, const char *comment) {
    text letters = {0};
    text_append(&letters, "UNICODE", CHARSET_BYTES);
    for (int32_t code; *comment;) {
        comment += max64(utf8proc_iterate((const uint8_t *)comment, -1, &code), 1);
        if (code > 0xffff) append_big_endian(&letters, 0xd800 + ((code - 0x10000) >> 10), 2);
        append_big_endian(&letters, code > 0xffff ? 0xdc00 + (code & 0x3ff) : code, 2);
    }
    const size_t start = out->length;
    text_append(out, "MM\0*\0\0\0\x08", HEADER_BYTES);
    append_directory(out, start, EXIF_DIRECTORY, TYPE_LONG, 1);
    append_directory(out, start, USER_COMMENT, TYPE_UNDEFINED, letters.length);
    text_append(out, letters.chars, letters.length);
    out->failed |= letters.failed;
    text_free(&letters);
}
