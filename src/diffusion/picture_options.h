// The part of a request that concerns the pictures and the further models that go into it.
#pragma once

#include "diffusion/request.h"

// Checks and completes all that needs no model.
bool picture_options_read(request *r, gesso_error *err);
// The mask as it was given, at the size of the picture; black if there are only margins.
bool request_mask(const request *r, raster *out, gesso_error *err);
// For a request that takes any size: takes that from its picture, where none was given.
bool picture_options_fit(request *r, gesso_error *err);
