// Calibration tables, as docs/int8.md describes them.
#pragma once

#include "base/map.h"
#include "runtime/quantise.h"

typedef struct {
    const char *part, *weight;
    int64_t inputs;
    smoothing smoothing;
    double error;
    bool in_int8;
} calibrated_layer;

// Zeroed, it is empty.
typedef struct {
    const char *path;
    uint64_t checksum;
    calibrated_layer *layers;
    int count;
    map by_name;
    arena memory;
} calibration_table;

bool calibration_read(calibration_table *t, const char *path, gesso_error *err);
void calibration_free(calibration_table *t);
// NULL if it has no such entry.
const calibrated_layer *calibration_find(const calibration_table *t, const char *part, const char *weight);
bool calibration_write(const calibrated_layer *layers, int count, const char *path, gesso_error *err);
