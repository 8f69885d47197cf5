// d / sqrt(mean(d * d) + epsilon), where d = x - mean(x)  => standardise(x)
// standardise(x) * scale + shift                         => layer_norm(x)
// the same on [batch, groups, the rest], and per channel  => group_norm(x)
#include "passes/match.h"

static tensor averaged(tensor mean) {
    const node *n = node_of(made_by(mean, OP_REDUCE));
    return n->attrs.reduce.by == BY_MEAN && n->attrs.reduce.axis == rank_of(mean) - 1 ? operand_of(mean, 0) : NO_TENSOR;
}

static bool is_square_of(tensor square, tensor x) {
    if (!same_tensor(operand_of(square, 0), x)) return false;
    return made_by(square, OP_MUL).id ? same_tensor(operand_of(square, 1), x)
                                      : made_with(square, FN_POWER).id && is_number(operand_of(square, 1), 2);
}

static tensor recover_standardise(rewriter *r, const node *n) {
    const tensor distance = made_with(new_operand(r, n, 0), FN_MINUS), x = operand_of(distance, 0);
    const tensor sum = made_by(operand_of(made_with(new_operand(r, n, 1), FN_SQRT), 0), OP_ADD);
    if (n->attrs.elementwise.function != FN_OVER || !same_tensor(averaged(operand_of(distance, 1)), x)) return NO_MATCH;
    for (int side = 0; side < 2; side++) {
        double epsilon;
        if (is_square_of(averaged(operand_of(sum, side)), distance) && is_uniform(operand_of(sum, !side), &epsilon))
            return if_replaces(standardise(x, (float)epsilon), n);
    }
    return NO_MATCH;
}

static tensor norm(op_id op, tensor x, tensor scale, tensor shift, tensor standardised, int groups) {
    node n = {op, {x.id}, .attrs.norm = {node_of(standardised)->attrs.norm.epsilon, groups}};
    n.name = node_of(standardised)->name;
    n.in[NORM_SCALE] = as_vector(scale).id;
    n.in[NORM_SHIFT] = as_vector(shift).id;
    return builder_add(x.builder, &n);
}

static tensor recover_norm(tensor normal, tensor scale, tensor shift) {
    const shape whole = shape_of(normal);
    const tensor rows = made_by(made_by(normal, OP_RESHAPE).id ? operand_of(normal, 0) : normal, OP_STANDARDISE);
    const tensor x = operand_of(rows, 0);
    if (!rows.id || whole.rank < 2 || !count_of(x)) return NO_MATCH;
    if (dim(rows, -1) == dim(normal, -1) && lies_along(scale, &whole, -1) && lies_along(shift, &whole, -1))
        return norm(OP_LAYER_NORM, reshape(x, whole), scale, shift, rows, 0);
    const int groups = dim(rows, 1);
    if (rank_of(rows) != 3 || dim(rows, 0) != whole.dims[0] || whole.dims[1] % groups ||
        !lies_along(scale, &whole, 1) || !lies_along(shift, &whole, 1))
        return NO_MATCH;
    return channels_first(norm(OP_GROUP_NORM, channels_last(reshape(x, whole)), scale, shift, rows, groups));
}

static tensor recover_affine(rewriter *r, const node *n) {
    for (int side = 0; side < 2; side++) {
        const tensor product = made_by(new_operand(r, n, side), OP_MUL), shift = new_operand(r, n, !side);
        for (int inner = 0; inner < 2; inner++) {
            const tensor found = recover_norm(operand_of(product, inner), operand_of(product, !inner), shift);
            if (found.id) return if_replaces(found, n);
        }
    }
    return NO_MATCH;
}

const pass recover_norms_pass = {"recover-norms",
                                 .rules = {{OP_BINARY, recover_standardise}, {OP_ADD, recover_affine}}};
