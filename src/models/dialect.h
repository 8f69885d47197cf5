// Files spell the same weight in several ways. Networks are built with diffusers' current names alone.
#pragma once

#include "formats/checkpoint.h"
#include "models/parts.h"

typedef struct {
    char chars[256];
} weight_name;

weight_name canonical_name(part_id part, const char *name);
// Adds every tensor of `from` to `to`, under its canonical name.
bool translate_names(part_id part, const checkpoint *from, checkpoint *to, gesso_error *err);
// Whether the part's usual weight file holds a tensor of this canonical name that the part may have no use for.
bool is_spare_weight(part_id part, const char *name);
