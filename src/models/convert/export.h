// A model's weights on their way into a file for other tools.
#pragma once

#include "models/model.h"

// Adds the weights of a component under their canonical names, in the shapes that PyTorch gives them. `original` asks
// for the shapes of the original code, whose VAE attends with convolutions.
bool export_component(const model *m, part_id component, bool original, checkpoint *to, gesso_error *err);
bool has_component(const model *m, part_id component);
// The only component that the model has, or PART_COUNT.
part_id lone_component(const model *m);

// A tensor that is put together when it is written: the rows of the pieces in turn, or zeros if there are none.
// The pieces are views that may be evicted.
enum { MAX_PIECES = 3 };
bool add_joined(checkpoint *to, const char *name, shape s, const tensor_view *pieces, int count, gesso_error *err);
