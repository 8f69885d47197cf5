// Gathers the times of layers over several runs, and ranks them.
#pragma once

#include "cli.h"

typedef struct {
    char part[24], kind[32], name[128];
    label shape;
    double seconds, serial_seconds, flops, executed_flops; // the times are the least of any run
    int64_t pieces;
    int layers;
} profile_row;

typedef struct {
    profile_row *rows;
    size_t count, next; // a later run goes over the same rows
} layer_profile;

void profile_add(layer_profile *p, const gesso_layer *layer);
// Prints its tables unless --json was given, and frees the profile. `peak` is the machine's limit in operations a
// second.
json_t *profile_report(layer_profile *p, double peak, const settings *s);
