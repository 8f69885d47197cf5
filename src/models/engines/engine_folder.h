// A folder with an engine for each part, seen as one engine.
#pragma once

#include "models/sources/source.h"

// Leaves the source as it was if the folder holds no engine.
bool engine_folder_open(model_source *s, gesso_error *err);
