// How a picture was made, written down as A1111's "parameters" text.
#pragma once

#include "base/text.h"
#include "diffusion/request.h"

// For a request that has run.
void recipe_write(const request *r, const model *m, text *out);
