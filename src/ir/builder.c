#include "ir/builder.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NODES = 1000000 };

static bool make_room(builder *b) {
    graph *g = &b->graph;
    if (g->node_count < b->capacity) return true;
    if (g->node_count > MAX_NODES) return FAIL(&b->error, GESSO_UNSUPPORTED, "the graph has over a million nodes");
    const int capacity = b->capacity ? 2 * b->capacity : 256;
    node *larger = realloc(g->nodes, capacity * sizeof(node));
    if (!larger) return FAIL_MEMORY(&b->error);
    g->nodes = larger;
    b->capacity = capacity;
    return true;
}

scope builder_begin(builder *b, weight_lookup lookup, void *weights) {
    *b = (builder){.lookup = lookup, .weights = weights};
    if (make_room(b)) b->graph.nodes[b->graph.node_count++] = (node){0};
    return (scope){b, ""};
}

bool builder_finish(builder *b, graph *g, gesso_error *err) {
    if (builder_ok(b) && graph_tidy(&b->graph, &b->error)) {
        *g = b->graph;
        return true;
    }
    *err = b->error;
    graph_free(&b->graph);
    return false;
}

tensor builder_add(builder *b, const node *n) {
    if (!builder_ok(b)) return (tensor){b, 0};
    node added = *n;
    for (int i = 0; i < MAX_OPERANDS && !added.name; i++) added.name = b->graph.nodes[n->in[i]].name;
    if (!added.name) added.name = "";
    op_call call = graph_call(&b->graph, n);
    if (!op_infer(&call, &b->error)) error_prefix(&b->error, "%s (%s)", added.name, op_name(n->op));
    if (!builder_ok(b) || !make_room(b)) return (tensor){b, 0};
    added.type = call.out.type;
    b->graph.nodes[b->graph.node_count] = added;
    return (tensor){b, b->graph.node_count++};
}

static const char *keep_string(builder *b, const char *string) {
    return arena_copy(&b->graph.memory, string, strlen(string), &b->error);
}

void builder_output(const char *name, tensor x) {
    builder *b = x.builder;
    graph *g = &b->graph;
    if (!builder_ok(b)) return;
    g->outputs = arena_grow(&g->memory, g->outputs, g->output_count, sizeof *g->outputs, &b->error);
    if (g->outputs) g->outputs[g->output_count++] = (graph_output){keep_string(b, name), x.id};
}

scope at(scope parent, const char *format, ...) {
    builder *b = parent.builder;
    if (!builder_ok(b)) return parent;
    va_list args;
    va_start(args, format);
    const char *path = arena_vformat(&b->graph.memory, &b->error, format, args);
    va_end(args);
    if (path && *parent.path) path = arena_format(&b->graph.memory, &b->error, "%s.%s", parent.path, path);
    return path ? (scope){b, path} : parent;
}

tensor input(scope root, const char *name, dtype type, shape s, bool fixed) {
    const node n = {OP_INPUT, .attrs.input.fixed = fixed, .type = {type, LAYOUT_PLAIN, s},
                    .name = at(root, "%s", name).path};
    return builder_add(root.builder, &n);
}

tensor weight(scope layer, const char *leaf, weight_role role, shape s) {
    builder *b = layer.builder;
    node n = {OP_WEIGHT, .type = {DTYPE_F32, LAYOUT_PLAIN, s}, .name = at(layer, "%s", leaf).path};
    if (builder_ok(b) && b->lookup) b->lookup(b->weights, n.name, role, &n.type, &b->error);
    return builder_add(b, &n);
}

tensor constant(scope layer, dtype type, shape s, const void *values) {
    builder *b = layer.builder;
    node n = {OP_CONSTANT, .type = {type, LAYOUT_PLAIN, s}, .name = layer.path};
    if (builder_ok(b)) n.value = arena_copy(&b->graph.memory, values, type_bytes(&n.type), &b->error);
    return builder_add(b, &n);
}

shape shape_of(tensor x) {
    return x.id ? x.builder->graph.nodes[x.id].type.shape : (shape){0};
}

int dim(tensor x, int axis) {
    const shape s = shape_of(x);
    return (int)shape_dim(&s, axis);
}
