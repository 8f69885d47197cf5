#include "onnx/stored.h"

#include <errno.h>
#include <stdlib.h>

static const struct {
    const char *name;
    int size;
    dtype dtype;
} TYPES[] = {
    {"undefined"},
    {"fp32", 4, DTYPE_F32},
    {"uint8", 1, DTYPE_U8},
    {"int8", 1, DTYPE_I8},
    {"uint16", 2},
    {"int16", 2},
    {"int32", 4, DTYPE_I32},
    {"int64", 8, DTYPE_I64},
    {"string"},
    {"bool", 1, DTYPE_BOOL},
    {"fp16", 2, DTYPE_F16},
    {"fp64", 8, DTYPE_F64},
    {"uint32"},
    {"uint64"},
    {"complex64"},
    {"complex128"},
    {"bf16", 2, DTYPE_BF16},
};

static size_t known_type(int data_type) {
    return (size_t)data_type < COUNT_OF(TYPES) ? data_type : 0;
}

dtype dtype_of_onnx(int data_type) {
    return TYPES[known_type(data_type)].dtype;
}

const char *onnx_type_name(int data_type) {
    return data_type && !known_type(data_type) ? "a type of 8 bits or fewer" : TYPES[known_type(data_type)].name;
}

bool stored_shape(const Pb__Tensor *t, shape *s, gesso_error *err) {
    *s = shape_of_array((int)min64((int64_t)t->n_dims, MAX_RANK + 1), t->dims);
    return shape_is_sane(s) ||
           FAIL(err, GESSO_BAD_FILE, "the tensor %s has over %d axes, or is too large", t->name, MAX_RANK);
}

static size_t listed_count(const Pb__Tensor *t) {
    switch (t->data_type) {
    case ONNX_FLOAT: return t->n_float_data;
    case ONNX_DOUBLE: return t->n_double_data;
    case ONNX_INT64: return t->n_int64_data;
    default: return t->n_int32_data;
    }
}

bool stored_has_data(const Pb__Tensor *t) {
    return t->has_raw_size || t->data_location == DATA_IS_EXTERNAL || listed_count(t);
}

// Types narrower than 32 bits are listed as one int32 each.
static void unlist(const Pb__Tensor *t, uint8_t *to) {
    const int size = TYPES[t->data_type].size;
    const void *wide = t->data_type == ONNX_FLOAT    ? (void *)t->float_data
                       : t->data_type == ONNX_DOUBLE ? (void *)t->double_data
                       : t->data_type == ONNX_INT64  ? (void *)t->int64_data
                                                     : NULL;
    if (wide) memcpy(to, wide, listed_count(t) * size);
    for (size_t i = 0; !wide && i < listed_count(t); i++) write_little_endian(to + i * size, size, t->int32_data[i]);
}

static const char *external(const Pb__Tensor *t, const char *key, const char *fallback) {
    for (size_t i = 0; i < t->n_external_data; i++)
        if (same_string(t->external_data[i]->key, key)) return t->external_data[i]->value;
    return fallback;
}

static bool read_count(const Pb__Tensor *t, const char *key, uint64_t *count, gesso_error *err) {
    const char *digits = external(t, key, NULL);
    char *end;
    errno = 0;
    if (digits) *count = strtoull(digits, &end, 10);
    return !digits || (*digits >= '0' && *digits <= '9' && !*end && !errno) ||
           FAIL(err, GESSO_BAD_FILE, "the tensor %s has '%s' for its %s", t->name, digits, key);
}

static bool find_external(const Pb__Tensor *t, data_files files, bytes *data, gesso_error *err) {
    const char *location = external(t, "location", "");
    uint64_t offset = 0, length = data->size;
    bytes file;
    if (!files.read) return FAIL(err, GESSO_BAD_FILE, "the tensor %s has no data", t->name);
    if (!read_count(t, "offset", &offset, err) || !read_count(t, "length", &length, err) ||
        !files.read(files.folder, location, &file, err))
        return false;
    if (offset > file.size || length > file.size - offset)
        return FAIL(err, GESSO_BAD_FILE, "its data file %s is cut off: it has %zu bytes, and ends before the tensor %s",
                    location, file.size, t->name);
    if (!length && data->size <= file.size - offset) length = data->size; // zero stands for none stated
    *data = (bytes){file.data + offset, length};
    return true;
}

// Gives no bytes for a tensor that lists its values.
static bool find_bytes(const onnx_model *m, const Pb__Tensor *t, data_files files, shape *s, bytes *data,
                       gesso_error *err) {
    const size_t element_size = TYPES[known_type(t->data_type)].size;
    if (!element_size)
        return FAIL(err, GESSO_UNSUPPORTED, "the tensor %s is of %s, which gesso does not read", t->name,
                    onnx_type_name(t->data_type));
    if (!stored_shape(t, s, err)) return false;
    const size_t size = shape_count(s) * element_size;
    *data = t->has_raw_size ? (bytes){m->file.data + t->raw_offset, t->raw_size} : (bytes){NULL, size};
    if (t->data_location == DATA_IS_EXTERNAL && !find_external(t, files, data, err)) return false;
    if (!data->data) data->size = listed_count(t) * element_size;
    return data->size == size || FAIL(err, GESSO_BAD_FILE, "the tensor %s has %zu bytes, but its shape %s needs %zu",
                                      t->name, data->size, label_shape(s).chars, size);
}

// For the integers of 16 bits, which have no dtype.
static void widen_shorts(const Pb__Tensor *t, const uint8_t *from, int32_t *to, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const uint16_t bits = (uint16_t)read_little_endian(from + i * sizeof bits, sizeof bits);
        to[i] = t->data_type == ONNX_INT16 ? (int16_t)bits : bits;
    }
}

bool stored_literal(onnx_model *m, const Pb__Tensor *t, data_files files, tensor_view *out, gesso_error *err) {
    const dtype from = dtype_of_onnx(t->data_type);
    bytes data;
    *out = (tensor_view){{dtype_is_float(from) ? DTYPE_F32 : DTYPE_I32}};
    if (!find_bytes(m, t, files, &out->type.shape, &data, err)) return false;
    uint8_t *listed = data.data ? NULL : arena_alloc(&m->memory, data.size, 1, err);
    if (listed) {
        unlist(t, listed);
        data.data = listed;
    }
    if (!data.data || !(out->data = arena_alloc(&m->memory, type_bytes(&out->type), 1, err))) return false;
    if (from)
        dtype_convert(out->type.dtype, out->data, from, data.data, element_count(out));
    else
        widen_shorts(t, data.data, out->data, element_count(out));
    return true;
}

typedef struct {
    deferred_bytes bytes;
    const Pb__Tensor *tensor;
} listed_tensor;

static bool make_listed(const deferred_bytes *d, void *to, gesso_error *err) {
    unlist(((const listed_tensor *)d)->tensor, to);
    return true;
}

bool stored_view(const onnx_model *m, const Pb__Tensor *t, data_files files, checkpoint *owner, tensor_view *out,
                 gesso_error *err) {
    bytes data;
    *out = (tensor_view){{dtype_of_onnx(t->data_type)}};
    if (!find_bytes(m, t, files, &out->type.shape, &data, err)) return false;
    if ((out->data = (void *)data.data)) return true;
    listed_tensor *listed = arena_alloc(&owner->memory, 1, sizeof *listed, err);
    if (!listed) return false;
    *listed = (listed_tensor){{make_listed}, t};
    checkpoint_adopt(owner, &listed->bytes, data.size);
    out->type.layout = LAYOUT_DEFERRED;
    out->data = &listed->bytes;
    return true;
}
