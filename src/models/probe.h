// SD 2's single files look the same whether they predict noise or v. Their UNets answer differently.
#pragma once

#include "models/model.h"
#include "runtime/session.h"

// Runs the UNet once on a tiny input, if nothing else has told what it predicts.
bool probe_prediction(model *m, const session_options *options, gesso_error *err);
