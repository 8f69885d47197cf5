// Kernels that a file stores as integers, or rounds to them on their way to a layer.
#pragma once

#include "onnx/model.h"

bool is_integer_product(const onnx_node *n);
// The stored tensor behind the kernel `v` of a node, if that is quantised in a way that is known beforehand.
onnx_value *find_quantised(const onnx_node *user, onnx_value *v, quantisation *q);
// The least and the greatest integer that a QuantizeLinear gives. False unless they have 8 bits.
bool level_range(const onnx_node *quantise, float *least, float *most);
// Turns a view of the stored tensor into one of the weights that it stands for.
bool dequantised_view(const onnx_model *m, const quantisation *q, data_files files, checkpoint *owner,
                      tensor_view *view, gesso_error *err);
