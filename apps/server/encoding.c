// Base64 and UTF-8.
#include "common.h"

#include <stdlib.h>
#include <string.h>

static int base64_digit(char c) {
    if (c >= 'A' && c <= 'Z') return c - 'A';
    if (c >= 'a' && c <= 'z') return c - 'a' + 26;
    if (c >= '0' && c <= '9') return c - '0' + 52;
    if (c == '+' || c == '-') return 62;
    return c == '/' || c == '_' ? 63 : -1;
}

bool base64_decode(const char *text, size_t length, buffer *out) {
    char *to = buffer_extend(out, length / 4 * 3 + 2);
    if (!to) return false;
    unsigned bits = 0, held = 0;
    bool padded = false;
    for (const char *c = text; c < text + length; c++) {
        padded |= *c == '=';
        if (*c == '=' || *c == ' ' || *c == '\t' || *c == '\r' || *c == '\n') continue;
        const int digit = base64_digit(*c);
        if (digit < 0 || padded) return false;
        bits = bits << 6 | digit;
        held += 6;
        if (held < 8) continue;
        held -= 8;
        *to++ = (char)(bits >> held);
    }
    *to = 0;
    out->size = to - out->data;
    return held < 6; // one digit alone makes no byte
}

json_t *json_base64(const char *prefix, const void *data, size_t size) {
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    buffer text = {0};
    buffer_printf(&text, "%s", prefix);
    char *to = buffer_extend(&text, (size + 2) / 3 * 4);
    const uint8_t *bytes = data;
    for (size_t at = 0; to && at < size; at += 3) {
        const size_t left = size - at;
        const unsigned group = bytes[at] << 16 | (left > 1 ? bytes[at + 1] << 8 : 0) | (left > 2 ? bytes[at + 2] : 0);
        for (size_t i = 0; i < 4; i++) *to++ = i > left ? '=' : DIGITS[group >> (18 - 6 * i) & 63];
    }
    json_t *string = to ? json_stringn_nocheck(text.data, text.size) : NULL;
    buffer_free(&text);
    return string;
}

json_t *json_picture(const char *prefix, const gesso_image *image, const char *format) {
    gesso_save_options options;
    gesso_save_options_init(&options);
    options.format = format;
    void *file;
    size_t size;
    if (gesso_image_encode(image, &options, &file, &size, NULL)) return NULL;
    json_t *string = json_base64(prefix, file, size);
    gesso_free(file);
    return string;
}

// 0 unless a whole character starts here.
static int character_length(const uint8_t *c) {
    // Unicode's table of well-formed sequences: the ranges of their first two bytes.
    static const struct {
        uint8_t first, last, second_least, second_most, length;
    } FORMS[] = {
        {0xc2, 0xdf, 0x80, 0xbf, 2}, {0xe0, 0xe0, 0xa0, 0xbf, 3}, {0xe1, 0xec, 0x80, 0xbf, 3},
        {0xed, 0xed, 0x80, 0x9f, 3}, {0xee, 0xef, 0x80, 0xbf, 3}, {0xf0, 0xf0, 0x90, 0xbf, 4},
        {0xf1, 0xf3, 0x80, 0xbf, 4}, {0xf4, 0xf4, 0x80, 0x8f, 4},
    };
    if (*c < 0x80) return 1;
    size_t form = 0;
    while (form < COUNT_OF(FORMS) && (*c < FORMS[form].first || *c > FORMS[form].last)) form++;
    if (form == COUNT_OF(FORMS) || c[1] < FORMS[form].second_least || c[1] > FORMS[form].second_most) return 0;
    for (int i = 2; i < FORMS[form].length; i++)
        if (c[i] < 0x80 || c[i] > 0xbf) return 0;
    return FORMS[form].length;
}

void make_utf8(char *text) {
    while (*text) {
        const int length = character_length((const uint8_t *)text);
        if (!length) *text = '?';
        text += length ? length : 1;
    }
}

bool is_utf8(const char *text) {
    for (int length; *text; text += length)
        if (!(length = character_length((const uint8_t *)text))) return false;
    return true;
}

json_t *json_utf8(const char *text) {
    if (!text) return json_null();
    char *copy = strdup(text);
    if (copy) make_utf8(copy);
    json_t *string = json_string(copy);
    free(copy);
    return string;
}
