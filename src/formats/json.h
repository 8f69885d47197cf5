// JSON as Python writes it and as editors save it.
#pragma once

#include "base/tensor.h"
#include "formats/limits.h"

#include <jansson.h>

// Any value, in UTF-8. NaN becomes null, and Infinity a very large number.
json_t *json_parse(const char *chars, size_t length, gesso_error *err);
// The same, of a file that holds an object. `name` is for messages.
json_t *json_read_object(bytes file, const char *name, gesso_error *err);
// These two give NULL only for want of memory. The second's result is for free().
json_t *json_literal(const char *valid);
char *json_print(const json_t *value, size_t flags);

// These take over the value. If it is NULL, or memory runs out, the container is freed and becomes NULL for good.
void json_insert(json_t **list, size_t index, json_t *value);
void json_push(json_t **list, json_t *value);
void json_put(json_t **object, const char *key, json_t *value);

bool json_to_shape(const json_t *dims, shape *s);
json_t *json_from_shape(const shape *s);
