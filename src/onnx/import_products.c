// Matrix products.
#include "onnx/operators.h"

#include <ctype.h>

bool matrix_form(const onnx_node *n, const shape *stored, onnx_weight *form) {
    const int outputs = int_attribute(n, "transB", 0) ? 0 : 1; // which axis they are
    form->order = (axis_order){2, {outputs, !outputs}};
    form->shape = SHAPE(stored->dims[outputs], stored->dims[!outputs]);
    return stored->rank == 2;
}

// The axis is negative, and counts from the end.
static tensor without_axis(tensor x, int axis) {
    shape s = shape_of(x);
    if (axis + s.rank < 0) return x;
    axis += s.rank--;
    memmove(s.dims + axis, s.dims + axis + 1, (s.rank - axis) * sizeof *s.dims);
    return reshape(x, s);
}

// A vector is a row on the left and a column on the right, and that axis goes again.
tensor product_with(const importing *c, tensor a, tensor b, tensor bias) {
    tensor y;
    if (!is_float(a)) return lacking(c, "a product of integers");
    if (c->node->kernel) {
        y = dense_with(with_rank(a, 2), b, bias, OP_LINEAR, (dense_attrs){0});
    } else {
        if (int_attribute(c->node, "transB", 0) && rank_of(b) > 1) b = move_axis(b, -1, -2);
        y = matmul(with_rank(a, 2), rank_of(b) == 1 ? along_axis(b, 0, 2) : b);
        if (rank_of(b) == 1) y = without_axis(y, -1);
        if (bias.id) y = add(y, bias);
    }
    return rank_of(a) == 1 ? without_axis(y, c->node->kernel || rank_of(b) > 1 ? -2 : -1) : y;
}

tensor import_matmul(importing *c) {
    return product_with(c, input_at(c, 0), input_at(c, 1), NO_TENSOR);
}

tensor import_gemm(importing *c) {
    const float alpha = float_attribute(c->node, "alpha", 1), beta = float_attribute(c->node, "beta", 1);
    tensor a = input_at(c, 0);
    if (int_attribute(c->node, "transBatchA", 0) || int_attribute(c->node, "transBatchB", 0))
        return lacking(c, "transposed batches");
    if (int_attribute(c->node, "transA", 0) && rank_of(a) > 1) a = move_axis(a, -1, -2);
    const tensor y = with_number(FN_TIMES, product_with(c, a, input_at(c, 1), NO_TENSOR), alpha);
    return is_given(c, 2) ? add(y, with_number(FN_TIMES, input_at(c, 2), beta)) : y;
}

// A tensor with a letter for each axis. Digits stand for the axes of an ellipsis, counted from its end.
typedef struct {
    tensor x;
    char labels[4 * MAX_RANK];
} labelled;

static void add_label(char *labels, char label) {
    if (strlen(labels) < 2 * MAX_RANK) labels[strlen(labels)] = label;
}

// Returns where the term ends.
static const char *read_term(const char *term, int ellipsis, char *labels) {
    for (; isalpha((uint8_t)*term) || *term == '.' || *term == ' '; term++) {
        if (isalpha((uint8_t)*term)) add_label(labels, *term);
        if (!starts_with(term, "...")) continue;
        for (int i = ellipsis; i-- > 0;) add_label(labels, (char)('0' + i));
        term += 2;
    }
    return term;
}

static const char *read_operand(const importing *c, const char *term, labelled *t, int *ellipsis) {
    char letters[sizeof t->labels] = "";
    read_term(term, 0, letters);
    const int spare = rank_of(t->x) - (int)strlen(letters);
    term = read_term(term, spare, t->labels);
    *ellipsis = (int)max64(*ellipsis, spare);
    if ((int)strlen(t->labels) != rank_of(t->x)) reject(c, "its equation does not fit its inputs");
    for (const char *label = t->labels; *label; label++)
        if (strchr(label + 1, *label)) lacking(c, "a diagonal");
    return term;
}

