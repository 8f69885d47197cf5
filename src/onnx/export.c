// Walks the graph, and keeps track of the form that each value is in.
#include "onnx/exporting.h"

const char *widened(const exporting *e, const char *x) {
    return e->style.half ? NODE(e->draft, "Cast", OF(x), INT("to", ONNX_FLOAT)) : x;
}

const char *narrowed(const exporting *e, const char *x) {
    return e->style.half ? NODE(e->draft, "Cast", OF(x), INT("to", ONNX_FLOAT16)) : x;
}

const char *scalar(const exporting *e, int data_type, double value) {
    return draft_floats(e->draft, data_type, (shape){0}, &(float){(float)value});
}

const char *sliced(const exporting *e, const char *x, int axis, int64_t start, int64_t end) {
    draft *d = e->draft;
    const char *starts = draft_list(d, SHAPE(start)), *ends = draft_list(d, SHAPE(end));
    return NODE(d, "Slice", OF(x, starts, ends, draft_list(d, SHAPE(axis))));
}

static const char *sizes_of(const exporting *e, const char *x, int first, int end) {
    return sliced(e, NODE(e->draft, "Shape", OF(x)), 0, first, end);
}

const char *token_count(const exporting *e) {
    return sizes_of(e, e->graph->nodes[1].name, 1, 2);
}

static int64_t channels_of(const exporting *e, node_id id) {
    return shape_dim(&e->graph->nodes[id].type.shape, -1);
}

const char *rows_of(exporting *e, node_id id) {
    exported *v = &e->values[id];
    draft *d = e->draft;
    if (v->rows) return v->rows;
    if (v->wide) return v->rows = narrowed(e, v->wide);
    const char *last = NODE(d, "Transpose", OF(v->planes), INTS("perm", 0, 2, 3, 1));
    return v->rows = NODE(d, "Reshape", OF(last, draft_list(d, SHAPE(0, -1, channels_of(e, id)))));
}

const char *planes_of(exporting *e, node_id id) {
    exported *v = &e->values[id];
    draft *d = e->draft;
    if (v->planes) return v->planes;
    const char *batch = draft_list(d, SHAPE(0)), *channels = draft_list(d, SHAPE(channels_of(e, id)));
    const char *sizes = NODE(d, "Concat", OF(batch, sizes_of(e, v->sized_like, 2, 4), channels), INT("axis", 0));
    return v->planes = NODE(d, "Transpose", OF(NODE(d, "Reshape", OF(v->rows, sizes))), INTS("perm", 0, 3, 1, 2));
}

static exported as_planes(const char *name) {
    return (exported){name, .born_as_planes = true};
}

static exported as_rows(const char *name) {
    return (exported){.rows = name};
}

// For the ops that work in either form, and on the channels if on any axis.
static exported export_in_any_form(exporting *e, const node *n) {
    const bool planar = e->values[n->in[0]].born_as_planes || e->values[n->in[1]].born_as_planes;
    const char *(*form)(exporting *, node_id) = planar ? planes_of : rows_of;
    const char *a = form(e, n->in[0]), *b = n->in[1] ? form(e, n->in[1]) : NULL, *y;
    const int axis = planar ? 1 : -1;
    switch (n->op) {
    case OP_ACTIVATE: y = export_activation(e, n->attrs.activate.act, a); break;
    case OP_SLICE: y = sliced(e, a, axis, n->attrs.range.start, n->attrs.range.end); break;
    case OP_CONCAT: y = NODE(e->draft, "Concat", OF(a, b), INT("axis", axis)); break;
    default: y = NODE(e->draft, n->op == OP_ADD ? "Add" : "Mul", OF(a, b)); break;
    }
    return planar ? as_planes(y) : as_rows(y);
}

// A network reshapes only its timesteps, into a column, and their embedding, into a picture of one pixel.
static exported export_reshape(exporting *e, const node *n) {
    draft *d = e->draft;
    if (n->type.shape.rank == 2)
        return (exported){.wide = NODE(d, "Unsqueeze", OF(e->values[n->in[0]].wide, draft_list(d, SHAPE(1))))};
    const char *x = rows_of(e, n->in[0]);
    return as_planes(NODE(d, "Unsqueeze", OF(x, draft_list(d, SHAPE(2, 3)))));
}

static const char *export_upsample(exporting *e, const node *n) {
    draft *d = e->draft;
    const char *x = planes_of(e, n->in[0]), *scales = "", *sizes = NULL;
    if (n->in[1]) {
        const char *kept = sizes_of(e, x, 0, 2);
        sizes = NODE(d, "Concat", OF(kept, sizes_of(e, planes_of(e, n->in[1]), 2, 4)), INT("axis", 0));
    } else {
        scales = draft_floats(d, ONNX_FLOAT, SHAPE(4), (float[]){1, 1, 2, 2});
    }
    return NODE(d, "Resize", OF(x, "", scales, sizes), STRING("mode", "nearest"), STRING("nearest_mode", "floor"),
                STRING("coordinate_transformation_mode", "asymmetric"));
}

// A network's only constant is the places of its tokens.
static const char *export_places(const exporting *e) {
    draft *d = e->draft;
    const char *count = NODE(d, "Squeeze", OF(token_count(e))), *first = draft_integer(d, ONNX_INT64, 0);
    return NODE(d, "Range", OF(first, count, draft_integer(d, ONNX_INT64, 1)));
}

