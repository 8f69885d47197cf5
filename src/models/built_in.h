// Data that the build puts into the library.
#pragma once

#include "base/common.h"

typedef struct {
    const char *name;
    const uint8_t *start, *end;
} built_in_file;

// Each list ends with a NULL name.
extern const built_in_file clip_vocabulary_files[], demo_model_files[];

static inline bytes built_in_content(const built_in_file *file) {
    return (bytes){file->start, (size_t)(file->end - file->start)};
}
