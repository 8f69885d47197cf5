// Finds a component's weights in a diffusers folder, whatever their variant, container and sharding.
#pragma once

#include "formats/checkpoint.h"
#include "formats/folder.h"

typedef struct {
    const char *subfolder; // ends in a slash, or is empty
    const char *stem;      // the usual file's name, up to the first dot
    dtype precision;       // picks among variants
} weights_wanted;

// Reads the best file, or every shard of it, and fetches no other.
bool read_weight_files(folder *f, const weights_wanted *wanted, const observer *o, checkpoint *tensors,
                       gesso_error *err);
