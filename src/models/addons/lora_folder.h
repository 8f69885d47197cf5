// Finds the LoRA that a prompt names.
#pragma once

#include "base/arena.h"

// By its file's name, perhaps with its subfolders; then by that in any letter case; then by the name that its trainer
// gave it, which A1111 prefers to write. Fails with GESSO_NOT_FOUND.
const char *lora_in_folder(const char *folder, const char *name, arena *memory, gesso_error *err);
