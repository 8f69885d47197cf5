// Files spell the same weight in several ways. Networks are built with diffusers' current names alone.
#pragma once

#include "models/sources/name_map.h"

// For the spellings that do not depend on the rest of the file: those of older and newer diffusers and transformers.
weight_name canonical_name(part_id part, const char *name);
// Adds every tensor of `from`, which are one component's, to `to` under its canonical name, whatever their dialect.
// OpenCLIP's fused projections become three views, and its text_projection a transposed one.
bool translate_names(part_id part, const checkpoint *from, checkpoint *to, gesso_error *err);
// The same for one tensor, with a map from the original names.
bool translate_name(const name_map *names, part_id part, const char *name, const tensor_view *view, checkpoint *to,
                    gesso_error *err);
// Whether the part's weight files often hold a tensor of this canonical name that the part may have no use for.
bool is_spare_weight(part_id part, const char *name);
