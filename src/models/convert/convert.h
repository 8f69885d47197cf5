// Writes a model for other tools, with its VAE, its clip skip and its overrides baked in.
#pragma once

#include "models/model.h"

// Whether the clip skip can be baked in at all.
bool check_convertible(const model *m, gesso_error *err);
// `floats_as` is DTYPE_F32 or DTYPE_F16. The folder must be new or empty, and appears only once it is whole.
bool write_diffusers(const model *m, const char *path, dtype floats_as, const observer *o, gesso_error *err);
// Under the original names.
bool write_single_file(const model *m, const char *path, dtype floats_as, const observer *o, gesso_error *err);
bool write_onnx(const model *m, const gesso_convert_options *options, const char *path, const observer *o,
                gesso_error *err);

// The small files of the model as a diffusers folder.
bool gather_documents(const model *m, dtype floats_as, document_set *out, gesso_error *err);
