#include "formats/exif_comment.h"

#include "formats/plain_text.h"

enum { EXIF_DIRECTORY = 0x8769, USER_COMMENT = 0x9286, ENTRY_BYTES = 12, CHARSET_BYTES = 8 };
enum { JPEG_APP1 = 0xe1, JPEG_SCAN = 0xda };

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

static bool is_webp(bytes file) {
    return bytes_start_with(file, "RIFF") && bytes_start_with(rest(file, 8), "WEBP");
}

bool is_jpeg_or_webp(bytes file) {
    return bytes_start_with(file, "\xff\xd8\xff") || is_webp(file);
}

static bytes find_in_jpeg(bytes file) {
    for (uint64_t at = 2; number_at(file, at, 1, true) == 0xff; at += 2 + number_at(file, at + 2, 2, true)) {
        const uint32_t marker = number_at(file, at + 1, 1, true);
        const bytes segment = rest(piece(file, at + 2, number_at(file, at + 2, 2, true)), 2);
        if (marker == JPEG_APP1 && bytes_start_with(segment, "Exif")) return segment;
        if (marker == JPEG_SCAN) break;
    }
    return (bytes){0};
}

static bytes find_in_webp(bytes file) {
    for (uint64_t at = 12; at < file.size; at += 8 + round_up(number_at(file, at + 4, 4, false), 2))
        if (bytes_start_with(rest(file, at), "EXIF")) return piece(file, at + 8, number_at(file, at + 4, 4, false));
    return (bytes){0};
}

// An entry is a tag, a type, a count, and a value or its place.
static bytes find_entry(bytes tiff, uint64_t directory, uint32_t tag, bool big_endian) {
    for (uint64_t i = 0; directory && i < number_at(tiff, directory, 2, big_endian); i++) {
        const bytes entry = piece(tiff, directory + 2 + i * ENTRY_BYTES, ENTRY_BYTES);
        if (number_at(entry, 0, 2, big_endian) == tag) return entry;
    }
    return (bytes){0};
}

void append_exif_comment(text *out, bytes file) {
    bytes tiff = is_webp(file) ? find_in_webp(file) : find_in_jpeg(file);
    if (bytes_start_with(tiff, "Exif")) tiff = rest(tiff, 6);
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
