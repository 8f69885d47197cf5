#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void compose(gesso_error *err, const char *format, va_list args, const char *cause) {
    char message[sizeof err->message]; // the arguments may point into err
    int length = vsnprintf(message, sizeof message, format, args);
    if (length >= 0 && (size_t)length < sizeof message && *cause)
        snprintf(message + length, sizeof message - length, ": %s", cause);
    memcpy(err->message, message, sizeof message);
}

void error_set(gesso_error *err, gesso_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    compose(err, format, args, "");
    va_end(args);
    err->status = status;
}

void error_set_system(gesso_error *err, const char *format, ...) {
    const int code = errno;
    va_list args;
    va_start(args, format);
    compose(err, format, args, strerror(code));
    va_end(args);
    err->status = code == ENOENT ? GESSO_NOT_FOUND : code == ENOMEM ? GESSO_OUT_OF_MEMORY : GESSO_IO_ERROR;
}

void error_prefix(gesso_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    compose(err, format, args, err->message);
    va_end(args);
}

void *allocate(size_t count, size_t size, gesso_error *err) {
    void *memory = calloc(count ? count : 1, size ? size : 1);
    return memory ? memory : NULL_AFTER(FAIL_MEMORY(err));
}
