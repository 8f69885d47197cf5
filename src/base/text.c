#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static bool make_room(text *t, size_t extra) {
    if (t->failed) return false;
    if (t->length + extra < t->capacity) return true;
    const size_t capacity = 2 * (t->length + extra) + 64;
    char *larger = realloc(t->chars, capacity);
    t->failed = !larger;
    if (larger) {
        t->chars = larger;
        t->capacity = capacity;
    }
    return larger;
}

void text_append(text *t, const void *chars, size_t length) {
    if (!make_room(t, length)) return;
    if (length) memcpy(t->chars + t->length, chars, length);
    t->length += length;
    t->chars[t->length] = 0;
}

void text_printf(text *t, const char *format, ...) {
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    const size_t length = vsnprintf(NULL, 0, format, args);
    if (make_room(t, length)) t->length += vsnprintf(t->chars + t->length, length + 1, format, again);
    va_end(again);
    va_end(args);
}

bool text_finish(text *t, gesso_error *err) {
    text_append(t, "", 0);
    return !t->failed || FAIL_MEMORY(err);
}

void text_free(text *t) {
    free(t->chars);
    *t = (text){0};
}

void list_word(char *list, size_t size, const char *word) {
    const size_t used = strlen(list);
    snprintf(list + used, size - used, "%s%s", used ? ", " : "", word);
}

void list_word_once(char *list, size_t size, const char *word) {
    const size_t length = strlen(word);
    for (const char *item = list; *item; item += strspn(item, ", ")) {
        if (starts_with(item, word) && (!item[length] || item[length] == ',')) return;
        item += strcspn(item, ",");
    }
    list_word(list, size, word);
}

size_label label_bytes(double size) {
    size_label label;
    if (size >= 1e9)
        snprintf(label.chars, sizeof label.chars, "%.2f GB", size / 1e9);
    else if (size >= 1e6)
        snprintf(label.chars, sizeof label.chars, "%.1f MB", size / 1e6);
    else
        snprintf(label.chars, sizeof label.chars, "%.0f bytes", size);
    return label;
}
