#include "formats/json.h"

#include "formats/plain_text.h"

// The counts suit a safetensors header with the most tensors that a file may have, and its metadata.
enum { MAX_ENTRIES = MAX_TENSORS + 1, MAX_CONTAINERS = 4 * MAX_ENTRIES };

json_t *json_literal(const char *valid) {
    return json_parse(valid, strlen(valid), &(gesso_error){0});
}

static int append_chars(const char *chars, size_t length, void *to) {
    text_append(to, chars, length);
    return 0;
}

// json_dumps leaves out a key for which it has no memory.
char *json_print(const json_t *value, size_t flags) {
    text out = {0};
    if (json_dump_callback(value, append_chars, &out, flags) == 0 && !out.failed) return out.chars;
    text_free(&out);
    return NULL;
}

void json_insert(json_t **list, size_t index, json_t *value) {
    if (json_array_insert_new(*list, index, value) != 0) {
        json_decref(*list);
        *list = NULL;
    }
}

void json_push(json_t **list, json_t *value) {
    json_insert(list, json_array_size(*list), value);
}

void json_put(json_t **object, const char *key, json_t *value) {
    if (json_object_set_new(*object, key, value) != 0) {
        json_decref(*object);
        *object = NULL;
    }
}

// The closing quote, or `end`.
static const char *end_of_string(const char *c, const char *end) {
    while (++c < end && *c != '"') c += *c == '\\' && c + 1 < end;
    return c;
}

// A value takes a hundred times the memory of its text, so they are counted first.
static bool check_counts(const text *in, const char *name, gesso_error *err) {
    int depth = 0, containers = 0, commas[MAX_NESTING + 1] = {0};
    for (const char *c = in->chars, *end = c + in->length; c < end; c++) {
        if (*c == '"') {
            c = end_of_string(c, end);
        } else if (*c == '[' || *c == '{') {
            if (++depth > MAX_NESTING) break; // the reader stops here too
            commas[depth] = 0;
            containers++;
        } else {
            depth -= depth && (*c == ']' || *c == '}');
            commas[depth] += *c == ',';
        }
        if (commas[depth] == MAX_ENTRIES || containers > MAX_CONTAINERS)
            return FAIL(err, GESSO_BAD_FILE, "%s: over the limit of a million entries", name);
    }
    return true;
}

json_t *json_read_object(bytes file, const char *name, gesso_error *err) {
    text decoded = {0};
    json_t *root = NULL;
    if (document_decode(file, name, "JSON", &decoded, err) && check_counts(&decoded, name, err) &&
        !(root = json_parse(decoded.chars, decoded.length, err)))
        error_prefix(err, "%s", name);
    text_free(&decoded);
    if (!root || json_is_object(root)) return root;
    error_set(err, GESSO_BAD_FILE, "%s: not a JSON object", name);
    json_decref(root);
    return NULL;
}

bool json_to_shape(const json_t *dims, shape *s) {
    if (!json_is_array(dims) || json_array_size(dims) > MAX_RANK) return false;
    *s = (shape){.rank = (int)json_array_size(dims)};
    for (int axis = 0; axis < s->rank; axis++) {
        const json_t *size = json_array_get(dims, axis);
        s->dims[axis] = json_is_integer(size) ? json_integer_value(size) : -1;
    }
    return shape_is_sane(s);
}

json_t *json_from_shape(const shape *s) {
    json_t *dims = json_array();
    for (int axis = 0; axis < s->rank; axis++) json_push(&dims, json_integer(s->dims[axis]));
    return dims;
}
