#include "api/api.h"

#include "models/convert/convert.h"

static const gesso_convert_options DEFAULTS = {.size = sizeof DEFAULTS};

void gesso_convert_options_defaults(gesso_convert_options *options, size_t size) {
    write_options(options, size, &DEFAULTS);
}

static bool convert(const gesso_model *m, const gesso_convert_options *o, const char *path, gesso_error *err) {
    if ((unsigned)o->format > GESSO_FORMAT_ONNX) return FAIL(err, GESSO_INVALID_ARGUMENT, "no such format");
    if (o->format != GESSO_FORMAT_ONNX && (o->opset || o->no_optimize || o->attention_slicing || o->part))
        return FAIL(err, GESSO_INVALID_ARGUMENT, "a part, an opset, attention slicing and no_optimize are for ONNX");
    if ((unsigned)o->precision > GESSO_PRECISION_FP16)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "a model is converted in fp32 or fp16");
    if (!model_check_output(m->model, path, false, err) || !check_convertible(m->model, err)) return false;
    // What is written has no checksums, so damage must not pass into it.
    if (!verify_parts(m->model, err)) return false;
    const observer *to = &m->options.observer;
    const dtype floats_as = o->precision == GESSO_PRECISION_FP16 ? DTYPE_F16 : DTYPE_F32;
    if (o->format == GESSO_FORMAT_ONNX) return write_onnx(m->model, o, path, to, err);
    if (o->format == GESSO_FORMAT_DIFFUSERS) return write_diffusers(m->model, path, floats_as, to, err);
    return write_single_file(m->model, path, floats_as, to, err);
}

gesso_status gesso_convert(gesso_model *m, const gesso_convert_options *options, const char *path, gesso_error *error) {
    gesso_error err;
    gesso_convert_options o = DEFAULTS;
    return conclude(require(m, "model", &err) && require(path, "path", &err) && read_options(&o, options, &err) &&
                        convert(m, &o, path, &err),
                    &err, error);
}
