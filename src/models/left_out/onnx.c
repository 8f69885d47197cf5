// In place of src/onnx and of what builds on it, where GESSO_ONNX is off.
#include "models/convert/convert.h"
#include "models/imported/imported.h"
#include "models/imported/onnx_documents.h"

static bool refuse(gesso_error *err) {
    return FAIL(err, GESSO_UNSUPPORTED, "this gesso was built without ONNX (GESSO_ONNX=OFF)");
}

onnx_model *onnx_open(bytes file, data_files files, gesso_error *err) {
    return NULL_AFTER(refuse(err));
}

bool write_onnx(const model *m, const gesso_convert_options *options, const char *path, const observer *o,
                gesso_error *err) {
    return refuse(err);
}

void onnx_close(onnx_model *m) {}

// The rest needs a graph that has opened, and is here for the linker.

bool onnx_list_weights(const onnx_model *m, data_files files, checkpoint *to, gesso_error *err) {
    return refuse(err);
}

bool onnx_describe(onnx_model *m, text *out, gesso_error *err) {
    return refuse(err);
}

bool make_onnx_documents(model_source *s, gesso_error *err) {
    return refuse(err);
}

bool give_native_names(onnx_model *graph, part_id part, gesso_error *err) {
    return refuse(err);
}

bool imported_describe(const imported_part *p, network *n, gesso_error *err) {
    return refuse(err);
}

void imported_replace(const imported_part *p, network *n) {}

bool onnx_fix_axis(onnx_model *m, const char *name, int64_t size) {
    return false;
}

part_id recognise_part(const onnx_model *graph) {
    return PART_NETWORK;
}

int count_residual_inputs(const onnx_model *graph) {
    return 0;
}

tensor imported_unet(scope m, const unet_config *c, const unet_inputs *in, const unet_features *residuals) {
    return (tensor){0};
}

unet_features imported_controlnet(scope m, const controlnet_config *c, const unet_inputs *in, tensor hint) {
    return (unet_features){0};
}
