// op(gather(table, step), weights) => gather(op(table, weights), step)
//
// The timesteps are known before the loop, so all that follows from them alone is worked out for every step at once.
#include "passes/rewrite.h"

#include "ir/layers.h"

static tensor sink_gather(rewriter *r, const node *n) {
    const node *lookup = operand(r, n, 0);
    if (!(op_describe(n->op)->flags & OP_KEEPS_BATCH) || lookup->op != OP_GATHER || lookup->invariant) return NO_MATCH;
    const node *table = operand(r, lookup, 0);
    if (!table->invariant || table->op == OP_WEIGHT || n->type.shape.rank != 2) return NO_MATCH;
    for (int i = 1; i < MAX_OPERANDS; i++)
        if (n->in[i] && operand(r, n, i)->op != OP_WEIGHT) return NO_MATCH;

    node all_steps = translate(r, n);
    all_steps.in[0] = r->new_id[lookup->in[0]];
    const tensor results = emit(r, &all_steps);
    return results.id ? if_replaces(gather(results, (tensor){&r->builder, r->new_id[lookup->in[1]]}), n) : NO_MATCH;
}

const pass tabulate_steps_pass = {"tabulate-steps", .rules = {{OP_NONE, sink_gather}}};
