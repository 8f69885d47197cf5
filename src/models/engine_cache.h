// A folder of engines that are compiled on first use. Several processes can share it.
#pragma once

#include "models/model.h"

// Gives the engine for a model that has just been opened, compiling it if the folder has none that is up to date.
model *engine_cache_open(const model *m, const char *cache_folder, int threads, const observer *o, gesso_error *err);
