// A growing string. Running out of memory sticks, so only the end needs a check.
#pragma once

#include "base/error.h"

#include <string.h>

typedef struct {
    char *chars; // zero-terminated; NULL while nothing has been added
    size_t length, capacity;
    bool failed;
} text;

void text_append(text *t, const void *chars, size_t length);
void text_printf(text *t, const char *format, ...) PRINTF_LIKE(2);
// Afterwards `chars` is a string, if this returns true.
bool text_finish(text *t, gesso_error *err);
void text_free(text *t);

static inline bool same_string(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

static inline bool starts_with(const char *string, const char *prefix) {
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static inline bool ends_with(const char *string, const char *suffix) {
    const size_t length = strlen(string), tail = strlen(suffix);
    return length >= tail && same_string(string + length - tail, suffix);
}

static inline bool bytes_start_with(bytes content, const char *prefix) {
    return content.size >= strlen(prefix) && memcmp(content.data, prefix, strlen(prefix)) == 0;
}

// Adds a word to a list with commas, for a message. What does not fit is left out.
void list_word(char *list, size_t size, const char *word);
// The same, unless the list has it.
void list_word_once(char *list, size_t size, const char *word);

typedef struct {
    char chars[24];
} size_label;

// Such as "1.72 GB".
size_label label_bytes(double size);
