// The step of opening a model that gathers its documents from its sources, edits them, and reads the configs.
#pragma once

#include "models/model.h"

// `only` is the one part that is asked for, or PART_COUNT. The family and the preset are those that the options name.
bool model_read_documents(model *m, const model_options *o, part_id only, const family *f, const preset *p,
                          gesso_error *err);
