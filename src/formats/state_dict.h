// Finds and names the tensors among whatever else a PyTorch file holds.
#pragma once

#include "formats/checkpoint.h"
#include "formats/torch_tensor.h"

bool state_dict_read(checkpoint *c, const pickle *p, const torch_storages *storages, gesso_error *err);
