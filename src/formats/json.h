// JSON as Python writes it and as editors save it.
#pragma once

#include "base/tensor.h"

#include <jansson.h>

enum { MAX_JSON_BYTES = 100000000 };

// `name` is for messages. NaN becomes null, and Infinity a very large number.
json_t *json_read_object(bytes file, const char *name, gesso_error *err);
bool json_to_shape(const json_t *dims, shape *s);
json_t *json_from_shape(const shape *s);
