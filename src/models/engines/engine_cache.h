// A folder of engines that are compiled on first use. Several processes can share it.
#pragma once

#include "models/model.h"
#include "runtime/session.h"

// Gives the engine for a model that has just been opened, compiling it if the folder has none that is up to date.
model *engine_cache_open(model *m, const model_options *asked, const char *cache_folder, const session_options *options,
                         gesso_error *err);
