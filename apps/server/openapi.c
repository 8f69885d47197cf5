// The OpenAPI description: its paths come from the table of routes, and its components from schemas.json.
#include "handlers.h"
#include "page.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static json_t *with_schema(const char *name) {
    return json_pack("{s:{s:s+}}", "schema", "$ref", "#/components/schemas/", name);
}

static void add_parameter(json_t *list, const char *name, size_t length, bool in_path) {
    json_array_append_new(list, json_pack("{s:s%, s:s, s:b, s:{s:s}}", "name", name, length, "in",
                                          in_path ? "path" : "query", "required", in_path, "schema", "type", "string"));
}

static json_t *describe_parameters(const route *r) {
    json_t *list = json_array();
    for (const char *name = r->path; (name = strchr(name, '{')); name++)
        add_parameter(list, name + 1, strcspn(name + 1, "}"), true);
    for (const char *name = r->query; name && *name; name += strspn(name, "|")) {
        add_parameter(list, name, strcspn(name, "|"), false);
        name += strcspn(name, "|");
    }
    return list;
}

static json_t *describe_content(const char *gives) {
    const bool is_media_type = strchr(gives, '/');
    return is_media_type ? json_pack("{s:{}}", gives) : json_pack("{s:o}", "application/json", with_schema(gives));
}

static json_t *describe_responses(const route *r) {
    static const char *const ERRORS[] = {
        [API_GESSO] = "Error", [API_A1111] = "A1111Error", [API_OPENAI] = "OpenAIError"};
    const char *status = r->gives ? "200" : "204";
    if (r->handle == submit_job) status = "202";
    json_t *success =
        json_pack("{s:s, s:o*}", "description", "Success", "content", r->gives ? describe_content(r->gives) : NULL);
    json_t *failure = json_pack("{s:s, s:o}", "description", "A failure. 429 and 503 come with Retry-After.", "content",
                                describe_content(ERRORS[dialect_of(r->path)]));
    return json_pack("{s:o, s:o}", status, success, "default", failure);
}

static json_t *describe_operation(const route *r) {
    static const char *const TAGS[] = {[API_GESSO] = "gesso", [API_A1111] = "A1111", [API_OPENAI] = "OpenAI"};
    json_t *content = r->takes ? describe_content(r->takes) : NULL;
    if (r->flags & TAKES_FORM) json_object_set_new(content, "multipart/form-data", with_schema(r->takes));
    return json_pack("{s:s, s:[s], s:o, s:o*, s:o, s:o*}", "summary", r->summary, "tags", TAGS[dialect_of(r->path)],
                     "parameters", describe_parameters(r), "requestBody",
                     content ? json_pack("{s:b, s:o}", "required", true, "content", content) : NULL, "responses",
                     describe_responses(r), "security", r->flags & PUBLIC ? json_array() : NULL);
}

static json_t *describe_paths(void) {
    json_t *paths = json_object();
    for (const route *r = ROUTES; r->method; r++) {
        char method[8] = "";
        for (size_t i = 0; r->method[i]; i++) method[i] = (char)tolower(r->method[i]);
        if (!json_object_get(paths, r->path)) json_object_set_new(paths, r->path, json_object());
        json_object_set_new(json_object_get(paths, r->path), method, describe_operation(r));
    }
    return paths;
}

static json_t *describe_scheme(const char *name) {
    return json_pack("{s:s, s:s}", "type", "http", "scheme", name);
}

bool send_openapi(exchange *x) {
    const page_file *schemas = find_page_file("schemas.json");
    json_t *security = x->server->options->api_key ? json_pack("[{s:[]}, {s:[]}]", "bearer", "basic") : json_array();
    json_t *info = json_pack("{s:s, s:s}", "title", "gesso", "version", gesso_version());
    json_t *schemes = json_pack("{s:o, s:o}", "bearer", describe_scheme("bearer"), "basic", describe_scheme("basic"));
    json_t *components = json_pack("{s:o, s:o}", "schemas", json_loadb(schemas->bytes, schemas->size, 0, NULL),
                                   "securitySchemes", schemes);
    return reply_json(x, HTTP_OK,
                      json_pack("{s:s, s:o, s:o, s:o, s:o}", "openapi", "3.1.0", "info", info, "security", security,
                                "paths", describe_paths(), "components", components));
}
