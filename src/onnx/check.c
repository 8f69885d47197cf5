// Puts the nodes in order, and refuses a graph that has a cycle or operators that gesso lacks.
#include "onnx/operators.h"

#include <ctype.h>

enum { UNSEEN, DONE = -1 }; // a node's cursor; in between, it counts the inputs that have been followed, from 1
enum { NAMED_KINDS = 40, NAMED_NODES = 2 };

static bool sort_ancestors(onnx_model *m, onnx_node *root, onnx_node **stack, gesso_error *err) {
    if (!root || root->cursor == DONE) return true;
    root->cursor = 1;
    stack[0] = root;
    for (int depth = 1; depth > 0;) {
        onnx_node *n = stack[depth - 1];
        if (n->cursor > n->in_count) {
            n->cursor = DONE;
            m->nodes[m->node_count++] = n;
            depth--;
            continue;
        }
        const onnx_value *v = n->in[n->cursor++ - 1];
        if (!v || !v->producer || v->producer->cursor == DONE) continue;
        if (v->producer->cursor != UNSEEN)
            return FAIL(err, GESSO_BAD_FILE, "the graph has a cycle: %s depends on itself, through %s",
                        node_name(v->producer), v->name);
        v->producer->cursor = 1;
        stack[depth++] = v->producer;
    }
    return true;
}

static bool same_kind(const onnx_node *a, const onnx_node *b) {
    return same_string(a->proto->op_type, b->proto->op_type) && same_string(a->proto->domain, b->proto->domain);
}

static void describe_kind(const onnx_model *m, const onnx_node *first, int most_names, text *out) {
    const char *domain = first->proto->domain;
    int count = 0;
    text_printf(out, "%s%s%s%s (", out->length ? "; " : "", domain, *domain ? "." : "", first->proto->op_type);
    for (int i = 0; i < m->node_count; i++)
        if (same_kind(m->nodes[i], first) && count++ < most_names)
            text_printf(out, "%s%.60s", count > 1 ? ", " : "", node_name(m->nodes[i]));
    if (count > most_names) text_printf(out, most_names ? " and %d more" : "%d nodes", count - most_names);
    text_printf(out, ")");
}

static bool check_operators(const onnx_model *m, gesso_error *err) {
    const onnx_node *kinds[NAMED_KINDS];
    int count = 0;
    for (int i = 0; i < m->node_count && count < NAMED_KINDS; i++) {
        bool listed = m->nodes[i]->op;
        for (int j = 0; j < count && !listed; j++) listed = same_kind(kinds[j], m->nodes[i]);
        if (!listed) kinds[count++] = m->nodes[i];
    }
    // Fewer nodes are named, until every operator fits into the message.
    for (int names = NAMED_NODES; count && names >= 0; names--) {
        text list = {0};
        for (int i = 0; i < count; i++) describe_kind(m, kinds[i], names, &list);
        if (text_finish(&list, err))
            error_set(err, GESSO_UNSUPPORTED, "gesso lacks %s: %s", count > 1 ? "these operators" : "this operator",
                      list.chars);
        const bool fits = list.length < sizeof err->message * 3 / 4;
        text_free(&list);
        if (fits) break;
    }
    return !count;
}

static bool check_inputs(const onnx_node *n, gesso_error *err) {
    for (int i = 0; i < n->in_count || i < (int)strcspn(n->op->slots, "*"); i++) {
        const bool given = i < n->in_count && n->in[i];
        if (given && !slot_kind(n, i))
            return FAIL(err, GESSO_UNSUPPORTED, "%s (%s): gesso does not take its input %s", node_name(n), n->op->name,
                        n->in[i]->name);
        if (!given && isupper(slot_kind(n, i)))
            return FAIL(err, GESSO_BAD_FILE, "%s (%s) lacks its input %d", node_name(n), n->op->name, i + 1);
    }
    return true;
}

bool sort_and_check_nodes(onnx_model *m, gesso_error *err) {
    const int all = m->node_count;
    if (!(m->nodes = arena_alloc(&m->memory, 2 * (size_t)all, sizeof(onnx_node *), err))) return false;
    onnx_node **stack = m->nodes + all;
    m->node_count = 0;
    for (int i = 0; i < m->output_count; i++)
        if (!sort_ancestors(m, m->outputs[i].value->producer, stack, err)) return false;
    if (!check_operators(m, err)) return false;
    for (int i = 0; i < m->node_count; i++)
        if (!check_inputs(m->nodes[i], err)) return false;
    return true;
}
