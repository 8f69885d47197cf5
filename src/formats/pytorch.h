// What torch.save writes, whatever the extension.
#pragma once

#include "formats/checkpoint.h"

// A zip archive of a pickle and a file for each storage.
bool pytorch_read_zip(checkpoint *c, bytes file, gesso_error *err);
// Before PyTorch 1.6: five pickles, and then the storages.
bool pytorch_read_older(checkpoint *c, bytes file, gesso_error *err);
