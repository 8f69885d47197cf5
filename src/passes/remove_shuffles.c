// op(shuffle(x)) => shuffle(op(x)), until transposes and reshapes meet their opposites and vanish.
//
// An imported convolution is channels_first(conv(channels_last(x))), so what is left is channels-last throughout.
#include "passes/match.h"

// NOLINTBEGIN(misc-no-recursion): an operand is at most a transpose of a reshape away from what it shuffles
static tensor sink(rewriter *r, const node *original);

static tensor place(rewriter *r, const node *n) {
    const tensor sunk = builder_ok(&r->builder) ? sink(r, n) : NO_MATCH;
    return sunk.id ? sunk : builder_add(&r->builder, n);
}

static tensor reshaped(rewriter *r, tensor x, shape s) {
    return place(r, &(node){OP_RESHAPE, {x.id}, .type.shape = s});
}

static shape reordered(const shape *s, axis_order order) {
    shape result = {order.rank};
    for (int axis = 0; axis < order.rank; axis++) result.dims[axis] = shape_dim(s, order.of[axis] - order.rank);
    return result;
}

static tensor transposed(rewriter *r, tensor x, axis_order order) {
    return place(r, &(node){OP_TRANSPOSE, {x.id}, .attrs.transpose = {pack_order(order)}});
}

static axis_order order_of(tensor transposition) {
    return unpack_order(node_of(transposition)->attrs.transpose.order);
}

static tensor merge_transpose(rewriter *r, tensor x, axis_order order) {
    if (made_by(x, OP_TRANSPOSE).id) {
        for (int axis = 0; axis < order.rank; axis++) order.of[axis] = order_of(x).of[order.of[axis]];
        return transposed(r, operand_of(x, 0), order);
    }
    const shape s = shape_of(x);
    for (int axis = 0, latest = -1; axis < order.rank; axis++) {
        if (s.dims[order.of[axis]] == 1) continue;
        if (order.of[axis] < latest) return NO_MATCH;
        latest = order.of[axis];
    }
    return reshaped(r, x, reordered(&s, order)); // only axes of size one move
}

// For each axis of a reshaped transpose, how far apart its elements lie in the transpose's operand. False if they do
// not lie evenly.
static bool find_strides(tensor transposition, const shape *wanted, int64_t *strides) {
    const shape source = shape_of(operand_of(transposition, 0));
    const axis_order order = order_of(transposition);
    int64_t stride = 0, left = 1; // of the run that is being shared out
    for (int axis = wanted->rank, next = order.rank; axis--;) {
        while (left % wanted->dims[axis]) {
            const int from = order.of[--next];
            const int64_t own = shape_product(&source, from + 1, source.rank);
            if (source.dims[from] == 1) continue;
            if (left == 1) stride = own;
            if (own != stride * left) return false;
            left *= source.dims[from];
        }
        strides[axis] = stride;
        stride *= wanted->dims[axis];
        left /= wanted->dims[axis];
    }
    return true;
}

// reshape(transpose(x)) => transpose(reshape(x)), whose order is that of the new axes' strides in x.
static tensor merge_reshape(rewriter *r, tensor x, const shape *s) {
    int64_t strides[MAX_RANK];
    if (has_shape(x, s)) return x;
    if (made_by(x, OP_RESHAPE).id) return reshaped(r, operand_of(x, 0), *s);
    if (!made_by(x, OP_TRANSPOSE).id || !count_of(x) || !find_strides(x, s, strides)) return NO_MATCH;
    for (int axis = 0; axis < s->rank; axis++)
        if (s->dims[axis] == 1) strides[axis] = axis ? strides[axis - 1] : INT64_MAX;
    axis_order order = {s->rank};
    for (int axis = 0; axis < s->rank; axis++)
        for (int other = 0; other < s->rank; other++)
            order.of[axis] += strides[other] > strides[axis] || (strides[other] == strides[axis] && other < axis);
    return transposed(r, reshaped(r, operand_of(x, 0), reordered(s, invert_order(order))), order);
}

static bool is_shuffle(tensor x) {
    return made_by(x, OP_TRANSPOSE).id || made_by(x, OP_RESHAPE).id;
}

// The operand whose shuffle is to move on. The others are shuffled the opposite way, and so may not take the lead from
// it afterwards. Nothing is gained by following a leaf.
static tensor leader(rewriter *r, const node *n, int operands) {
    for (int i = 0; i < operands; i++) {
        const tensor x = {&r->builder, n->in[i]};
        tensor origin = x;
        while (is_shuffle(origin)) origin = operand_of(origin, 0);
        const bool broadcasts = op_describe(n->op)->flags & OP_ELEMENTWISE && !has_shape(x, &n->type.shape);
        if (x.id && !broadcasts && !is_leaf(node_of(origin))) return is_shuffle(x) ? x : NO_TENSOR;
    }
    return NO_TENSOR;
}

