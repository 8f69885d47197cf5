// GGUF, versions 2 and 3.
#pragma once

#include "formats/checkpoint.h"

bool gguf_read(checkpoint *c, bytes file, gesso_error *err);
