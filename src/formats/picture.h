// Pictures on disk.
#pragma once

#include "base/error.h"

// Whether the name asks for a kind of picture that can be written.
bool picture_check_name(const char *path, gesso_error *err);
// Writes RGB pixels. `parameters` is valid UTF-8, or NULL.
bool picture_write(const char *path, const uint8_t *pixels, int width, int height, const char *parameters,
                   gesso_error *err);