static tensor as_row_if_it_is(rewriter *r, tensor x) {
    return count_of(x) == dim(x, -1) ? reshaped(r, x, SHAPE(count_of(x))) : x;
}

// `axis` points into the node's attributes, or is NULL.
static tensor sink_transpose(rewriter *r, node *n, int operands, int32_t *axis, axis_order order) {
    const axis_order back = invert_order(order);
    for (int i = 0; i < operands && n->in[i]; i++) {
        tensor x = {&r->builder, n->in[i]};
        const bool whole = axis || has_shape(x, &n->type.shape);
        x = transposed(r, reshaped(r, x, shape_of(with_rank(x, order.rank))), back);
        n->in[i] = (whole ? x : as_row_if_it_is(r, x)).id;
    }
    if (axis) *axis = order.of[*axis];
    n->type.shape = reordered(&n->type.shape, back);
    return transposed(r, place(r, n), order);
}

static tensor sink_reshape_past_elements(rewriter *r, node *n, shape source) {
    const shape result = n->type.shape;
    for (int i = 0; i < MAX_OPERANDS && n->in[i]; i++) {
        const tensor x = {&r->builder, n->in[i]};
        const bool is_row = count_of(x) == 1 || (lies_along(x, &result, -1) && dim(x, -1) == shape_dim(&source, -1));
        if (!has_shape(x, &result) && !(is_row && source.rank)) return NO_MATCH;
    }
    for (int i = 0; i < MAX_OPERANDS && n->in[i]; i++) {
        const tensor x = {&r->builder, n->in[i]};
        n->in[i] = (has_shape(x, &result) ? reshaped(r, x, source) : as_row_if_it_is(r, x)).id;
    }
    n->type.shape = source;
    return reshaped(r, place(r, n), result);
}

static bool keeps_axis(tensor reshaping, int axis) {
    return made_by(reshaping, OP_RESHAPE).id && dim(reshaping, axis) == dim(operand_of(reshaping, 0), axis);
}

// For an op that works on rows, or on each item's tokens, however these are arranged.
static tensor sink_reshape_past_rows(rewriter *r, node *n, bool per_item) {
    const tensor x = leader(r, n, 1);
    const shape result = n->type.shape;
    if (!keeps_axis(x, -1) || (per_item && !keeps_axis(x, 0)) || rank_of(operand_of(x, 0)) < 2) return NO_MATCH;
    n->in[0] = operand_of(x, 0).id;
    if (n->op == OP_SLICE) n->attrs.range.axis = rank_of(operand_of(x, 0)) - 1;
    const tensor y = emit(r, n);
    return y.id ? reshaped(r, y, result) : NO_MATCH;
}

static tensor sink_along_axis(rewriter *r, node *n, int operands, int32_t *axis) {
    const tensor x = made_by(leader(r, n, operands), OP_TRANSPOSE);
    if (x.id) return sink_transpose(r, n, operands, axis, order_of(x));
    return n->op == OP_SLICE && *axis == n->type.shape.rank - 1 ? sink_reshape_past_rows(r, n, false) : NO_MATCH;
}

static tensor sink(rewriter *r, const node *original) {
    node n = *original;
    const tensor x = {&r->builder, n.in[0]};
    switch (n.op) {
    case OP_RESHAPE: return merge_reshape(r, x, &n.type.shape);
    case OP_TRANSPOSE: return merge_transpose(r, x, unpack_order(n.attrs.transpose.order));
    case OP_CONCAT: return sink_along_axis(r, &n, 2, &n.attrs.range.axis);
    case OP_SLICE: return sink_along_axis(r, &n, 1, &n.attrs.range.axis);
    case OP_TAKE: return rank_of(x) == n.type.shape.rank ? sink_along_axis(r, &n, 1, &n.attrs.range.axis) : NO_MATCH;
    case OP_REDUCE:
    case OP_WINDOW: return sink_along_axis(r, &n, 1, &n.attrs.reduce.axis);
    case OP_LAYER_NORM: return sink_reshape_past_rows(r, &n, false);
    case OP_LINEAR:
    case OP_GROUP_NORM:
    case OP_ATTENTION: return sink_reshape_past_rows(r, &n, n.op != OP_LINEAR || n.in[DENSE_AFFINE]);
    default: break;
    }
    const tensor lead = op_describe(n.op)->flags & OP_ELEMENTWISE ? leader(r, &n, MAX_OPERANDS) : NO_TENSOR;
    if (made_by(lead, OP_TRANSPOSE).id) return sink_transpose(r, &n, MAX_OPERANDS, NULL, order_of(lead));
    return lead.id ? sink_reshape_past_elements(r, &n, shape_of(operand_of(lead, 0))) : NO_MATCH;
}
// NOLINTEND(misc-no-recursion)

static tensor remove_shuffles(rewriter *r, const node *n) {
    const node moved = translate(r, n);
    return sink(r, &moved);
}

const pass remove_shuffles_pass = {"remove-shuffles", .rules = {{OP_NONE, remove_shuffles}}};
