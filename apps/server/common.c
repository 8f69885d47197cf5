// The clock, random numbers, and lists of words.
#include "common.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <time.h>

double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// The kernel answers so small a request whole, and server_run has seen it answer.
void random_bytes(void *data, size_t size) {
    while (getentropy(data, size) != 0) continue;
}

void random_hex(char *text, size_t digits) {
    uint8_t bytes[16];
    random_bytes(bytes, sizeof bytes);
    for (size_t i = 0; i < digits / 2; i++) snprintf(text + 2 * i, 3, "%02x", bytes[i]);
}

bool starts_in_any_case(const char *text, const char *start) {
    return strncasecmp(text, start, strlen(start)) == 0;
}

int place_among(const char *word, const char *list) {
    for (int place = 0; *list; place++) {
        const size_t length = strcspn(list, "|");
        if (length == strlen(word) && strncasecmp(list, word, length) == 0) return place;
        list += length + (list[length] != 0);
    }
    return -1;
}

const char *without_folders(const char *name) {
    const char *slash = strrchr(name, '/');
    return slash ? slash + 1 : name;
}

const char *extension_among(const char *name, const char *extensions) {
    const char *dot = strrchr(name, '.');
    return dot && place_among(dot + 1, extensions) >= 0 ? dot : NULL;
}

const char *media_type_of(const char *name) {
    static const char *const TYPES[][2] = {
        {"png", "image/png"},
        {"jpg|jpeg", "image/jpeg"},
        {"webp", "image/webp"},
        {"svg", "image/svg+xml"},
        {"html", "text/html; charset=utf-8"},
        {"css", "text/css; charset=utf-8"},
        {"js", "text/javascript; charset=utf-8"},
        {"json", "application/json"},
    };
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        if (place_among(dot ? dot + 1 : name, TYPES[i][0]) >= 0) return TYPES[i][1];
    return "application/octet-stream";
}
