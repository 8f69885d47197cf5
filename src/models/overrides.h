// Edits a model's documents by what the caller, an original config, or the file's own markers say, in that order of
// precedence.
#pragma once

#include "models/model.h"

// `asked` is the preset that the options name, or NULL. May set *clip_skip, if it is 0.
bool apply_overrides(model *m, const model_options *o, const preset *asked, int *clip_skip, gesso_error *err);
// Records a prediction_type and how it is known, and what follows from it.
bool set_prediction(model *m, const char *prediction, const char *evidence, gesso_error *err);
