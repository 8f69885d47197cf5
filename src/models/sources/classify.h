// Tells what a weight file is for, from its tensors' names and shapes.
#pragma once

#include "models/family.h"
#include "models/sources/components.h"

typedef struct {
    const char *kind;       // one word, for programs
    const char *title;      // such as "a LoRA"
    const char *advice;     // where it belongs; NULL for what opens as a model
    const family *made_for; // of an add-on, where its shapes tell
} file_role;

file_role classify(const checkpoint *file);
// Fails, saying what the file is and where it belongs.
bool refuse_role(const file_role *role, gesso_error *err);
