// What passes are written with. A graph is never edited: rules match on the old graph, whose use counts stay exact,
// and emit into a new one.
#pragma once

#include "base/map.h"
#include "ir/builder.h"
#include "passes/passes.h"

typedef struct {
    const graph *old;
    builder builder;
    node_id *new_id;
    const pass_options *options;
    map notes; // for the pass's own use during one sweep, held in `scratch`
    arena scratch;
} rewriter;

#define NO_MATCH NO_TENSOR

typedef struct {
    op_id root; // OP_NONE: any op
    // Returns what replaces the node, which must have the same type, or NO_MATCH.
    tensor (*apply)(rewriter *r, const node *n);
} rule;

enum { MAX_RULES = 4 };

typedef struct {
    const char *name;
    rule rules[MAX_RULES];
    int (*annotate)(graph *g); // for a pass that only marks nodes; returns how many
} pass;

#define PASS(name) extern const pass name##_pass;
#include "passes/passes.def"
#undef PASS

// Sweeps the graph until no rule fires.
bool rewrite_graph(graph *g, const pass *p, const pass_options *options, int *rewrites, gesso_error *err);

// An absent operand is a node of OP_NONE.
const node *operand(const rewriter *r, const node *n, int slot);
// The operand, if it is an `op` that nothing else uses.
const node *sole_operand(const rewriter *r, const node *n, int slot, op_id op);
// A copy of an old node, with its operands' ids in the new graph.
node translate(const rewriter *r, const node *n);
// Both give NO_MATCH if the shape rule refuses the node; the second also if the back end has no kernel for it.
tensor emit(rewriter *r, const node *n);
tensor emit_fused(rewriter *r, const node *n);
// The result, if it has the type of the node that it is to replace.
tensor if_replaces(tensor result, const node *n);
