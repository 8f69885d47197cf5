// An ONNX graph that is no part of a pipeline.
#include "models/imported/imported.h"

// What a free axis is taken to be where no one says: in `inspect` and `bench`.
enum { USUAL_SIDE = 224, USUAL_LENGTH = 128 };

static void build(scope root, const void *settings, const tensor *inputs) {
    const onnx_model *g = ((const imported_part *)settings)->graph;
    builder *b = root.builder;
    tensor *outputs = builder_ok(b) ? arena_alloc(&b->graph.memory, g->output_count, sizeof *outputs, &b->error) : NULL;
    if (!outputs) return;
    onnx_build(root, g, &(onnx_feed){inputs}, outputs);
    for (int i = 0; i < g->output_count; i++) {
        const bool counts = node_of(outputs[i])->type.dtype == DTYPE_I32 && !dtype_is_float(g->outputs[i].dtype);
        builder_output_as(g->outputs[i].value->name, outputs[i], counts ? g->outputs[i].dtype : DTYPE_NONE);
    }
}

// The axis whose size an input's first layer tells, or -1.
static int width_axis_of(const onnx_node *layer, int rank) {
    if (!layer || layer->kernel->role == ROLE_CONSTANT) return -1;
    return layer->kernel->shape.rank == 4 || rank == 4 ? 1 : rank - 1;
}

static int usual_size(int axis, int rank) {
    if (axis == 0) return 1;
    return rank == 4 ? USUAL_SIDE : USUAL_LENGTH;
}

static port describe_input(const onnx_model *g, const onnx_port *input) {
    const onnx_node *layer = onnx_first_layer(g, input->value);
    const bool is_table = layer && layer->kernel->role == ROLE_CONSTANT;
    const int rank = input->shape.rank, width_axis = width_axis_of(layer, rank);
    port p = {input->value->name,
              dtype_is_float(input->dtype) ? DTYPE_F32 : DTYPE_I32,
              input->shape,
              .stated = input->dtype,
              .is_shape_tensor = input->value->decides,
              .usual = input->shape};
    if (is_table && !p.is_shape_tensor && p.dtype == DTYPE_I32 && onnx_holds_integers_of(layer->in[1], input->value))
        p.index_limit = width_taken(g, input);
    for (int axis = 0; axis < rank; axis++) {
        if (input->shape.dims[axis] >= 0) continue;
        p.shape.dims[axis] = ANY_SIZE;
        p.axis_names[axis] = input->dims[axis]->dim_param;
        p.usual.dims[axis] = axis == width_axis ? width_taken(g, input) : usual_size(axis, rank);
    }
    return p;
}

bool imported_describe(const imported_part *p, network *n, gesso_error *err) {
    *n = (network){.build = build, .config = p, .pixels_per_cell = 1, .rows_per_picture = 1, .takes_any_number = true};
    if (p->graph->input_count > MAX_INPUTS)
        return FAIL(err, GESSO_UNSUPPORTED, "gesso does not take a graph of over %d inputs", MAX_INPUTS);
    for (int i = 0; i < p->graph->input_count; i++)
        network_add_input(n, describe_input(p->graph, &p->graph->inputs[i]));
    return true;
}
