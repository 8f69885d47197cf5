// Networks whose graphs come from ONNX. A pipeline's part takes and gives what the native one does, whatever its file's
// types, ranks and batch are.
#pragma once

#include "models/imported/onnx_roles.h"
#include "models/networks/clip.h"
#include "models/networks/controlnet.h"
#include "models/networks/vae.h"
#include "onnx/import.h"

struct imported_part {
    const onnx_model *graph;
    part_id id;
    int pixels_per_cell;
};

// Any graph, with the inputs and outputs that it states.
bool imported_describe(const imported_part *p, network *n, gesso_error *err);
// Makes a part's network, as described natively, build from the graph.
void imported_replace(const imported_part *p, network *n);

// `given` is by role. Gives all of the file's outputs, or NULL after an error.
const tensor *imported_outputs(scope root, const imported_part *p, const tensor *given, onnx_feed *feed);
int last_state_output(const onnx_model *graph);
bool has_noise(const onnx_model *graph);

// As unet and controlnet.
tensor imported_unet(scope m, const unet_config *c, const unet_inputs *in, const unet_features *residuals);
unet_features imported_controlnet(scope m, const controlnet_config *c, const unet_inputs *in, tensor hint);
