// A model's ControlNets: where each comes from, and whether it suits a UNet.
#pragma once

#include "models/model.h"

// Takes the ControlNets that the options name, in place of the model's own.
bool open_control_sources(model *m, const model_options *o, const source_options *how, gesso_error *err);
// Brings each ControlNet's config into the model's documents, and reads it.
bool read_control_configs(model *m, const model_options *o, gesso_error *err);
// `owner` may be `m`.
bool check_control_fits(const model *owner, part_id id, const model *m, gesso_error *err);
