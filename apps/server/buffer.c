#include "common.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *buffer_extend(buffer *b, size_t size) {
    if (!b->failed && b->size + size >= b->capacity) {
        const size_t capacity = b->size + size + b->size / 2 + 256;
        char *grown = realloc(b->data, capacity);
        b->failed = !grown;
        if (!grown) return NULL;
        b->data = grown;
        b->capacity = capacity;
    }
    if (b->failed || !b->data) return NULL;
    b->size += size;
    b->data[b->size] = 0;
    return b->data + b->size - size;
}

void buffer_append(buffer *b, const void *data, size_t size) {
    char *place = buffer_extend(b, size);
    if (place && size) memcpy(place, data, size);
}

void buffer_printf(buffer *b, const char *format, ...) {
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    const size_t length = vsnprintf(NULL, 0, format, args);
    char *place = buffer_extend(b, length);
    if (place) vsnprintf(place, length + 1, format, again);
    va_end(again);
    va_end(args);
}

static int append_dumped(const char *text, size_t size, void *to) {
    buffer_append(to, text, size);
    return 0;
}

void buffer_json(buffer *b, json_t *value) {
    if (!value || json_dump_callback(value, append_dumped, b, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)))
        b->failed = true;
    json_decref(value);
}

void buffer_free(buffer *b) {
    free(b->data);
    *b = (buffer){0};
}
