#include "formats/yaml.h"

#include "formats/plain_text.h"

#include <strings.h>
#include <yaml.h>

enum { MAX_VALUES = MAX_TENSORS };

typedef struct {
    yaml_parser_t parser;
    json_t *anchors;
    int64_t values; // those of a merged mapping count again
    const char *name;
    gesso_error *err;
} reader;

static json_t *refuse(reader *r, size_t line, const char *problem) {
    error_set(r->err, GESSO_BAD_FILE, "%s: not valid YAML at line %zu: %s", r->name, line + 1, problem);
    return NULL;
}

static bool next_event(reader *r, yaml_event_t *event) {
    if (yaml_parser_parse(&r->parser, event)) return true;
    return r->parser.problem ? refuse(r, r->parser.problem_mark.line, r->parser.problem) != NULL : FAIL_MEMORY(r->err);
}

// Numbers are read as JSON, which minds no locale. It wants no plus in front, and a digit on both sides of a point.
static bool read_number(const char *word, json_t **number) {
    char spelled[64], *to = spelled;
    if (strlen(word) > sizeof spelled / 4 * 3 || word[strspn(word, "+-.0123456789eE")] || !strpbrk(word, "0123456789"))
        return true;
    const char *point = strchr(word, '.');
    for (const char *c = word + (*word == '+'); *c; c++) {
        if (c == point && (c == word || c[-1] < '0')) *to++ = '0';
        *to++ = *c;
        if (c == point && (c[1] < '0' || c[1] > '9')) *to++ = '0';
    }
    gesso_error err;
    return (*number = json_parse(spelled, to - spelled, &err)) || err.status != GESSO_OUT_OF_MEMORY;
}

// libyaml has checked the UTF-8, so NULL means that memory ran out.
static json_t *read_scalar(const yaml_event_t *event) {
    const char *word = (const char *)event->data.scalar.value;
    if (event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return json_stringn_nocheck(word, event->data.scalar.length);
    if (!*word || same_string(word, "~") || strcasecmp(word, "null") == 0) return json_null();
    if (strcasecmp(word, "true") == 0 || strcasecmp(word, "false") == 0) return json_boolean((*word | 0x20) == 't');
    json_t *number = NULL;
    if (!read_number(word, &number)) return NULL;
    return number ? number : json_string_nocheck(word);
}

// NOLINTBEGIN(misc-no-recursion): up to MAX_NESTING
static json_t *read_value(reader *r, const yaml_event_t *event, int depth);

// Gives NULL in *value at the end of a list or a mapping.
static bool read_next(reader *r, int depth, json_t **value) {
    yaml_event_t event;
    *value = NULL;
    if (!next_event(r, &event)) return false;
    const bool end = event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT;
    if (!end) *value = read_value(r, &event, depth);
    yaml_event_delete(&event);
    return end || *value;
}

static bool add_member(reader *r, json_t *mapping, json_t *key, int depth) {
    json_t *value;
    bool ok = read_next(r, depth, &value);
    if (ok && json_is_string(key) && same_string(json_string_value(key), "<<")) {
        r->values += (int64_t)json_object_size(value);
        ok = !json_is_object(value) || json_object_update_missing(mapping, value) == 0 || FAIL_MEMORY(r->err);
    } else if (ok && json_is_string(key)) {
        ok = json_object_set(mapping, json_string_value(key), value) == 0 || FAIL_MEMORY(r->err);
    }
    json_decref(key);
    json_decref(value);
    return ok;
}

static bool add_item(reader *r, json_t *items, json_t *item, int depth) {
    if (json_is_object(items)) return add_member(r, items, item, depth);
    return json_array_append_new(items, item) == 0 || FAIL_MEMORY(r->err);
}

static json_t *read_items(reader *r, json_t *items, int depth) {
    if (!items) return NULL_AFTER(FAIL_MEMORY(r->err));
    for (json_t *item; read_next(r, depth + 1, &item);) {
        if (!item) return items;
        if (!add_item(r, items, item, depth + 1)) break;
    }
    json_decref(items);
    return NULL;
}

static json_t *read_value(reader *r, const yaml_event_t *event, int depth) {
    const size_t line = event->start_mark.line;
    if (depth > MAX_NESTING) return refuse(r, line, "it is nested over 64 deep");
    if (++r->values > MAX_VALUES) return refuse(r, line, "it holds over a million values");
    json_t *value;
    const yaml_char_t *anchor;
    switch (event->type) {
    case YAML_ALIAS_EVENT:
        value = json_incref(json_object_get(r->anchors, (const char *)event->data.alias.anchor));
        return value ? value : refuse(r, line, "an alias has no anchor");
    case YAML_SCALAR_EVENT:
        if (!(value = read_scalar(event))) return NULL_AFTER(FAIL_MEMORY(r->err));
        anchor = event->data.scalar.anchor;
        break;
    case YAML_SEQUENCE_START_EVENT:
        value = read_items(r, json_array(), depth);
        anchor = event->data.sequence_start.anchor;
        break;
    case YAML_MAPPING_START_EVENT:
        value = read_items(r, json_object(), depth);
        anchor = event->data.mapping_start.anchor;
        break;
    default: return json_null();
    }
    if (!value || !anchor || json_object_set(r->anchors, (const char *)anchor, value) == 0) return value;
    json_decref(value);
    return NULL_AFTER(FAIL_MEMORY(r->err));
}
// NOLINTEND(misc-no-recursion)

static json_t *parse(const text *decoded, const char *name, gesso_error *err) {
    reader r = {.anchors = json_object(), .name = name, .err = err};
    json_t *root = NULL;
    bool ok = (r.anchors && yaml_parser_initialize(&r.parser)) || FAIL_MEMORY(err);
    if (ok) yaml_parser_set_input_string(&r.parser, (const unsigned char *)decoded->chars, decoded->length);
    for (int opening = 0; ok && opening < 2; opening++) { // of the stream, and of its document
        yaml_event_t event;
        if ((ok = next_event(&r, &event))) yaml_event_delete(&event);
    }
    if (ok) read_next(&r, 0, &root);
    yaml_parser_delete(&r.parser);
    json_decref(r.anchors);
    return root;
}

json_t *yaml_read(bytes file, const char *name, gesso_error *err) {
    text decoded = {0};
    json_t *root = document_decode(file, name, "YAML", &decoded, err) ? parse(&decoded, name, err) : NULL;
    text_free(&decoded);
    return root;
}
