// What any file is.
#include "api/api.h"

#include "formats/file_kind.h"
#include "formats/npy.h"
#include "formats/picture.h"
#include "models/sources/classify.h"

#include <stdlib.h>

typedef struct {
    gesso_file_info public;
    arena memory;
} file_record;

static void set_shape(gesso_file_info *info, const shape *s) {
    info->rank = s->rank;
    memcpy(info->shape, s->dims, s->rank * sizeof *s->dims);
}

static bool identify_picture(bytes file, file_record *r, gesso_error *err) {
    picture_facts facts = {0};
    r->public = (gesso_file_info){"picture", "a picture", .container = codec_of_content(file)->name};
    bool ok = picture_describe(file, &facts, err);
    set_shape(&r->public, &SHAPE(facts.height, facts.width));
    if (ok && facts.parameters.length) {
        r->public.title = "a generated picture";
        ok = (r->public.parameters = arena_copy(&r->memory, facts.parameters.chars, facts.parameters.length, err));
    }
    text_free(&facts.parameters);
    return ok;
}

static bool identify_array(bytes file, file_record *r, gesso_error *err) {
    tensor_type type;
    if (!npy_describe(file, &type, err)) return false;
    r->public = (gesso_file_info){"array",
                                  "a NumPy array",
                                  .container = "npy",
                                  .tensors = 1,
                                  .values = shape_count(&type.shape),
                                  .precision = dtype_name(type.dtype)};
    set_shape(&r->public, &type.shape);
    return true;
}

static bool describe_weights(const checkpoint *c, file_record *r, gesso_error *err) {
    const file_role role = classify(c);
    gesso_file_info *info = &r->public;
    *info = (gesso_file_info){role.kind, role.title, !role.advice, c->container, .tensors = c->count};
    double values[DTYPE_COUNT] = {0}, total = 0;
    dtype commonest = DTYPE_NONE;
    for (const named_tensor *t = c->tensors; t < c->tensors + c->count; t++) {
        const dtype type = t->view.type.dtype;
        const double count = (double)element_count(&t->view);
        total += count;
        values[type] += count;
        if (values[type] > values[commonest]) commonest = type;
        if (same_string(role.kind, "embedding") && t->view.type.shape.rank) set_shape(info, &t->view.type.shape);
    }
    info->values = total < 0x1p62 ? (int64_t)total : INT64_MAX;
    info->precision = dtype_name(commonest);
    if (!role.made_for) return true;
    info->family = role.made_for->name;
    return (info->title = arena_format(&r->memory, err, "%s for %s", role.title, role.made_for->title));
}

static bool identify(bytes file, const char *path, file_record *r, gesso_error *err) {
    const file_kind kind = file_kind_of(file);
    if (kind == FILE_NPY) return identify_array(file, r, err) || FAIL_WITHIN(err, "%s", path);
    if (kind == FILE_PICTURE) return identify_picture(file, r, err) || FAIL_WITHIN(err, "%s", path);
    if (kind == FILE_ENGINE) r->public = (gesso_file_info){"engine", "an engine", true, "gesso"};
    if (kind == FILE_ONNX) r->public = (gesso_file_info){"onnx", "an ONNX graph", true, "onnx"};
    if (r->public.kind) return true;
    checkpoint c = {0};
    const bool ok = checkpoint_read(&c, file, path, err) && describe_weights(&c, r, err);
    checkpoint_free(&c);
    return ok;
}

gesso_status gesso_identify(const char *path, gesso_file_info **info, gesso_error *error) {
    gesso_error err;
    bytes file = {0};
    file_record *r = NULL;
    const bool ok = require(path, "path", &err) && require(info, "place for the result", &err) &&
                    file_map(path, &file, &err) && (r = allocate(1, sizeof *r, &err)) && identify(file, path, r, &err);
    file_unmap(file);
    if (!ok) gesso_file_info_free((gesso_file_info *)r);
    if (info) *info = ok ? &r->public : NULL;
    return conclude(ok, &err, error);
}

void gesso_file_info_free(gesso_file_info *info) {
    if (!info) return;
    arena_free(&((file_record *)info)->memory);
    free(info);
}
