// Watches a model's linear layers as they run in float, and then tries each in int8 on a sample of what it saw.
#pragma once

#include "models/model.h"

typedef struct calibrator calibrator;

// Gives the target a back end that is the CPU's, but shows the calibrator each layer's input.
calibrator *calibrator_create(target *t, gesso_error *err);
void calibrator_destroy(calibrator *c);
// From now on. The model must outlive any use of the calibrator.
bool calibrator_watch(calibrator *c, const model *m, gesso_error *err);
bool calibrator_save(calibrator *c, const char *path, const observer *o, gesso_calibration_callback on_layer,
                     void *user, gesso_error *err);
