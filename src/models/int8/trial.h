// One linear layer in int8 beside itself in float.
#pragma once

#include "models/int8/calibration.h"
#include "runtime/weights.h"

enum { SAMPLE_ROWS = 48 };

// Given the layer's ranges, fills in the share of smoothing that does best on the sample, and its error.
bool try_in_int8(const device *cpu, const weight_set *set, const stored_weight *w, const tensor_view *sample,
                 calibrated_layer *result, gesso_error *err);
