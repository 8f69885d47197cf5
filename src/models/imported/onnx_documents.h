// The configs of an ONNX pipeline's parts, as far as a pipeline reads them. Most folders have none, so they are
// measured.
#pragma once

#include "models/sources/source.h"

bool make_onnx_documents(model_source *s, gesso_error *err);
