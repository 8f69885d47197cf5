#include "ir/listing.h"

#include "base/half.h"

#include <stdio.h>
#include <stdlib.h>

// With the fewest digits that read back as the same number.
static void print_float(text *out, float x) {
    char digits[32];
    for (int precision = 6; precision <= 9; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, x);
        if (strtof(digits, NULL) == x) break;
    }
    text_printf(out, "%s", digits);
}

static void print_attributes(const node *n, text *out) {
    for (int i = 0; i < MAX_ATTRIBUTES; i++) {
        const attribute_field *field = &op_describe(n->op)->fields[i];
        const int32_t value = n->attrs.raw[i];
        const bool zero_has_a_meaning = field->kind == FIELD_CHOICE && field->choices != ACTIVATION_NAMES;
        if (!field->name || (!value && !zero_has_a_meaning)) continue;
        text_printf(out, " %s=", field->name);
        switch (field->kind) {
        case FIELD_INT: text_printf(out, "%d", value); break;
        case FIELD_FLOAT: print_float(out, float_from_bits(value)); break;
        case FIELD_CHOICE: text_printf(out, "%s", field->choices[value]); break;
        }
    }
}

static void print_values(const node *n, text *out) {
    text_printf(out, " [");
    for (int64_t i = 0; i < shape_count(&n->type.shape); i++) {
        text_printf(out, " ");
        if (n->type.dtype == DTYPE_I32)
            text_printf(out, "%d", ((const int32_t *)n->value)[i]);
        else
            print_float(out, ((const float *)n->value)[i]);
    }
    text_printf(out, " ]");
}

void graph_print(const graph *g, text *out) {
    static const char *const LAYOUTS[] = {"", " panels", " quads", " rows", " taps"};
    for (node_id id = 1; id < g->node_count; id++) {
        const node *n = &g->nodes[id];
        text_printf(out, "%%%d = %s \"%s\"", id, op_name(n->op), n->name);
        for (int i = 0; i < MAX_OPERANDS; i++) {
            const char *operand = op_describe(n->op)->operands[i];
            if (n->in[i]) text_printf(out, " %.*s=%%%d", (int)strcspn(operand, "?"), operand, n->in[i]);
        }
        print_attributes(n, out);
        text_printf(out, "%s%s %s%s %s", n->hoisted ? " hoisted" : "", n->on_device ? " on_device" : "",
                    dtype_name(n->type.dtype), LAYOUTS[n->type.layout], label_shape(&n->type.shape).chars);
        if (n->op == OP_CONSTANT) print_values(n, out);
        text_printf(out, "\n");
    }
    for (int i = 0; i < g->output_count; i++)
        text_printf(out, "output \"%s\" %%%d\n", g->outputs[i].name, g->outputs[i].node);
}
