// One request, from its headers to its handler.
#include "http.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Small bodies are let in even past this, so that uploads cannot keep out a cancellation.
enum { MAX_ALL_BODIES = 8 * MAX_BODY_BYTES, SMALL_BODY = 256 << 10 };
enum { MAX_JSON_VALUES = 100000 };

const char *header_of(const exchange *x, const char *name) {
    return MHD_lookup_connection_value(x->connection, MHD_HEADER_KIND, name);
}

const char *argument_of(const exchange *x, const char *name) {
    return MHD_lookup_connection_value(x->connection, MHD_GET_ARGUMENT_KIND, name);
}

dialect dialect_of(const char *path) {
    if (starts_in_any_case(path, "/sdapi/") || starts_in_any_case(path, "/controlnet/") ||
        starts_in_any_case(path, "/queue/"))
        return API_A1111;
    return starts_in_any_case(path, "/v1/") ? API_OPENAI : API_GESSO;
}

static bool match_path(exchange *x, const char *pattern, const char *path) {
    for (int parameter = 0; *pattern;) {
        if (*pattern != '{') {
            if (*pattern++ != *path++) return false;
            continue;
        }
        pattern += strcspn(pattern, "}") + 1;
        const size_t length = *pattern ? strcspn(path, "/") : strlen(path);
        if (!length || length >= sizeof *x->parameters) return false;
        snprintf(x->parameters[parameter++], sizeof *x->parameters, "%.*s", (int)length, path);
        path += length;
    }
    return !*path;
}

static bool allow_preflight(exchange *x) {
    const char *headers = header_of(x, "Access-Control-Request-Headers");
    if (!reply_nothing(x)) return false;
    add_header(x, "Access-Control-Allow-Methods", "GET, POST, DELETE");
    add_header(x, "Access-Control-Max-Age", "600");
    if (headers) add_header(x, "Access-Control-Allow-Headers", headers);
    return true;
}

// Also notes the methods that the path has.
static void find_route(exchange *x, const char *method, const char *path) {
    if (strcmp(method, "HEAD") == 0) method = "GET";
    for (const route *r = ROUTES; r->method && !x->route; r++) {
        if (!match_path(x, r->path, path)) continue;
        const size_t used = strlen(x->methods);
        if (!strstr(x->methods, r->method))
            snprintf(x->methods + used, sizeof x->methods - used, "%s%s", used ? ", " : "", r->method);
        if (strcmp(r->method, method) == 0) x->route = r;
    }
}

static bool check_request(exchange *x, const char *method, const char *path) {
    static const route PREFLIGHT = {"OPTIONS", "", allow_preflight, ANY_PHASE};
    problem *p = &x->problem;
    find_route(x, method, path);
    const bool is_public = x->route && x->route->flags & PUBLIC;
    if (!check_source(x) && !is_public) return false;
    *p = (problem){0}; // a public route forgives the source
    if (x->origin && strcmp(method, "OPTIONS") == 0) {
        x->route = &PREFLIGHT;
        return true;
    }
    if (!is_public && !check_key(x)) return false;
    if (!x->route && *x->methods) return FAIL(p, HTTP_WRONG_METHOD, NULL, "%.200s takes %s", path, x->methods);
    if (!x->route) return FAIL(p, HTTP_NOT_FOUND, NULL, "there is no %.200s; /openapi.json lists the routes", path);
    if (x->server->phase == PHASE_READY || x->route->flags & ANY_PHASE) return true;
    return FAIL(p, HTTP_UNAVAILABLE, NULL,
                x->server->phase == PHASE_STARTING ? "the server is still loading its model"
                                                   : "the server is shutting down");
}

static bool refuse_size(exchange *x) {
    return FAIL(&x->problem, HTTP_TOO_LARGE, NULL, "the request's body is over the limit of %d MB",
                MAX_BODY_BYTES >> 20);
}

