// YAML, as JSON values.
#pragma once

#include "formats/json.h"

// Reads the first document. Aliases and merge keys are followed; tags are ignored, so nothing is ever run.
json_t *yaml_read(bytes file, const char *name, gesso_error *err);
