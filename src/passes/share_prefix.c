// op(repeat(a), repeat(b), weights) => repeat(op(a, b, weights))
//
// Guidance runs the UNet on two copies of the latents, which stay equal until the prompts first enter.
#include "passes/rewrite.h"

#include "ir/layers.h"

static tensor sink_repeat(rewriter *r, const node *n) {
    if (!(op_describe(n->op)->flags & OP_KEEPS_BATCH)) return NO_MATCH;
    node single = translate(r, n);
    int times = 0;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const node *x = operand(r, n, i);
        const shape *s = &x->type.shape;
        if (x->op == OP_REPEAT && s->rank == n->type.shape.rank && (!times || times == x->attrs.repeat.times)) {
            times = x->attrs.repeat.times;
            single.in[i] = r->new_id[x->in[0]];
        } else if (x->op != OP_WEIGHT && s->rank >= n->type.shape.rank && s->dims[0] != 1) {
            return NO_MATCH; // this operand differs between the copies
        }
    }
    const tensor once = times ? emit(r, &single) : NO_MATCH;
    return once.id ? if_replaces(repeat(once, times), n) : NO_MATCH;
}

const pass share_prefix_pass = {"share-prefix", .rules = {{OP_NONE, sink_repeat}}};
