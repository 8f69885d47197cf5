#include "formats/plain_text.h"

#include "formats/file_kind.h"
#include "formats/limits.h"

#include <utf8proc.h>

enum { REPLACEMENT = 0xfffd };

void append_code_point(text *out, int32_t code) {
    utf8proc_uint8_t encoded[4];
    text_append(out, encoded, utf8proc_encode_char(utf8proc_codepoint_valid(code) ? code : REPLACEMENT, encoded));
}

static int32_t unit_at(bytes file, size_t at, bool big_endian) {
    return at + 2 > file.size ? 0 : file.data[at + big_endian] | file.data[at + !big_endian] << 8;
}

void append_utf16(text *out, bytes file, bool big_endian) {
    for (size_t at = unit_at(file, 0, big_endian) == 0xfeff ? 2 : 0; at + 2 <= file.size; at += 2) {
        int32_t code = unit_at(file, at, big_endian);
        const int32_t next = unit_at(file, at + 2, big_endian);
        if ((code & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
            code = 0x10000 + ((code & 0x3ff) << 10 | (next & 0x3ff));
            at += 2;
        }
        append_code_point(out, code);
    }
}

void append_file_text(text *out, bytes file) {
    if (file.size >= 2 && (bytes_start_with(file, "\xff\xfe") || !file.data[1])) {
        append_utf16(out, file, false);
    } else if (file.size >= 2 && (bytes_start_with(file, "\xfe\xff") || !file.data[0])) {
        append_utf16(out, file, true);
    } else {
        const size_t mark = bytes_start_with(file, "\xef\xbb\xbf") ? 3 : 0;
        text_append(out, file.data + mark, file.size - mark);
    }
}

bool document_decode(bytes file, const char *name, const char *language, text *out, gesso_error *err) {
    const file_kind kind = file_kind_of(file);
    if (kind != FILE_TEXT && kind != FILE_UNKNOWN) return refuse_file(file, name, language, err);
    if (file.size > MAX_DOCUMENT_BYTES)
        return FAIL(err, GESSO_BAD_FILE, "%s: over the limit of 100 MB for %s", name, language);
    append_file_text(out, file);
    return text_finish(out, err);
}

void append_valid_utf8(text *out, const char *string) {
    for (const char *end = string + strlen(string); string < end;) {
        utf8proc_int32_t code;
        const utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)string, end - string, &code);
        append_code_point(out, length > 0 ? code : REPLACEMENT);
        string += length > 0 ? length : 1;
    }
}
