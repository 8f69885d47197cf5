#include "ir/listing.h"

#include "base/half.h"
#include "base/map.h"
#include "ir/builder.h"

#include <stdlib.h>

#define SPACES " \t\r"

typedef struct {
    builder builder;
    map labels;
    char *rest; // of the line
} parser;

#define REJECT(p, ...) FAIL(&(p)->builder.error, GESSO_BAD_FILE, __VA_ARGS__)

// The empty string at the end of the line.
static char *next_word(parser *p) {
    char *word = p->rest + strspn(p->rest, SPACES);
    p->rest = word + strcspn(word, SPACES);
    if (*p->rest) *p->rest++ = 0;
    return word;
}

static const char *optional_name(parser *p) {
    char *open = p->rest + strspn(p->rest, SPACES), *close = *open == '"' ? strchr(open + 1, '"') : NULL;
    if (!close) return "";
    *close = 0;
    p->rest = close + 1;
    return open + 1;
}

static bool parse_label(parser *p, const char *label, node_id *id) {
    *id = map_get_name(&p->labels, label);
    return *id != MAP_ABSENT || REJECT(p, "'%s' is not defined", label);
}

static bool parse_choice(parser *p, const attribute_field *field, const char *word, int32_t *value) {
    for (*value = 0; field->choices[*value]; ++*value)
        if (same_string(word, field->choices[*value])) return true;
    return REJECT(p, "there is no %s '%s'", field->name, word);
}

static bool parse_field(parser *p, field_kind kind, const char *word, int32_t *value) {
    char *end;
    *value = kind == FIELD_FLOAT ? (int32_t)float_bits(strtof(word, &end)) : (int32_t)strtol(word, &end, 10);
    return (*word && !*end) || REJECT(p, "'%s' is not a number", word);
}

static bool parse_setting(parser *p, node *n, const char *key, const char *value) {
    const op_descriptor *d = op_describe(n->op);
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (d->operands[i] && strlen(key) == strcspn(d->operands[i], "?") && starts_with(d->operands[i], key))
            return parse_label(p, value, &n->in[i]);
    for (int i = 0; i < MAX_ATTRIBUTES && d->fields[i].name; i++)
        if (same_string(key, d->fields[i].name))
            return d->fields[i].choices ? parse_choice(p, &d->fields[i], value, &n->attrs.raw[i])
                                        : parse_field(p, d->fields[i].kind, value, &n->attrs.raw[i]);
    return REJECT(p, "%s has no '%s'", op_name(n->op), key);
}

static bool parse_values(parser *p, node *n) {
    const int64_t count = shape_count(&n->type.shape);
    if (!same_string(next_word(p), "[") || (size_t)count > strlen(p->rest)) return REJECT(p, "values are missing");
    int32_t *values = arena_alloc(&p->builder.graph.memory, count, sizeof *values, &p->builder.error);
    if (!values) return false;
    for (int64_t i = 0; i < count; i++)
        if (!parse_field(p, n->type.dtype == DTYPE_I32 ? FIELD_INT : FIELD_FLOAT, next_word(p), &values[i]))
            return false;
    n->value = values;
    return same_string(next_word(p), "]") || REJECT(p, "too many values");
}

static bool parse_type(parser *p, const char *word, node *n) {
    n->type.dtype = dtype_named(word);
    if (!n->type.dtype) return REJECT(p, "unexpected '%s'", word);
    word = next_word(p);
    if (same_string(word, "panels")) n->type.layout = LAYOUT_PANELS;
    if (same_string(word, "quads")) n->type.layout = LAYOUT_QUADS;
    if (n->type.layout != LAYOUT_PLAIN) word = next_word(p);
    const char *end = parse_shape(word, &n->type.shape);
    if (!end || *end) return REJECT(p, "'%s' is not a shape", word);
    if (n->op == OP_CONSTANT && !parse_values(p, n)) return false;
    return !*next_word(p) || REJECT(p, "the type must end the line");
}

static bool parse_node(parser *p, const char *label) {
    if (!same_string(next_word(p), "=")) return REJECT(p, "'=' is missing");
    const char *op = next_word(p);
    node n = {.op = OP_NONE + 1, .name = optional_name(p)};
    while (n.op < OP_COUNT && !same_string(op, op_name(n.op))) n.op++;
    if (n.op == OP_COUNT) return REJECT(p, "'%s' is not an op", op);
    for (char *word; *(word = next_word(p));) {
        char *equals = strchr(word, '=');
        if (equals) *equals = 0;
        if (same_string(word, "hoisted"))
            n.hoisted = true;
        else if (equals ? !parse_setting(p, &n, word, equals + 1) : !parse_type(p, word, &n))
            return false;
    }
    const node_id id = builder_add(&p->builder, &n).id;
    if (!id) return false;
    if (n.type.dtype && !type_equal(&n.type, &p->builder.graph.nodes[id].type)) return REJECT(p, "the type is wrong");
    return map_put_name(&p->labels, &p->builder.graph.memory, label, id, &p->builder.error);
}

static bool parse_line(parser *p) {
    const char *first = next_word(p);
    if (!*first || *first == '#') return true;
    if (!same_string(first, "output")) return parse_node(p, first);
    const char *name = optional_name(p);
    tensor result = {.builder = &p->builder};
    if (parse_label(p, next_word(p), &result.id)) builder_output(name, result);
    return builder_ok(&p->builder);
}

bool graph_parse(const char *listing, graph *g, gesso_error *err) {
    parser p = {0};
    builder_begin(&p.builder, NULL, NULL);
    // Names and labels point into this copy.
    char *lines = arena_copy(&p.builder.graph.memory, listing, strlen(listing), &p.builder.error);
    for (int number = 1; builder_ok(&p.builder) && (p.rest = strsep(&lines, "\n")); number++)
        if (!parse_line(&p)) error_prefix(&p.builder.error, "line %d", number);
    return builder_finish(&p.builder, g, err);
}
