// Named tensors in mapped files, whatever their container.
#pragma once

#include "base/map.h"
#include "base/tensor.h"

enum { MAX_TENSORS = 1000000 };

typedef struct {
    const char *name;
    tensor_view view; // DTYPE_NONE for a number type that gesso does not read
} named_tensor;

// A zeroed checkpoint is an empty one. It does not own the files.
typedef struct {
    named_tensor *tensors;
    int count;
    map by_name;
    arena memory;
} checkpoint;

bool checkpoint_add(checkpoint *c, const char *name, const tensor_view *view, gesso_error *err);
const named_tensor *checkpoint_find(const checkpoint *c, const char *name);
void checkpoint_free(checkpoint *c);

// Adds the tensors of a weight file. The container is told from the content.
bool checkpoint_read(checkpoint *c, bytes file, const char *path, gesso_error *err);
