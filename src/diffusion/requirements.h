// What text to image asks of a model.
#pragma once

#include "models/model.h"

bool picture_needs(const model *m, part_id id);
// Whether the model has every part that a picture needs, and they fit each other.
bool check_paints(const model *m, gesso_error *err);
