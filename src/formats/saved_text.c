#include "formats/saved_text.h"

#include "formats/plain_text.h"

#include <utf8proc.h>

enum { BYTE_ORDER_MARK = 0xfeff, DOS_END = 0x1a };

// Where Windows-1252 differs from Latin-1.
static const uint16_t FROM_0X80[] = {0x20ac, 0x81,   0x201a, 0x192,  0x201e, 0x2026, 0x2020, 0x2021,
                                     0x2c6,  0x2030, 0x160,  0x2039, 0x152,  0x8d,   0x17d,  0x8f,
                                     0x90,   0x2018, 0x2019, 0x201c, 0x201d, 0x2022, 0x2013, 0x2014,
                                     0x2dc,  0x2122, 0x161,  0x203a, 0x153,  0x9d,   0x17e,  0x178};

// How many bytes are zero, by their place in groups of four.
static void count_zeros(bytes file, size_t zeros[4]) {
    for (size_t i = 0; i < file.size; i++) zeros[i % 4] += !file.data[i];
}

static void append_utf32(text *out, bytes file, bool big_endian) {
    for (size_t at = 0; at + 4 <= file.size; at += 4) {
        const uint32_t code = (uint32_t)read_little_endian(file.data + at, 4);
        append_code_point(out, (int32_t)(big_endian ? __builtin_bswap32(code) : code));
    }
}

static bool is_utf8(bytes rest) {
    int32_t code;
    for (utf8proc_ssize_t length; rest.size; rest = (bytes){rest.data + length, rest.size - length})
        if ((length = utf8proc_iterate(rest.data, (utf8proc_ssize_t)rest.size, &code)) <= 0) return false;
    return true;
}

// Spaces and line ends have zero bytes in the wide encodings, whatever the language.
static bool append_if_wide(text *out, bytes file) {
    size_t zeros[4] = {0};
    while (file.size % 2 && !file.data[file.size - 1]) file.size--;
    count_zeros(file, zeros);
    const size_t groups = file.size / 4, even = zeros[0] + zeros[2], odd = zeros[1] + zeros[3];
    const bool little = bytes_start_with(file, "\xff\xfe"), big = bytes_start_with(file, "\xfe\xff");
    if (groups && file.size % 4 == 0 && (zeros[0] == groups || zeros[3] == groups) && zeros[1] && zeros[2]) {
        append_utf32(out, file, zeros[3] < groups);
        return true;
    }
    size_t length = file.size;
    while (length && !file.data[length - 1]) length--;
    const bool stray_zeros = even + odd < file.size / 8 && is_utf8(file);
    if (!little && !big && (file.size % 2 || !length || !memchr(file.data, 0, length) || stray_zeros)) return false;
    append_utf16(out, file, big || (!little && even > odd));
    return true;
}

static int32_t next_character(bytes *rest, bool *guessed) {
    int32_t code;
    utf8proc_ssize_t length = utf8proc_iterate(rest->data, (utf8proc_ssize_t)rest->size, &code);
    if (length <= 0) {
        code = *rest->data < 0xa0 ? FROM_0X80[*rest->data - 0x80] : *rest->data;
        length = 1;
        *guessed = true;
    }
    *rest = (bytes){rest->data + length, rest->size - length};
    return code;
}

// Files that were joined have a byte-order mark at each seam.
static bool append_lines(text *out, bytes rest, bool *guessed, gesso_error *err) {
    while (rest.size && (!rest.data[rest.size - 1] || rest.data[rest.size - 1] == DOS_END)) rest.size--;
    for (int32_t previous = 0; rest.size;) {
        const int32_t code = next_character(&rest, guessed);
        if (code < '\t') return FAIL(err, GESSO_BAD_FILE, "this is not plain text; save it as such, in UTF-8");
        if (code != BYTE_ORDER_MARK && (code != '\n' || previous != '\r'))
            append_code_point(out, code == '\r' ? '\n' : code);
        previous = code;
    }
    return text_finish(out, err);
}

bool saved_text_read(bytes file, text *out, bool *guessed, gesso_error *err) {
    *guessed = false;
    if (bytes_start_with(file, "{\\rtf") || bytes_start_with(file, "PK\3\4") || bytes_start_with(file, "%PDF-") ||
        bytes_start_with(file, "\x89PNG") || bytes_start_with(file, "\x1f\x8b"))
        return FAIL(err, GESSO_BAD_FILE, "this is not plain text; save it as such, in UTF-8");
    text wide = {0};
    const bool is_wide = append_if_wide(&wide, file);
    const bool ok = text_finish(&wide, err) &&
                    append_lines(out, is_wide ? (bytes){(uint8_t *)wide.chars, wide.length} : file, guessed, err);
    text_free(&wide);
    return ok;
}
