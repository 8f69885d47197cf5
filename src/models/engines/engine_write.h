// Writes a model as an engine, as docs/engine-format.md describes it.
#pragma once

#include "models/model.h"

// Packs and writes one weight at a time, so it needs little memory. `origin` marks a cached engine, and may be NULL.
bool engine_write(const model *m, const char *path, const char *origin, pool *threads, const observer *o,
                  gesso_error *err);
