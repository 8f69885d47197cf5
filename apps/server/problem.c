#include "common.h"

#include <stdarg.h>
#include <stdio.h>

void problem_set(problem *p, int status, const char *field, const char *format, ...) {
    if (p->status) return;
    p->status = status;
    snprintf(p->field, sizeof p->field, "%s", field ? field : "");
    const int used = snprintf(p->message, sizeof p->message, "%s%s", p->field, *p->field ? ": " : "");
    va_list args;
    va_start(args, format);
    vsnprintf(p->message + used, sizeof p->message - used, format, args);
    va_end(args);
}

static int http_status_of(gesso_status status) {
    switch (status) {
    case GESSO_INVALID_ARGUMENT:
    case GESSO_BAD_FILE:
    case GESSO_UNSUPPORTED: return HTTP_UNPROCESSABLE;
    case GESSO_NOT_FOUND: return HTTP_NOT_FOUND;
    case GESSO_CANCELLED: return HTTP_CONFLICT;
    default: return HTTP_SERVER_ERROR;
    }
}

void problem_from(const server *s, problem *p, const gesso_error *error, const char *field) {
    problem_set(p, http_status_of(error->status), field, "%s", for_client(s, error->message).chars);
}

void describe_error(gesso_error *error, gesso_status status, const char *format, ...) {
    error->status = status;
    va_list args;
    va_start(args, format);
    vsnprintf(error->message, sizeof error->message, format, args);
    va_end(args);
}
