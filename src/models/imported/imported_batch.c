// Feeds a part's graph what it was exported to take. One with a fixed batch is built once for each share of the rows.
#include "models/imported/imported.h"

#include "ir/general.h"

static bool shares_axis(const onnx_port *a, const onnx_port *b) {
    return a->shape.rank && a->dims[0]->dim_param && b->dims[0]->dim_param &&
           same_string(a->dims[0]->dim_param, b->dims[0]->dim_param);
}

static int rows_at_once(const imported_part *p, const tensor *given) {
    const onnx_port *timestep = input_with_role(p->graph, p->id, INPUT_TIMESTEP);
    const int fixed = fixed_size(input_with_role(p->graph, p->id, INPUT_MAIN), 0);
    if (fixed) return fixed;
    // Tracing unrolls sliced attention for the batch that it saw, which is two, and leaves any further rows zero.
    const bool unrolled = !is_text_encoder(p->id) && onnx_count_nodes(p->graph, "ScatterND");
    const bool one_time = timestep && (!timestep->shape.rank || fixed_size(timestep, 0) == 1);
    if (one_time && count_of(given[INPUT_TIMESTEP]) > 1) return 1;
    return unrolled ? (int)min64(2, dim(given[INPUT_MAIN], 0)) : dim(given[INPUT_MAIN], 0);
}

// Past the end, the last row comes again.
static tensor share_of(tensor x, int first, int rows) {
    const int end = (int)min64((int64_t)first + rows, dim(x, 0));
    const tensor some = end - first == dim(x, 0) ? x : slice(x, 0, first, end);
    return end - first == rows ? some : concat(some, repeat(slice(x, 0, end - 1, end), rows - (end - first)), 0);
}

// For an input that is given nothing. A mask has a one for each token; all else broadcasts.
static tensor filled(tensor like, const onnx_port *port, int value, int rows) {
    shape s = port->shape;
    const bool is_mask = value && s.rank == 2;
    const shape free_sizes = is_mask ? SHAPE(rows, dim(like, 1)) : (shape){0};
    for (int axis = 0; axis < s.rank; axis++)
        if (s.dims[axis] < 0) s.dims[axis] = shape_dim(&free_sizes, axis);
    return expand(integer_in(like, value), s);
}

// A graph may add a residual to tokens, where one that only broadcasts will not do. Each level halves, rounding up.
static tensor at_full_size(const imported_part *p, tensor residual, int index, tensor sample, int rows) {
    const int levels = (int)min64(onnx_count_nodes(p->graph, "Resize") + 1, MAX_LEVELS);
    const int skips = count_residual_inputs(p->graph) - 1;
    if (dim(residual, 2) * dim(residual, 3) != 1 || skips < levels || skips % levels) return residual;
    const int64_t shrink = 1 << min64(index / (skips / levels), levels - 1);
    return expand(residual,
                  SHAPE(rows, dim(residual, 1), ceil_div(dim(sample, 2), shrink), ceil_div(dim(sample, 3), shrink)));
}

static tensor feed_input(const imported_part *p, int index, const tensor *given, int first, int rows) {
    const onnx_port *port = &p->graph->inputs[index];
    const input_role role = role_of_input(p->graph, p->id, index);
    const tensor main = given[INPUT_MAIN];
    tensor x = role < INPUT_UNKNOWN ? given[role] : NO_TENSOR;
    if (!x.builder && (role < INPUT_ONES || role == INPUT_UNKNOWN)) {
        if (builder_ok(main.builder))
            error_set(&main.builder->error, GESSO_UNSUPPORTED, "gesso has nothing to give its input %s",
                      port->value->name);
        return (tensor){main.builder, 0};
    }
    if (!x.builder)
        x = filled(main, port, role == INPUT_ONES, rows);
    else if (dim(x, 0) > 1)
        x = share_of(x, first, rows);
    else if (fixed_size(port, 0) == rows || shares_axis(port, input_with_role(p->graph, p->id, INPUT_MAIN)))
        x = repeat(x, rows);
    if (role >= INPUT_RESIDUALS) x = at_full_size(p, x, (int)role - INPUT_RESIDUALS, main, rows);
    if (role == INPUT_TIMESTEP && (!port->shape.rank || fixed_size(port, 0) == 1) && count_of(x) > 1 &&
        builder_ok(x.builder))
        error_set(&x.builder->error, GESSO_INVALID_ARGUMENT, "it was exported to take one timestep for all its rows");
    if (!port->shape.rank) x = reshape(x, (shape){0});
    // A timestep stays a float where the file has an integer: the graph only casts it, and samplers need the fraction.
    return dtype_is_float(port->dtype) && !is_float(x) ? unary(FN_TO_FLOAT, x) : x;
}

const tensor *imported_outputs(scope root, const imported_part *p, const tensor *given, onnx_feed *feed) {
    const onnx_model *g = p->graph;
    builder *b = root.builder;
    if (builder_ok(b) && (!input_with_role(g, p->id, INPUT_MAIN) ||
                          input_with_role(g, p->id, INPUT_MAIN)->shape.rank != rank_of(given[INPUT_MAIN])))
        error_set(&b->error, GESSO_UNSUPPORTED, "its first input is not that of a %s", PARTS[p->id].name);
    tensor *all = builder_ok(b) ? arena_alloc(&b->graph.memory, g->output_count, 2 * sizeof *all, &b->error) : NULL;
    if (!all) return NULL;
    tensor inputs[MAX_INPUTS], *some = all + g->output_count;
    const int batch = dim(given[INPUT_MAIN], 0), rows = rows_at_once(p, given);
    feed->inputs = inputs;
    for (int64_t first = 0; first < batch && builder_ok(b); first += rows) {
        for (int i = 0; i < g->input_count; i++) inputs[i] = feed_input(p, i, given, (int)first, rows);
        onnx_build(root, g, feed, some);
        for (int i = 0; i < g->output_count; i++) {
            const tensor kept = first + rows > batch ? slice(some[i], 0, 0, (int)(batch - first)) : some[i];
            all[i] = first ? concat(all[i], kept, 0) : kept;
        }
    }
    feed->inputs = NULL;
    return builder_ok(b) ? all : NULL;
}
