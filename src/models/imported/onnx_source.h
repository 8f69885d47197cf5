// ONNX files and pipeline folders as sources.
#pragma once

#include "models/sources/source.h"

// For a source whose folder is open: whether it is to be read as ONNX. Weights of diffusers' own come first.
bool is_onnx_folder(const model_source *s);
bool onnx_folder_open(model_source *s, gesso_error *err);
// `name` is a file in the source's folder. It is the part that its inputs show it to be, or else a network.
bool onnx_file_open(model_source *s, const char *name, gesso_error *err);

// *graph is NULL for a part that is built from its config.
bool source_graph(model_source *s, part_id part, onnx_model **graph, gesso_error *err);
// The weights of a source's graph, under the names that they would have in the part `as`.
bool onnx_source_tensors(model_source *s, part_id part, part_id as, checkpoint *to, gesso_error *err);
