// Reads a header from front to back. Running off the end sticks and gives zeros, so only loops need a check.
#pragma once

#include "base/text.h"

typedef struct {
    bytes content;
    size_t at;
    uint64_t needed; // not zero once a read has run off the end: the size that it would have taken
} cursor;

static inline bytes take_bytes(cursor *c, uint64_t size) {
    if (!c->needed && size > c->content.size - c->at) c->needed = size > UINT64_MAX - c->at ? UINT64_MAX : c->at + size;
    if (c->needed) size = 0;
    c->at += size;
    return (bytes){c->content.data + c->at - size, size};
}

static inline uint64_t take_unsigned(cursor *c, int size) {
    const bytes number = take_bytes(c, size);
    return read_little_endian(number.data, (int)number.size);
}

static inline int64_t take_signed(cursor *c, int size) {
    const uint64_t sign = (uint64_t)1 << (8 * size - 1);
    return (int64_t)((take_unsigned(c, size) ^ sign) - sign);
}

// Bytes that follow their own length.
static inline bytes take_counted(cursor *c, int length_bytes) {
    return take_bytes(c, take_unsigned(c, length_bytes));
}

static inline bool bytes_are(bytes content, const char *string) {
    return content.size == strlen(string) && bytes_start_with(content, string);
}
