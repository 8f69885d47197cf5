// The two-way map between the original names (LDM's, SGM's and OpenCLIP's) and diffusers'.
//
// LDM numbers a UNet's blocks straight through, and a decoder's from the far end, so the map depends on the network's
// outline. That is read from the names at hand, whichever side they are on.
#pragma once

#include "models/parts.h"
#include "models/sources/names.h"

typedef enum { ORIGINAL, CANONICAL } naming;

// What ends in a dot stands for every name that begins so.
typedef struct {
    const char *as[2];
} name_pair;

typedef struct {
    name_pair *pairs;
    int count;
    const checkpoint *tensors;
    naming side; // of those tensors' names
    bool failed;
    gesso_error *err;
    arena memory;
} name_map;

// `tensors` are one component's, with no prefix. Free the map even after a failure.
bool name_map_build(name_map *m, part_id part, const checkpoint *tensors, naming side, gesso_error *err);
// Gives a name as the other side spells it. One that the map does not know stays as it is.
weight_name name_map_apply(const name_map *m, const char *name);
void name_map_free(name_map *m);
