#include "http.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define JSON_TYPE "application/json"

enum { LONGEST_RETRY_SECONDS = 600 };

void add_header(exchange *x, const char *name, const char *value) {
    MHD_add_response_header(x->response, name, value);
}

bool reply_with(exchange *x, int status, const char *type, struct MHD_Response *response, size_t size) {
    if (!response) return FAIL_MEMORY(&x->problem);
    x->status = status;
    x->response = response;
    if (type) add_header(x, "Content-Type", type);
    expect_progress(x, size);
    return true;
}

bool reply_buffer(exchange *x, int status, const char *type, buffer *content) {
    const size_t size = content->size;
    struct MHD_Response *response =
        content->failed ? NULL : MHD_create_response_from_buffer(size, content->data, MHD_RESPMEM_MUST_FREE);
    if (!response) free(content->data);
    *content = (buffer){0};
    return reply_with(x, status, type, response, size);
}

bool reply_json(exchange *x, int status, json_t *value) {
    buffer text = {0};
    buffer_json(&text, value);
    return reply_buffer(x, status, JSON_TYPE, &text);
}

bool reply_bytes(exchange *x, const char *type, const void *data, size_t size) {
    return reply_with(x, HTTP_OK, type, MHD_create_response_from_buffer(size, (void *)data, MHD_RESPMEM_MUST_COPY),
                      size);
}

bool reply_file(exchange *x, const char *type, const char *path) {
    struct stat file;
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0) return FAIL(&x->problem, HTTP_NOT_FOUND, NULL, "the picture cannot be read");
    struct MHD_Response *response = fstat(fd, &file) == 0 ? MHD_create_response_from_fd64(file.st_size, fd) : NULL;
    if (!response) close(fd);
    return reply_with(x, HTTP_OK, type, response, response ? file.st_size : 0);
}

bool reply_nothing(exchange *x) {
    return reply_buffer(x, HTTP_NO_CONTENT, NULL, &(buffer){0});
}

bool reply_fixed(exchange *x) {
    return reply_bytes(x, JSON_TYPE, x->route->fixed, strlen(x->route->fixed));
}

static const char *openai_type_of(int status) {
    if (status >= HTTP_SERVER_ERROR) return "server_error";
    return status == HTTP_BUSY ? "rate_limit_error" : "invalid_request_error";
}

json_t *describe_problem(const problem *p, dialect api) {
    json_t *message = json_utf8(p->message), *field = json_utf8(*p->field ? p->field : NULL);
    if (api == API_GESSO) return json_pack("{s:o, s:o, s:i}", "message", message, "field", field, "status", p->status);
    if (api == API_A1111)
        return json_pack("{s:s, s:O, s:s, s:o, s:o}", "error", "HTTPException", "detail", message, "body", "", "errors",
                         message, "field", field);
    return json_pack("{s:o, s:s, s:o, s:s?}", "message", message, "type", openai_type_of(p->status), "param", field,
                     "code", p->status == HTTP_UNAUTHORIZED ? "invalid_api_key" : NULL);
}

// A place in the queue comes free about once for each job.
static void advise_retry(exchange *x) {
    char seconds[16];
    snprintf(seconds, sizeof seconds, "%.0f",
             fmin(fmax(ceil(queue_count(&x->server->queue).recent_seconds), 1), LONGEST_RETRY_SECONDS));
    add_header(x, "Retry-After", seconds);
}

void reply_problem(exchange *x) {
    if (!x->problem.status) (void)FAIL_MEMORY(&x->problem);
    const int status =
        x->api == API_OPENAI && x->problem.status == HTTP_UNPROCESSABLE ? HTTP_BAD_REQUEST : x->problem.status;
    json_t *error = describe_problem(&x->problem, x->api);
    if (!reply_json(x, status, x->api == API_A1111 ? error : json_pack("{s:o}", "error", error))) return;
    if (status == HTTP_UNAUTHORIZED) add_header(x, "WWW-Authenticate", "Basic realm=\"gesso\", charset=\"UTF-8\"");
    if (status == HTTP_WRONG_METHOD) add_header(x, "Allow", x->methods);
    if (status == HTTP_BUSY || status == HTTP_UNAVAILABLE) advise_retry(x);
}

void finish_reply(exchange *x) {
    if (!MHD_get_response_header(x->response, "Cache-Control")) add_header(x, "Cache-Control", "no-store");
    add_header(x, "X-Content-Type-Options", "nosniff");
    add_header(x, "Content-Security-Policy",
               "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; "
               "frame-ancestors 'none'");
    if (x->server->options->allowed_origins.count) add_header(x, "Vary", "Origin");
    if (!x->origin) return;
    add_header(x, "Access-Control-Allow-Origin", x->origin);
    add_header(x, "Access-Control-Expose-Headers", "Retry-After, Location");
}
