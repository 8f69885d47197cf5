#include "formats/json.h"

#include "formats/file_kind.h"
#include "formats/plain_text.h"

enum { MAX_NESTING = 64 };

// Copies JSON, with standard spellings for the numbers that only Python writes. False if it is nested too deeply.
static bool standardise(const text *in, text *out) {
    const char *copied = in->chars, *end = in->chars + in->length;
    int depth = 0;
    for (const char *c = in->chars; c < end; c++) {
        if (*c == '"') {
            while (++c < end && *c != '"') c += *c == '\\' && c + 1 < end;
            if (c == end) break;
        }
        depth += (*c == '[' || *c == '{') - (*c == ']' || *c == '}');
        if (depth > MAX_NESTING) return false;
        const bool infinite = *c == 'I' && starts_with(c, "Infinity");
        if (!infinite && (*c != 'N' || !starts_with(c, "NaN"))) continue;
        text_append(out, copied, c - copied);
        text_printf(out, infinite ? "1e308" : "null");
        copied = c + strlen(infinite ? "Infinity" : "NaN");
    }
    text_append(out, copied, end - copied);
    return true;
}

static json_t *parse(const text *decoded, const char *name, gesso_error *err) {
    text standard = {0};
    json_t *root = NULL;
    json_error_t problem;
    if (!standardise(decoded, &standard))
        error_set(err, GESSO_BAD_FILE, "%s: nested more than %d deep", name, MAX_NESTING);
    else if (text_finish(&standard, err) &&
             !(root = json_loadb(standard.chars, standard.length, JSON_ALLOW_NUL, &problem)))
        error_set(err, GESSO_BAD_FILE, "%s: not valid JSON at line %d: %s", name, problem.line, problem.text);
    text_free(&standard);
    return root;
}

json_t *json_read_object(bytes file, const char *name, gesso_error *err) {
    const file_kind kind = file_kind_of(file);
    text decoded = {0};
    json_t *root = NULL;
    if (kind != FILE_TEXT && kind != FILE_UNKNOWN) {
        refuse_file(file, name, "JSON", err);
    } else if (file.size > MAX_JSON_BYTES) {
        error_set(err, GESSO_BAD_FILE, "%s: over the limit of 100 MB for JSON", name);
    } else {
        append_file_text(&decoded, file);
        if (text_finish(&decoded, err)) root = parse(&decoded, name, err);
    }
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
    for (int axis = 0; axis < s->rank; axis++) {
        if (json_array_append_new(dims, json_integer(s->dims[axis])) == 0) continue;
        json_decref(dims);
        return NULL;
    }
    return dims;
}
