// op(constants) => constant. Weights are not constants: they can be replaced without recompiling.
#include "passes/rewrite.h"

enum { MAX_FOLDED_BYTES = 16 << 20 };

static tensor fold(rewriter *r, const node *n) {
    if (is_leaf(n) || type_bytes(&n->type) > MAX_FOLDED_BYTES) return NO_MATCH;
    const node moved = translate(r, n);
    graph *g = &r->builder.graph; // looking at the new graph folds a whole chain in one sweep
    op_call call = graph_call(g, &moved);
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (moved.in[i] && g->nodes[moved.in[i]].op != OP_CONSTANT) return NO_MATCH;
        call.in[i].data = (void *)g->nodes[moved.in[i]].value;
    }
    call.out.data = arena_alloc(&g->memory, type_bytes(&n->type), 1, &r->builder.error);
    if (!call.out.data) return NO_MATCH;
    op_run_reference(&call);
    return emit(r, &(node){OP_CONSTANT, .type = n->type, .name = n->name, .value = call.out.data});
}

const pass fold_constants_pass = {"fold-constants", .rules = {{OP_NONE, fold}}};
