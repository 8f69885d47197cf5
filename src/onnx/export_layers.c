// Each layer in ONNX's operators, much as PyTorch would write it, which is what other runtimes' optimisers look for.
#include "onnx/exporting.h"

#include <math.h>

static tensor_view source_of(const exporting *e, node_id id) {
    return checkpoint_find(e->weights, e->graph->nodes[id].name)->view;
}

const char *export_weight(const exporting *e, node_id id, const shape *as) {
    tensor_view v = source_of(e, id);
    if (as) v.type.shape = *as;
    return draft_add_weight(e->draft, e->graph->nodes[id].name, &v, float_type(e));
}

static exported export_conv(exporting *e, const node *n, const shape *kernel) {
    const dense_attrs *a = &n->attrs.dense;
    const int stride = n->op == OP_CONV ? a->stride : 1;
    const char *x = planes_of(e, n->in[DENSE_X]), *weight = export_weight(e, n->in[DENSE_KERNEL], NULL);
    const char *y = NODE(e->draft, "Conv", OF(x, weight, export_weight(e, n->in[DENSE_BIAS], NULL)),
                         INTS("kernel_shape", kernel->dims[2], kernel->dims[3]), INTS("strides", stride, stride),
                         INTS("pads", a->pad_before, a->pad_before, a->pad_after, a->pad_after));
    return (exported){y, .born_as_planes = true};
}

exported export_dense(exporting *e, const node *n) {
    draft *d = e->draft;
    const tensor_view kernel = source_of(e, n->in[DENSE_KERNEL]);
    if (kernel.type.shape.rank == 4) return export_conv(e, n, &kernel.type.shape);
    const char *x = rows_of(e, n->in[DENSE_X]);
    const char *bias = n->in[DENSE_BIAS] ? export_weight(e, n->in[DENSE_BIAS], NULL) : NULL;
    if (n->type.shape.rank == 2)
        return (exported){
            .rows = NODE(d, "Gemm", OF(x, export_weight(e, n->in[DENSE_KERNEL], NULL), bias), INT("transB", 1))};
    tensor_view turned = kernel;
    tensor_transposed(&turned, &kernel, &d->memory, &d->error);
    const char *y = NODE(d, "MatMul",
                         OF(x, draft_add_weight(d, e->graph->nodes[n->in[DENSE_KERNEL]].name, &turned, float_type(e))));
    return (exported){.rows = bias ? NODE(d, "Add", OF(bias, y)) : y};
}

static const char *filled(const exporting *e, int count, float value) {
    float *values = arena_alloc(&e->draft->memory, count, sizeof *values, &e->draft->error);
    for (int i = 0; values && i < count; i++) values[i] = value;
    return values ? draft_floats(e->draft, float_type(e), SHAPE(count), values) : "";
}

static const char *scaled_and_shifted(const exporting *e, const node *n, const char *x, const shape *as) {
    x = NODE(e->draft, "Mul", OF(x, export_weight(e, n->in[NORM_SCALE], as)));
    return NODE(e->draft, "Add", OF(x, export_weight(e, n->in[NORM_SHIFT], as)));
}

// Opset 18's GroupNormalization scales whole groups, which is not what these models do.
exported export_group_norm(exporting *e, const node *n) {
    draft *d = e->draft;
    const int groups = n->attrs.norm.groups;
    const attribute epsilon = FLOAT("epsilon", n->attrs.norm.epsilon);
    const char *x = planes_of(e, n->in[NORM_X]), *y;
    if (e->style.fused && e->style.opset >= 21) {
        const char *scale = export_weight(e, n->in[NORM_SCALE], NULL);
        const char *shift = export_weight(e, n->in[NORM_SHIFT], NULL);
        y = NODE(d, "GroupNormalization", OF(x, scale, shift), epsilon, INT("num_groups", groups));
    } else {
        const char *ones = filled(e, groups, 1), *zeros = filled(e, groups, 0);
        y = NODE(d, "Reshape", OF(x, draft_list(d, SHAPE(0, groups, -1))));
        y = NODE(d, "InstanceNormalization", OF(y, ones, zeros), epsilon);
        y = NODE(d, "Reshape", OF(y, NODE(d, "Shape", OF(x))));
        y = scaled_and_shifted(e, n, y, &SHAPE(shape_dim(&n->type.shape, -1), 1, 1));
    }
    return (exported){y, .born_as_planes = true};
}

