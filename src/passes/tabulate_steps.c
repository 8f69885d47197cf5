// op(gather(table, step), weights) => gather(op(table, weights), step)
//
// The timesteps are known before the loop, so all that follows from them alone is worked out for every step at once.
#include "passes/match.h"

// Whether it is a weight that treats every row of the result alike.
static bool is_shared_weight(const rewriter *r, const node *n, int slot) {
    const node *x = operand(r, n, slot);
    const bool lines_up = op_describe(n->op)->flags & OP_ELEMENTWISE || slot == DENSE_ADDEND;
    return x->op == OP_WEIGHT && (!lines_up || shape_dim(&x->type.shape, -2) == 1);
}

static tensor sink_gather(rewriter *r, const node *n) {
    const node *lookup = operand(r, n, 0);
    if (!(op_describe(n->op)->flags & OP_KEEPS_BATCH) || lookup->op != OP_GATHER || lookup->invariant) return NO_MATCH;
    const node *table = operand(r, lookup, 0);
    if (!table->invariant || table->op == OP_WEIGHT) return NO_MATCH;
    if (n->type.shape.rank != 2 || n->type.dtype != DTYPE_F32) return NO_MATCH; // the results make the new table
    for (int i = 1; i < MAX_OPERANDS; i++)
        if (n->in[i] && !is_shared_weight(r, n, i)) return NO_MATCH;

    node all_steps = translate(r, n);
    all_steps.in[0] = new_operand(r, lookup, 0).id;
    const tensor results = emit(r, &all_steps);
    return results.id ? if_replaces(gather(results, new_operand(r, lookup, 1)), n) : NO_MATCH;
}

const pass tabulate_steps_pass = {"tabulate-steps", .rules = {{OP_NONE, sink_gather}}};
