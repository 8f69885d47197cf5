// Makes graphs. The first error sticks and later calls do nothing, so only builder_finish needs a check.
#pragma once

#include "ir/graph.h"

typedef enum { ROLE_KERNEL, ROLE_BIAS, ROLE_SCALE, ROLE_SHIFT, ROLE_CONSTANT, ROLE_COUNT } weight_role;

// Says how the weight of this name and shape is stored, by setting the number type and the layout.
typedef bool (*weight_lookup)(void *weights, const char *name, weight_role role, tensor_type *type, gesso_error *err);

typedef struct {
    graph graph;
    int capacity;
    weight_lookup lookup;
    void *weights;
    gesso_error error;
} builder;

// A node of a graph that is being built. Zeroed, it stands for an optional operand that is absent.
typedef struct {
    builder *builder;
    node_id id;
} tensor;

#define NO_TENSOR ((tensor){0})

// A place in the tree of layers. Its path is the key of its weights, the name of its nodes and the prefix of errors.
typedef struct {
    builder *builder;
    const char *path;
} scope;

// Returns the root scope.
scope builder_begin(builder *b, weight_lookup lookup, void *weights);
// Hands over the graph, or frees it and reports the first error.
bool builder_finish(builder *b, graph *g, gesso_error *err);

static inline bool builder_ok(const builder *b) {
    return b->error.status == GESSO_OK;
}

// Appends a node, once its shape rule accepts it. Only leaves and views need their type filled in.
tensor builder_add(builder *b, const node *n);
void builder_output(const char *name, tensor x);

scope at(scope parent, const char *format, ...) PRINTF_LIKE(2);
tensor input(scope root, const char *name, dtype type, shape s, bool fixed);
tensor weight(scope layer, const char *leaf, weight_role role, shape s);
// Copies the values.
tensor constant(scope layer, dtype type, shape s, const void *values);

// Both are safe after an error.
shape shape_of(tensor x);
int dim(tensor x, int axis);