// Puts the axes in this order, and sums over those that it lacks. Labels that the tensor lacks get a size of one.
static tensor arranged(labelled t, const char *wanted) {
    shape s = {0};
    axis_order order = {0};
    for (const char *label = wanted; *label && s.rank < MAX_RANK; label++) {
        const char *own = strchr(t.labels, *label);
        s.dims[s.rank++] = own ? dim(t.x, (int)(own - t.labels)) : 1;
        if (own) order.of[order.rank++] = (int)(own - t.labels);
    }
    for (int axis = 0; t.labels[axis] && order.rank < MAX_RANK; axis++)
        if (!strchr(wanted, t.labels[axis])) {
            t.x = reduce(BY_SUM, t.x, axis);
            order.of[order.rank++] = axis;
        }
    return reshape(order.rank ? transpose(t.x, order) : t.x, s);
}

// As batches of matrices: the batch, and then one axis for each of the two groups.
static tensor as_matrices(labelled t, const char *batch, const char *rows, const char *columns) {
    char wanted[3 * sizeof t.labels];
    stpcpy(stpcpy(stpcpy(wanted, batch), rows), columns);
    const tensor x = arranged(t, wanted);
    const shape all = shape_of(x);
    const int first = (int)strlen(batch), second = first + (int)strlen(rows);
    shape s = shape_of_array(first + 2, all.dims);
    s.dims[first] = shape_product(&all, first, second);
    s.dims[first + 1] = shape_product(&all, second, all.rank);
    return reshape(x, s);
}

static tensor contract(const importing *c, labelled a, labelled b, const char *result) {
    char batch[sizeof a.labels] = "", left[sizeof batch] = "", right[sizeof batch] = "", summed[sizeof batch] = "";
    for (const char *label = result; *label; label++)
        if (!strchr(b.labels, *label))
            add_label(left, *label);
        else
            add_label(strchr(a.labels, *label) ? batch : right, *label);
    for (const char *label = a.labels; *label; label++)
        if (strchr(b.labels, *label) && !strchr(result, *label)) add_label(summed, *label);
    if (strlen(batch) + 2 > MAX_RANK || strlen(result) + strlen(summed) > MAX_RANK) return lacking(c, "so many axes");
    if (!is_float(a.x)) return lacking(c, "a product of integers");
    labelled product = {matmul(as_matrices(a, batch, left, summed), as_matrices(b, batch, summed, right))};
    stpcpy(stpcpy(stpcpy(product.labels, batch), left), right);
    shape s = shape_of(product.x);
    s.rank = (int)strlen(batch);
    for (const char *label = product.labels + s.rank; *label; label++) {
        const labelled *owner = strchr(left, *label) ? &a : &b;
        s.dims[s.rank++] = dim(owner->x, (int)(strchr(owner->labels, *label) - owner->labels));
    }
    product.x = reshape(product.x, s);
    return arranged(product, result);
}

tensor import_einsum(importing *c) {
    labelled a = {input_at(c, 0)}, b = {input_at(c, 1)};
    char result[sizeof a.labels] = "";
    int ellipsis = 0;
    const char *rest = read_operand(c, string_attribute(c->node, "equation", ""), &a, &ellipsis);
    if (is_given(c, 1)) rest = read_operand(c, rest + (*rest == ','), &b, &ellipsis);
    read_term(starts_with(rest, "->") ? rest + 2 : "...", ellipsis, result);
    for (char label = 'A'; !*rest && label <= 'z'; label++) // without an arrow: those that come once, in order
        if (!strchr(a.labels, label) != !strchr(b.labels, label)) add_label(result, label);
    for (const char *label = result; *label; label++)
        if ((!strchr(a.labels, *label) && !strchr(b.labels, *label)) || strchr(label + 1, *label) ||
            strlen(result) > MAX_RANK)
            reject(c, "its equation's result does not fit its inputs");
    if (!all_well(c)) return a.x;
    return is_given(c, 1) ? contract(c, a, b, result) : arranged(a, result);
}
