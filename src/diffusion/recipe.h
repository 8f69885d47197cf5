// How a picture was made, written down as A1111's "parameters" text.
#pragma once

#include "base/text.h"
#include "diffusion/request.h"
#include "models/addons/lora_stack.h"

// Hashes that are not known are left out.
typedef struct {
    hashed_file model, vae;
    const lora_list *loras;
} recipe_files;

// For a request that has run.
void recipe_write(const request *r, const model *m, const recipe_files *files, text *out);