static const char *row_means(const exporting *e, const char *x) {
    draft *d = e->draft;
    return e->style.opset >= 18 ? NODE(d, "ReduceMean", OF(x, draft_list(d, SHAPE(-1))))
                                : NODE(d, "ReduceMean", OF(x), INTS("axes", -1));
}

const char *export_layer_norm(exporting *e, const node *n) {
    draft *d = e->draft;
    const char *x = rows_of(e, n->in[NORM_X]);
    if (e->style.fused && e->style.opset >= 17) {
        const char *scale = export_weight(e, n->in[NORM_SCALE], NULL);
        const char *shift = export_weight(e, n->in[NORM_SHIFT], NULL);
        return NODE(d, "LayerNormalization", OF(x, scale, shift), INT("axis", -1),
                    FLOAT("epsilon", n->attrs.norm.epsilon));
    }
    x = widened(e, x); // the squares would overflow
    const char *distance = NODE(d, "Sub", OF(x, row_means(e, x)));
    const char *variance = row_means(e, NODE(d, "Pow", OF(distance, scalar(e, ONNX_FLOAT, 2))));
    const char *sum = NODE(d, "Add", OF(variance, scalar(e, ONNX_FLOAT, n->attrs.norm.epsilon)));
    return scaled_and_shifted(e, n, narrowed(e, NODE(d, "Div", OF(distance, NODE(d, "Sqrt", OF(sum))))), NULL);
}

const char *export_activation(const exporting *e, activation act, const char *x) {
    draft *d = e->draft;
    const int type = float_type(e);
    if (act != ACT_GELU) {
        const char *argument = act == ACT_SILU ? x : NODE(d, "Mul", OF(x, scalar(e, type, 1.702)));
        return NODE(d, "Mul", OF(x, NODE(d, "Sigmoid", OF(argument))));
    }
    if (e->style.fused && e->style.opset >= 20) return NODE(d, "Gelu", OF(x));
    const char *curve = NODE(d, "Erf", OF(NODE(d, "Div", OF(x, scalar(e, type, M_SQRT2)))));
    const char *twice = NODE(d, "Mul", OF(x, NODE(d, "Add", OF(curve, scalar(e, type, 1)))));
    return NODE(d, "Mul", OF(twice, scalar(e, type, 0.5)));
}

static const char *causal_mask(exporting *e, int type) {
    draft *d = e->draft;
    if (e->causal_mask) return e->causal_mask;
    const char *length = token_count(e), *square = NODE(d, "Concat", OF(length, length), INT("axis", 0));
    const char *hidden = NODE(d, "Expand", OF(scalar(e, ONNX_FLOAT, -INFINITY), square));
    const char *mask = NODE(d, "Trilu", OF(hidden, draft_integer(d, ONNX_INT64, 1)), INT("upper", 1));
    return e->causal_mask = type == ONNX_FLOAT ? mask : narrowed(e, mask);
}

static const char *by_heads(exporting *e, const node *n, int slot) {
    const int heads = n->attrs.attention.heads;
    const char *x = rows_of(e, n->in[slot]);
    x = NODE(e->draft, "Reshape",
             OF(x, draft_list(e->draft, SHAPE(0, -1, heads, shape_dim(&n->type.shape, -1) / heads))));
    return NODE(e->draft, "Transpose", OF(x),
                slot == ATTENTION_K ? INTS("perm", 0, 2, 3, 1) : INTS("perm", 0, 2, 1, 3));
}

