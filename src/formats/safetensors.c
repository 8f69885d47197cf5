#include "formats/safetensors.h"

#include "base/text.h"
#include "formats/json.h"

#include <inttypes.h>

enum { LENGTH_BYTES = 8 };

static const char *const TYPE_NAMES[DTYPE_COUNT] = {
    [DTYPE_F32] = "F32", [DTYPE_F16] = "F16", [DTYPE_BF16] = "BF16", [DTYPE_F64] = "F64",
    [DTYPE_I8] = "I8",   [DTYPE_I32] = "I32", [DTYPE_I64] = "I64",   [DTYPE_BOOL] = "BOOL",
};

static dtype type_named(const char *name) {
    for (dtype type = DTYPE_NONE + 1; type < DTYPE_COUNT; type++)
        if (same_string(TYPE_NAMES[type], name)) return type;
    return DTYPE_NONE;
}

static bool refuse_cut_off(bytes file, uint64_t needed, gesso_error *err) {
    return FAIL(err, GESSO_BAD_FILE, "the file is cut off: it has %zu bytes, but needs %" PRIu64 ". Download it again",
                file.size, needed);
}

static bool read_entry(json_t *entry, tensor_type *type, json_int_t *begin, json_int_t *end) {
    const char *type_name;
    json_t *dims;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &type_name, "shape", &dims, "data_offsets", begin, end) != 0)
        return false;
    *type = (tensor_type){.dtype = type_named(type_name)};
    if (!json_to_shape(dims, &type->shape) || *begin < 0 || *end < *begin) return false;
    return type->dtype == DTYPE_NONE || (size_t)(*end - *begin) == type_bytes(type);
}

static bool read_entries(checkpoint *c, json_t *header, bytes file, uint64_t start, gesso_error *err) {
    uint64_t needed = start;
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry) {
        if (same_string(name, "__metadata__")) continue;
        tensor_view view;
        json_int_t begin, end;
        if (!read_entry(entry, &view.type, &begin, &end))
            return FAIL(err, GESSO_BAD_FILE, "the header's entry for %s is damaged", name);
        if (start + end > needed) needed = start + end;
        if (needed > file.size) continue;
        view.data = (void *)(file.data + start + begin);
        if (!checkpoint_add(c, name, &view, err)) return false;
    }
    return needed <= file.size || refuse_cut_off(file, needed, err);
}

bool safetensors_read(checkpoint *c, bytes file, gesso_error *err) {
    if (file.size < LENGTH_BYTES) return refuse_cut_off(file, LENGTH_BYTES, err);
    const uint64_t length = read_little_endian(file.data, LENGTH_BYTES);
    if (length > MAX_JSON_BYTES) return FAIL(err, GESSO_BAD_FILE, "its header is over the limit of 100 MB");
    if (LENGTH_BYTES + length > file.size) return refuse_cut_off(file, LENGTH_BYTES + length, err);
    json_t *header = json_read_object((bytes){file.data + LENGTH_BYTES, length}, "its header", err);
    const bool ok = header && read_entries(c, header, file, LENGTH_BYTES + length, err);
    json_decref(header);
    return ok;
}
