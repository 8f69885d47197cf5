#include "onnx/operators.h"

enum { FOLDED_ELEMENTS = 1 << 16 };

typedef struct {
    const onnx_node *node;
    int next; // input
} frame;

static bool is_made(const importing *c, const onnx_value *v) {
    return c->values[v->index].builder;
}

static tensor stored_tensor(const importing *c, const onnx_value *v) {
    if (v->plain) return weight(c->root, v->plain->name, v->plain->role, v->plain->shape);
    const node literal = {OP_CONSTANT, .type = v->literal.type, .name = v->name, .value = v->literal.data};
    return builder_add(c->root.builder, &literal);
}

// Of an If whose condition is made: where its results begin among its inputs.
static int taken_branch(importing *c) {
    const numbers condition = known_input(c, 0);
    if (condition.count != 1) reject(c, "its condition is not one value");
    return 1 + (integer_at(condition, 0, 0) ? 0 : c->node->out_count);
}

tensor import_branch(importing *c) {
    const int first = taken_branch(c);
    for (int i = 1; i < c->node->out_count; i++) set_output(c, i, input_at(c, first + i));
    return input_at(c, first);
}

static bool is_wanted(importing *c, int slot) {
    if (!c->node->in[slot] || (c->node->kernel && is_kernel_slot(c->node, slot))) return false;
    if (!slot || !is_operator(c->node, "If")) return true;
    const int output = slot - taken_branch(c);
    return output >= 0 && output < c->node->out_count;
}

static void import_node(importing *c) {
    const onnx_node *n = c->node;
    c->root.builder->layer = n->layer ? n->layer : node_name(n);
    c->parameter = n->op->parameter;
    const tensor result = n->op->import(c);
    set_output(c, 0, n == c->feed->edited ? c->feed->edit(result, c->feed->argument) : result);
    for (int i = 0; i < n->out_count; i++)
        if (wants_output(c, i) && !c->values[n->out[i]->index].id) lacking(c, "its output %s", n->out[i]->name);
}

// Makes a stored value at once. False if the value has to wait for its producer.
static bool take_up(importing *c, const onnx_value *v) {
    if (!is_made(c, v) && v->stored) c->values[v->index] = stored_tensor(c, v);
    return is_made(c, v);
}

// On demand, so that a branch which is not taken is never looked at.
static tensor make(importing *c, const onnx_value *wanted, frame *stack) {
    stack[0] = (frame){wanted->producer};
    for (int depth = !take_up(c, wanted); depth > 0 && all_well(c);) {
        frame *f = &stack[depth - 1];
        c->node = f->node;
        if (f->next == f->node->in_count) {
            import_node(c);
            depth--;
            continue;
        }
        const int slot = f->next++;
        if (is_wanted(c, slot) && !take_up(c, f->node->in[slot])) stack[depth++] = (frame){f->node->in[slot]->producer};
    }
    return (tensor){c->root.builder, all_well(c) ? c->values[wanted->index].id : 0};
}

void onnx_build(scope root, const onnx_model *m, const onnx_feed *feed, tensor *outputs) {
    builder *b = root.builder;
    importing c = {root, m, feed};
    frame *stack = builder_ok(b) ? arena_alloc(&c.scratch, m->node_count + 1, sizeof *stack, &b->error) : NULL;
    c.values = stack ? arena_alloc(&c.scratch, m->value_count, sizeof *c.values, &b->error) : NULL;
    for (int i = 0; c.values && i < m->input_count; i++) c.values[m->inputs[i].value->index] = feed->inputs[i];
    b->fold_limit = FOLDED_ELEMENTS;
    for (int i = 0; i < m->output_count; i++)
        outputs[i] = c.values ? make(&c, m->outputs[i].value, stack) : (tensor){b, 0};
    b->fold_limit = 0;
    b->layer = NULL;
    arena_free(&c.scratch);
}