// A refused body is read and thrown away, since many clients look at no reply before they have sent all of it. That is
// not done for one that is over the limit, or whose client waits to be asked for it.
bool exchange_begin(exchange *x, const char *method, const char *path) {
    while (starts_in_any_case(path, "//")) path++; // a client was given the address with a slash at its end
    x->api = dialect_of(path);
    const bool accepted = check_request(x, method, path);
    const char *length = header_of(x, "Content-Length");
    if (length && strtoull(length, NULL, 10) > MAX_BODY_BYTES) return refuse_size(x);
    return accepted || !header_of(x, "Expect");
}

static void drop_body(exchange *x) {
    x->server->body_bytes -= x->body_counted;
    x->body_counted = 0;
    buffer_free(&x->body);
}

void exchange_receive(exchange *x, const char *data, size_t size) {
    x->received += size;
    if (x->received > MAX_BODY_BYTES) refuse_size(x);
    if (x->received > SMALL_BODY && x->server->body_bytes + size > MAX_ALL_BODIES)
        problem_set(&x->problem, HTTP_BUSY, NULL, "the server is receiving too many large requests at once");
    if (x->problem.status || !x->route->takes) {
        drop_body(x);
        return;
    }
    x->server->body_bytes += size;
    x->body_counted += size;
    buffer_append(&x->body, data, size);
}

// Names the key that stands last before a mistake, which is nearly always the field that has it.
static void refuse_json(exchange *x, const char *text, const json_error_t *error) {
    char field[64] = "";
    const char *colon = error->position > 0 ? memmem(text, error->position, "\":", 2) : NULL;
    for (const char *later; colon && (later = memmem(colon + 1, text + error->position - colon - 1, "\":", 2));)
        colon = later;
    const char *quote = colon ? memrchr(text, '"', colon - text) : NULL;
    if (quote) snprintf(field, sizeof field, "%.*s", (int)(colon - quote - 1), quote + 1);
    const bool has_zero = json_error_code(error) == json_error_null_character;
    problem_set(&x->problem, HTTP_BAD_REQUEST, quote ? field : "body", "not valid JSON at line %d, column %d: %s",
                error->line, error->column, has_zero ? "a string holds \\u0000" : error->text);
}

// A value takes a hundred times the memory of its text, so they are counted first.
static bool has_too_many_values(const buffer *text) {
    size_t count = 0;
    bool quoted = false;
    for (const char *c = text->data; c < text->data + text->size; c++) {
        if (*c == '"') quoted = !quoted;
        if (!quoted && (*c == ',' || *c == '[' || *c == '{')) count++;
        if (*c == '\\') c++;
    }
    return count > MAX_JSON_VALUES;
}

static json_t *read_json(exchange *x) {
    if (x->body.size && has_too_many_values(&x->body))
        return NULL_AFTER(FAIL(&x->problem, HTTP_TOO_LARGE, "body", "holds over %d values", MAX_JSON_VALUES));
    static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";
    const size_t skipped =
        x->body.data && starts_in_any_case(x->body.data, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    const char *text = x->body.data ? x->body.data + skipped : "";
    json_error_t error;
    json_t *root = json_loadb(text, x->body.size - skipped, JSON_DECODE_ANY, &error);
    if (!root) refuse_json(x, text, &error);
    if (!json_is_object(root)) problem_set(&x->problem, HTTP_BAD_REQUEST, "body", "must be a JSON object");
    return root;
}

// Whatever is not a form is taken for JSON, since curl calls everything a form of another kind.
static bool read_body(exchange *x) {
    if (x->body.failed) return FAIL_MEMORY(&x->problem);
    const char *type = header_of(x, "Content-Type");
    x->is_form = x->route->flags & TAKES_FORM && type && starts_in_any_case(type, "multipart/form-data");
    x->json = x->is_form ? read_form(x) : read_json(x);
    buffer_free(&x->body);
    return !x->problem.status;
}

void exchange_answer(exchange *x) {
    if (x->problem.status || (x->route->takes && !read_body(x)) || !x->route->handle(x)) reply_problem(x);
    json_decref(x->json);
    x->json = NULL;
    drop_body(x);
    if (x->response) finish_reply(x);
}

void exchange_end(exchange *x) {
    if (x->response) MHD_destroy_response(x->response);
    drop_body(x);
}
