#pragma once

#include "formats/checkpoint.h"

// Checks every tensor's extent against the file before adding it.
bool safetensors_read(checkpoint *c, bytes file, gesso_error *err);