static const char *attend(exporting *e, const node *n, const char *const qkv[3]) {
    draft *d = e->draft;
    const char *scores = NODE(d, "MatMul", OF(qkv[ATTENTION_Q], qkv[ATTENTION_K]));
    if (n->attrs.attention.causal)
        scores = NODE(d, "Add", OF(scores, causal_mask(e, e->style.wide_scores ? ONNX_FLOAT : float_type(e))));
    const char *weights = NODE(d, "Softmax", OF(scores), INT("axis", -1));
    return NODE(d, "MatMul", OF(e->style.wide_scores ? narrowed(e, weights) : weights, qkv[ATTENTION_V]));
}

static const char *attend_in_slices(exporting *e, const node *n, const char *const qkv[3], int at_once) {
    const int heads = n->attrs.attention.heads;
    const char **results = arena_alloc(&e->draft->memory, heads + 1, sizeof *results, &e->draft->error);
    for (int first = 0; results && first < heads; first += at_once) {
        const char *some[3];
        for (int i = 0; i < 3; i++) some[i] = sliced(e, qkv[i], 1, first, min64(first + at_once, heads));
        results[first / at_once] = attend(e, n, some);
    }
    return results ? NODE(e->draft, "Concat", results, INT("axis", 1)) : "";
}

static int heads_at_once(gesso_slicing slicing, int heads) {
    if (slicing == GESSO_SLICING_NONE) return heads;
    return slicing == GESSO_SLICING_MAX ? 1 : (int)ceil_div(heads, 2);
}

// The queries are scaled before the product, which keeps it small in fp16.
const char *export_attention(exporting *e, const node *n) {
    draft *d = e->draft;
    const op_call call = graph_call(e->graph, n);
    const int heads = n->attrs.attention.heads;
    const int at_once = heads_at_once(e->style.slicing, heads);
    const char *qkv[3];
    for (int i = 0; i < 3; i++) qkv[i] = by_heads(e, n, i);
    for (int i = ATTENTION_Q; e->style.wide_scores && i <= ATTENTION_K; i++) qkv[i] = widened(e, qkv[i]);
    const char *scale = scalar(e, e->style.wide_scores ? ONNX_FLOAT : float_type(e), attention_scale(&call));
    qkv[ATTENTION_Q] = NODE(d, "Mul", OF(qkv[ATTENTION_Q], scale));
    const char *y = at_once < heads ? attend_in_slices(e, n, qkv, at_once) : attend(e, n, qkv);
    y = NODE(d, "Transpose", OF(y), INTS("perm", 0, 2, 1, 3));
    return NODE(d, "Reshape", OF(y, draft_list(d, SHAPE(0, -1, shape_dim(&n->type.shape, -1)))));
}

// Always in fp32: angles reach a thousand, where fp16 has no fraction left.
const char *export_sinusoid(exporting *e, const node *n) {
    draft *d = e->draft;
    const int pairs = n->attrs.sinusoid.width / 2;
    float *frequencies = arena_alloc(&d->memory, pairs, sizeof *frequencies, &d->error);
    if (!frequencies) return "";
    for (int i = 0; i < pairs; i++) frequencies[i] = sinusoid_frequency(&n->attrs, i);
    const char *numbers = NODE(d, "Unsqueeze", OF(e->values[n->in[0]].wide, draft_list(d, SHAPE(2))));
    const char *angles = NODE(d, "Mul", OF(numbers, draft_floats(d, ONNX_FLOAT, SHAPE(pairs), frequencies)));
    const char *sines = NODE(d, "Sin", OF(angles)), *cosines = NODE(d, "Cos", OF(angles));
    const char *const *waves = n->attrs.sinusoid.cosine_first ? OF(cosines, sines) : OF(sines, cosines);
    const char *joined = NODE(d, "Concat", waves, INT("axis", 2));
    return NODE(d, "Reshape", OF(joined, draft_list(d, SHAPE(-1, n->type.shape.dims[1]))));
}
