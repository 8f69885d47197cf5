// Common subexpressions: a node that repeats an earlier one => the earlier one.
#include "passes/rewrite.h"

#include "base/text.h"

static void append_identity(text *key, const node *n) {
    const int32_t head[] = {n->op, n->type.dtype, n->type.layout, n->type.shape.rank};
    text_append(key, head, sizeof head);
    text_append(key, n->type.shape.dims, n->type.shape.rank * sizeof(int64_t));
    text_append(key, n->in, sizeof n->in);
    for (int i = 0; i < MAX_ATTRIBUTES && op_describe(n->op)->fields[i].name; i++)
        text_append(key, &n->attrs.raw[i], sizeof(int32_t));
    if (n->op == OP_CONSTANT)
        text_append(key, n->value, type_bytes(&n->type));
    else if (is_leaf(n))
        text_append(key, n->name, strlen(n->name));
}

static tensor merge(rewriter *r, const node *n) {
    gesso_error *err = &r->builder.error;
    const node moved = translate(r, n);
    text key = {0};
    append_identity(&key, &moved);
    const node_id twin = text_finish(&key, err) ? map_get(&r->notes, key.chars, key.length) : 0;
    if (twin == MAP_ABSENT) {
        const void *kept = arena_copy(&r->scratch, key.chars, key.length, err);
        if (kept) map_put(&r->notes, &r->scratch, kept, key.length, (node_id)(n - r->old->nodes), err);
    }
    text_free(&key);
    return twin > 0 ? (tensor){&r->builder, r->new_id[twin]} : NO_MATCH;
}

const pass merge_duplicates_pass = {"merge-duplicates", .rules = {{OP_NONE, merge}}};
