#include "cli.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TEXT_BYTES = 100 * 1000 * 1000, PIECE_BYTES = 1 << 16 };

char *read_text_file(const char *path) {
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    char *content = NULL, *text;
    size_t size = 0;
    for (size_t got = 1; file && got; size += got) {
        if (size > MAX_TEXT_BYTES) quit(EXIT_FAILED, "%s is over the limit of 100 MB", path);
        content = must(realloc(content, size + PIECE_BYTES));
        got = fread(content + size, 1, PIECE_BYTES, file);
    }
    if (!file || ferror(file)) quit(EXIT_FAILED, "%s: %s", path, strerror(errno));
    if (file != stdin) fclose(file);
    bool guessed;
    gesso_error error;
    if (gesso_text_decode(content, size, &text, &guessed, &error)) quit(EXIT_FAILED, "%s: %s", path, error.message);
    if (guessed)
        note("warning: %s is not Unicode, and is read as Windows-1252; if that is wrong, save it as UTF-8", path);
    free(content);
    return text;
}