static const char *export_pick(exporting *e, const node *n) {
    draft *d = e->draft;
    const char *marks = rows_of(e, n->in[1]);
    if (n->attrs.pick.token >= 0) {
        marks = NODE(d, "Equal", OF(marks, draft_integer(d, ONNX_INT32, n->attrs.pick.token)));
        marks = NODE(d, "Cast", OF(marks), INT("to", ONNX_INT32));
    }
    const char *places = NODE(d, "ArgMax", OF(marks), INT("axis", 1), INT("keepdims", 1));
    return NODE(d, "GatherND", OF(rows_of(e, n->in[0]), places), INT("batch_dims", 1));
}

static exported export_node(exporting *e, const node *n) {
    draft *d = e->draft;
    switch (n->op) {
    case OP_INPUT: return n->type.dtype == DTYPE_F32 ? (exported){.wide = n->name} : as_rows(n->name);
    case OP_WEIGHT: return (exported){0};
    case OP_CONSTANT: return as_rows(export_places(e));
    case OP_CONV:
    case OP_LINEAR: return export_dense(e, n);
    case OP_GROUP_NORM: return export_group_norm(e, n);
    case OP_LAYER_NORM: return as_rows(export_layer_norm(e, n));
    case OP_ATTENTION: return as_rows(export_attention(e, n));
    case OP_SINUSOID: return (exported){.wide = export_sinusoid(e, n)};
    case OP_AVERAGE: return as_planes(NODE(d, "GlobalAveragePool", OF(planes_of(e, n->in[0]))));
    case OP_RESHAPE: return export_reshape(e, n);
    case OP_UPSAMPLE: return as_planes(export_upsample(e, n));
    case OP_GATHER: return as_rows(NODE(d, "Gather", OF(export_weight(e, n->in[0], NULL), rows_of(e, n->in[1]))));
    case OP_PICK_TOKEN: return as_rows(export_pick(e, n));
    case OP_TRANSPOSE: // at the network's edges, where PyTorch's order is what the file has anyway
        return e->graph->nodes[n->in[0]].op == OP_INPUT ? as_planes(rows_of(e, n->in[0]))
                                                        : as_rows(planes_of(e, n->in[0]));
    case OP_ADD:
    case OP_MUL:
    case OP_ACTIVATE:
    case OP_SLICE:
    case OP_CONCAT: return export_in_any_form(e, n);
    default: error_set(&d->error, GESSO_UNSUPPORTED, "%s (%s) cannot be exported", n->name, op_name(n->op)); break;
    }
    return (exported){"", "", "", ""};
}

static const char *draw_sample(const exporting *e, const char *moments, int64_t channels) {
    draft *d = e->draft;
    const char *mean = sliced(e, moments, 1, 0, channels), *spread = sliced(e, moments, 1, channels, 2 * channels);
    const char *least = scalar(e, ONNX_FLOAT, -30), *most = scalar(e, ONNX_FLOAT, 20);
    spread = NODE(d, "Clip", OF(spread, least, most));
    spread = NODE(d, "Exp", OF(NODE(d, "Mul", OF(spread, scalar(e, ONNX_FLOAT, 0.5)))));
    return NODE(d, "Add", OF(mean, NODE(d, "Mul", OF(spread, NODE(d, "RandomNormalLike", OF(mean))))));
}

static void export_output(exporting *e, const graph_output *output) {
    draft *d = e->draft;
    shape dims = e->graph->nodes[output->node].type.shape;
    const char *name = e->style.samples ? "latent_sample" : output->name, *x = rows_of(e, output->node);
    const char *axes[MAX_RANK] = {"batch", dims.rank == 3 ? "sequence" : NULL};
    for (int axis = 2; dims.rank == 4 && axis < 4; axis++)
        axes[axis] = arena_format(&d->memory, &d->error, "%s_%s", name, axis == 2 ? "height" : "width");
    if (e->style.samples) {
        dims.dims[1] /= 2;
        x = draw_sample(e, x, dims.dims[1]);
    }
    draft_node(d, e->style.half ? "Cast" : "Identity", OF(x),
               (attribute[]){e->style.half ? INT("to", ONNX_FLOAT) : (attribute){0}, {0}}, name);
    draft_port(d, false, name, ONNX_FLOAT, &dims, axes);
}

void onnx_export(draft *d, const graph *g, const exported_input *inputs, const checkpoint *weights,
                 export_style style) {
    exporting e = {d, g, weights, style, arena_alloc(&d->memory, g->node_count, sizeof(exported), &d->error)};
    if (!e.values) return;
    for (int i = 0; i < g->input_count; i++)
        draft_port(d, true, g->nodes[1 + i].name, inputs[i].data_type, &g->nodes[1 + i].type.shape, inputs[i].axes);
    for (node_id id = 1; id < g->node_count; id++) {
        const node *n = &g->nodes[id];
        d->layer = n->name;
        exported *v = &e.values[id];
        *v = export_node(&e, n);
        v->sized_like = v->planes ? v->planes : e.values[n->in[0]].sized_like;
    }
    d->layer = NULL;
    // Pipelines take the outputs by their places in transformers' results, where a projected text embedding is first.
    for (int i = 0; i < g->output_count; i++)
        if (same_string(g->outputs[i].name, "text_embeds")) export_output(&e, &g->outputs[i]);
    for (int i = 0; i < g->output_count; i++)
        if (!same_string(g->outputs[i].name, "text_embeds")) export_output(&e, &g->outputs[i]);
}
