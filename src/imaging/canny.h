#pragma once

#include "imaging/raster.h"

// Replaces a picture with its edges, white on black. They are those of OpenCV's Canny, on which the ControlNets for
// edges were trained: an edge starts where the gradient is above `high`, and goes on while it is above `low`.
bool trace_edges(const raster *picture, int low, int high, gesso_error *err);
