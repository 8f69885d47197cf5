// What an ONNX graph's inputs, outputs and weights are to a pipeline.
#pragma once

#include "models/networks/unet.h"
#include "models/parts.h"
#include "models/sources/names.h"
#include "onnx/model.h"

#define ONNX_FILE "model.onnx"

typedef enum {
    INPUT_MAIN, // the ids, the sample or the latents
    INPUT_TIMESTEP,
    INPUT_CONDITIONS,
    INPUT_HINT = INPUT_CONDITIONS + CONDITION_COUNT,
    INPUT_ONES, // a ControlNet's scale, which gesso applies itself, or a mask that hides no token
    INPUT_UNUSED,
    INPUT_RESIDUALS,
    INPUT_UNKNOWN = INPUT_RESIDUALS + MAX_FEATURES,
} input_role;

// By its name, or else by its rank.
input_role role_of_input(const onnx_model *graph, part_id part, int input);
// NULL if it has none.
const onnx_port *input_with_role(const onnx_model *graph, part_id part, input_role role);
int count_residual_inputs(const onnx_model *graph);
// -1 if it has none of that name.
int output_named(const onnx_model *graph, const char *name);
// The size that an input's axis is fixed at, or 0. The port may be NULL.
int fixed_size(const onnx_port *port, int axis);
// The size of the axis that the first layer after an input takes, or the rows of the table that it indexes; or 0.
int width_taken(const onnx_model *graph, const onnx_port *port);

// For a file that comes without a folder to say so. PART_NETWORK unless its inputs have a part's usual names.
part_id recognise_part(const onnx_model *graph);
// Takes the names of wrappers off the front of a part's weights, which leaves diffusers' own.
bool give_native_names(onnx_model *graph, part_id part, gesso_error *err);
