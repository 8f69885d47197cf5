#include "formats/npy.h"

#include "base/file.h"
#include "base/text.h"
#include "formats/file_kind.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAGIC_BYTES = 8, HEADER_ALIGNMENT = 64, MAX_HEADER_BYTES = 1024 };

static const char *const TYPE_CODES[DTYPE_COUNT] = {
    [DTYPE_F32] = "f4", [DTYPE_F16] = "f2", [DTYPE_F64] = "f8",  [DTYPE_I8] = "i1",
    [DTYPE_I32] = "i4", [DTYPE_I64] = "i8", [DTYPE_BOOL] = "b1", [DTYPE_U8] = "u1",
};

typedef struct {
    tensor_type type;
    bool big_endian, fortran_order;
} npy_header;

static const char *value_of(const char *header, const char *key) {
    const char *found = strstr(header, key), *colon = found ? strchr(found, ':') : NULL;
    return colon ? colon + 1 + strspn(colon + 1, " ") : "";
}

static bool refuse_header(gesso_error *err) {
    return FAIL(err, GESSO_BAD_FILE, "its header is damaged");
}

static bool parse_dims(const char *tuple, shape *s, gesso_error *err) {
    if (*tuple++ != '(') return refuse_header(err);
    for (char *end; *(tuple += strspn(tuple, " ,L")) != ')'; tuple = end) {
        if (s->rank == MAX_RANK) return FAIL(err, GESSO_UNSUPPORTED, "it is over the limit of %d axes", MAX_RANK);
        s->dims[s->rank++] = strtoll(tuple, &end, 10);
        if (end == tuple) return refuse_header(err);
    }
    return shape_is_sane(s) || refuse_header(err);
}

// The type's code is such as '<f4', with its quotes.
static bool parse_header(const char *header, npy_header *h, gesso_error *err) {
    const char *code = value_of(header, "descr");
    *h = (npy_header){.fortran_order = starts_with(value_of(header, "fortran_order"), "True")};
    if (strlen(code) < strlen("'<f4'")) return refuse_header(err);
    if (!parse_dims(value_of(header, "shape"), &h->type.shape, err)) return false;
    h->big_endian = code[1] == '>';
    for (dtype type = 0; type < DTYPE_COUNT; type++)
        if (TYPE_CODES[type] && starts_with(code + 2, TYPE_CODES[type]) && code[4] == code[0]) h->type.dtype = type;
    return h->type.dtype || FAIL(err, GESSO_UNSUPPORTED, "its number type is %.*s; save it as float32 or int64",
                                 (int)strcspn(code, ","), code);
}

static void copy_elements(const npy_header *h, const uint8_t *from, uint8_t *to) {
    const shape *s = &h->type.shape;
    const int size = dtype_size(h->type.dtype);
    if (!h->big_endian && !h->fortran_order) {
        memcpy(to, from, type_bytes(&h->type));
        return;
    }
    for (int64_t i = 0, count = shape_count(s); i < count; i++) {
        int64_t source = h->fortran_order ? 0 : i;
        for (int64_t axis = s->rank - 1, rest = i; h->fortran_order && axis >= 0; rest /= s->dims[axis--])
            source = source * s->dims[axis] + rest % s->dims[axis];
        for (int b = 0; b < size; b++) to[i * size + b] = from[source * size + (h->big_endian ? size - 1 - b : b)];
    }
}

// Gives where the values start, having checked that they are all there.
static bool read_header(bytes file, npy_header *h, size_t *values, gesso_error *err) {
    if (file.size < MAGIC_BYTES + 4) return FAIL(err, GESSO_BAD_FILE, "the file is cut off");
    const int length_bytes = file.data[6] == 1 ? 2 : 4;
    const size_t length = read_little_endian(file.data + MAGIC_BYTES, length_bytes);
    const size_t start = MAGIC_BYTES + length_bytes + length;
    if (start > file.size) return FAIL(err, GESSO_BAD_FILE, "the file is cut off");
    char header[MAX_HEADER_BYTES] = "";
    memcpy(header, file.data + start - length, min64((int64_t)length, sizeof header - 1));
    if (!parse_header(header, h, err)) return false;
    *values = start;
    return type_bytes(&h->type) <= file.size - start ||
           FAIL(err, GESSO_BAD_FILE, "the file is cut off: it has %zu bytes, but needs %zu", file.size,
                start + type_bytes(&h->type));
}

bool npy_describe(bytes file, tensor_type *type, gesso_error *err) {
    npy_header h;
    size_t start;
    if (!read_header(file, &h, &start, err)) return false;
    *type = h.type;
    return true;
}

static bool parse(bytes file, tensor_view *array, gesso_error *err) {
    npy_header h;
    size_t start;
    if (!read_header(file, &h, &start, err)) return false;
    *array = (tensor_view){h.type, allocate(type_bytes(&h.type), 1, err)};
    if (array->data) copy_elements(&h, file.data + start, array->data);
    return array->data;
}

bool npy_read(const char *path, tensor_view *array, gesso_error *err) {
    bytes file;
    if (!file_map(path, &file, err)) return false;
    const bool ok = file_kind_of(file) == FILE_NPY ? parse(file, array, err) || FAIL_WITHIN(err, "%s", path)
                                                   : refuse_file(file, path, "a NumPy array (.npy)", err);
    file_unmap(file);
    return ok;
}

bool npy_write(const char *path, const tensor_view *array, gesso_error *err) {
    const tensor_type *type = &array->type;
    char header[MAX_HEADER_BYTES] = "\x93NUMPY\1";
    int used = MAGIC_BYTES + 2;
    used += sprintf(header + used, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                    dtype_size(type->dtype) == 1 ? '|' : '<', TYPE_CODES[type->dtype]);
    for (int axis = 0; axis < type->shape.rank; axis++)
        used += sprintf(header + used, "%" PRId64 ", ", type->shape.dims[axis]);
    const int size = (int)round_up(used + 3, HEADER_ALIGNMENT);
    sprintf(header + used, ")}%*s", size - used - 2, "\n");
    write_little_endian((uint8_t *)header + MAGIC_BYTES, 2, size - MAGIC_BYTES - 2);

    new_file file;
    if (!new_file_begin(&file, path, err)) return false;
    const bool written =
        new_file_write(&file, 0, header, size, err) && new_file_write(&file, size, array->data, type_bytes(type), err);
    return new_file_end(&file, written, err);
}
