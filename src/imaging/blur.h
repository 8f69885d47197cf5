#pragma once

#include "imaging/raster.h"

// In place, as Pillow's GaussianBlur does it: three box filters each way, so a wide blur costs no more than a slight
// one.
bool raster_blur(const raster *r, float deviation, gesso_error *err);
