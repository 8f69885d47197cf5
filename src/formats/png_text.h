// What a PNG says of itself, without its pixels.
#pragma once

#include "base/text.h"

typedef struct {
    int width, height;
    text parameters; // valid UTF-8; empty if the picture has none
} png_facts;

// Fills in zeroed facts. Free their text whatever happens.
bool png_describe(bytes file, png_facts *facts, gesso_error *err);
