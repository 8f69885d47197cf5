#include "base/tensor.h"

#include "base/half.h"
#include "base/quads.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const struct {
    const char *name;
    int size;
    bool is_float;
    int block_length;
} DTYPES[DTYPE_COUNT] = {
    [DTYPE_NONE] = {"none", 0, false, 1},
    [DTYPE_F32] = {"fp32", 4, true, 1},
    [DTYPE_F16] = {"fp16", 2, true, 1},
    [DTYPE_I8] = {"int8", 1, false, 1},
    [DTYPE_I32] = {"int32", 4, false, 1},
    [DTYPE_I64] = {"int64", 8, false, 1},
    [DTYPE_BOOL] = {"bool", 1, false, 1},
    [DTYPE_F64] = {"fp64", 8, true, 1},
    [DTYPE_U8] = {"uint8", 1, false, 1},
    [DTYPE_BF16] = {"bf16", 2, true, 1},
    [DTYPE_F8_E4M3] = {"fp8_e4m3", 1, true, 1},
    [DTYPE_F8_E5M2] = {"fp8_e5m2", 1, true, 1},
    [DTYPE_F8_E4M3_FNUZ] = {"fp8_e4m3fnuz", 1, true, 1},
    [DTYPE_F8_E5M2_FNUZ] = {"fp8_e5m2fnuz", 1, true, 1},
    [DTYPE_Q4_0] = {"q4_0", 18, true, 32},
    [DTYPE_Q4_1] = {"q4_1", 20, true, 32},
    [DTYPE_Q5_0] = {"q5_0", 22, true, 32},
    [DTYPE_Q5_1] = {"q5_1", 24, true, 32},
    [DTYPE_Q8_0] = {"q8_0", 34, true, 32},
    [DTYPE_Q2_K] = {"q2_k", 84, true, 256},
    [DTYPE_Q3_K] = {"q3_k", 110, true, 256},
    [DTYPE_Q4_K] = {"q4_k", 144, true, 256},
    [DTYPE_Q5_K] = {"q5_k", 176, true, 256},
    [DTYPE_Q6_K] = {"q6_k", 210, true, 256},
};

int dtype_size(dtype type) {
    return DTYPES[type].size;
}

int dtype_block_length(dtype type) {
    return DTYPES[type].block_length;
}

const char *dtype_name(dtype type) {
    return DTYPES[type].name;
}

dtype dtype_named(const char *name) {
    for (dtype type = 0; type < DTYPE_COUNT; type++)
        if (DTYPES[type].block_length == 1 && same_string(DTYPES[type].name, name)) return type;
    return DTYPE_NONE;
}

bool dtype_is_float(dtype type) {
    return DTYPES[type].is_float;
}

// An 8-bit float whose every exponent is that of a number.
INLINE float finite_fp8(uint8_t code, int mantissa_bits, int bias) {
    const int one = 1 << mantissa_bits, exponent = (code & 0x7f) >> mantissa_bits;
    const int significand = (code & (one - 1)) + (exponent ? one : 0);
    const uint32_t power = 127 + (exponent ? exponent : 1) - bias - mantissa_bits;
    return (float)significand * float_from_bits((uint32_t)(code & 0x80) << 24 | power << 23);
}

typedef union {
    uint16_t u16;
    int32_t i32;
    int64_t i64;
    float f32;
    double f64;
} element;

INLINE element load_unaligned(const uint8_t *array, int64_t index, int size) {
    element x;
    memcpy(&x, array + size * index, size);
    return x;
}

INLINE double read_element(dtype type, const uint8_t *array, int64_t index) {
    switch (type) {
    case DTYPE_F32: return load_unaligned(array, index, 4).f32;
    case DTYPE_F16: return half_to_float(load_unaligned(array, index, 2).u16);
    case DTYPE_BF16: return float_from_bits((uint32_t)load_unaligned(array, index, 2).u16 << 16);
    case DTYPE_F64: return load_unaligned(array, index, 8).f64;
    case DTYPE_F8_E4M3: return (array[index] & 0x7f) == 0x7f ? NAN : finite_fp8(array[index], 3, 7);
    case DTYPE_F8_E5M2: return half_to_float((half)(array[index] << 8));
    case DTYPE_F8_E4M3_FNUZ: return array[index] == 0x80 ? NAN : finite_fp8(array[index], 3, 8);
    case DTYPE_F8_E5M2_FNUZ: return array[index] == 0x80 ? NAN : finite_fp8(array[index], 2, 16);
    case DTYPE_I32: return load_unaligned(array, index, 4).i32;
    case DTYPE_I64: return (double)load_unaligned(array, index, 8).i64;
    case DTYPE_U8: return array[index];
    default: return (int8_t)array[index];
    }
}

double dtype_read(dtype type, const void *array, int64_t index) {
    return read_element(type, array, index);
}

void dtype_convert(dtype to, void *destination, dtype from, const void *source, int64_t count) {
    if (to == from) {
        memcpy(destination, source, count * dtype_size(to));
        return;
    }
    if (to == DTYPE_F32 && from == DTYPE_F16) { // most weights take this way
        for (int64_t i = 0; i < count; i++) ((float *)destination)[i] = (float)read_element(DTYPE_F16, source, i);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        const double x = read_element(from, source, i);
        if (to == DTYPE_F32)
            ((float *)destination)[i] = (float)x;
        else if (to == DTYPE_F16)
            ((half *)destination)[i] = half_from_float((float)x);
        else if (to == DTYPE_BOOL)
            ((uint8_t *)destination)[i] = x != 0;
        else if (to == DTYPE_I8 || to == DTYPE_U8)
            ((uint8_t *)destination)[i] = (uint8_t)(int32_t)fmin(fmax(x, INT32_MIN), INT32_MAX);
        else if (to == DTYPE_I64)
            ((int64_t *)destination)[i] = (int64_t)fmin(fmax(x, INT32_MIN), INT32_MAX);
        else
            ((int32_t *)destination)[i] = (int32_t)fmin(fmax(x, INT32_MIN), INT32_MAX);
    }
}

bool shape_is_sane(const shape *s) {
    if (s->rank < 0 || s->rank > MAX_RANK) return false;
    double count = 1;
    for (int axis = 0; axis < s->rank; axis++) {
        if (s->dims[axis] < 0 || s->dims[axis] > INT32_MAX) return false;
        count *= (double)max64(s->dims[axis], 1);
    }
    return count <= 0x1p44;
}

bool shape_equal(const shape *a, const shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

int64_t shape_product(const shape *s, int first, int end) {
    int64_t product = 1;
    for (int axis = first; axis < end; axis++) product *= s->dims[axis];
    return product;
}

int64_t shape_count(const shape *s) {
    return shape_product(s, 0, s->rank);
}

shape shape_of_array(int rank, const int64_t *dims) {
    shape s = {.rank = rank};
    for (int axis = 0; axis < rank && axis < MAX_RANK; axis++) s.dims[axis] = dims[axis];
    return s;
}

shape_label label_shape(const shape *s) {
    shape_label label = {"scalar"};
    for (int axis = 0, used = 0; axis < s->rank && axis < MAX_RANK; axis++)
        used += snprintf(label.chars + used, sizeof label.chars - used, "%s%" PRId64, axis ? "x" : "", s->dims[axis]);
    return label;
}

const char *parse_shape(const char *label, shape *s) {
    *s = (shape){0};
    if (starts_with(label, "scalar")) return label + strlen("scalar");
    for (char *end; s->rank < MAX_RANK && *label >= '0' && *label <= '9'; label = end + 1) {
        s->dims[s->rank++] = strtoll(label, &end, 10);
        if (*end != 'x') return shape_is_sane(s) ? end : NULL;
    }
    return NULL;
}

bool shape_matches(const shape *a, const shape *b) {
    for (int i = 0, j = 0;; i++, j++) {
        while (i < a->rank && a->dims[i] == 1) i++;
        while (j < b->rank && b->dims[j] == 1) j++;
        if (shape_dim(a, i) != shape_dim(b, j)) return false;
        if (i >= a->rank) return true;
    }
}

bool type_equal(const tensor_type *a, const tensor_type *b) {
    return a->dtype == b->dtype && a->layout == b->layout && shape_equal(&a->shape, &b->shape);
}

size_t type_bytes(const tensor_type *type) {
    const shape *s = &type->shape;
    if (type->layout == LAYOUT_QUADS) return quad_panel_offset(s->dims[1], ceil_div(s->dims[0], PANEL));
    if (type->layout == LAYOUT_ROWS)
        return row_levels_offset(s) + round_up(s->dims[0], PANEL) * round_up(s->dims[1], PANEL);
    if (type->layout != LAYOUT_PANELS)
        return ceil_div(shape_count(s), dtype_block_length(type->dtype)) * dtype_size(type->dtype);
    return round_up(s->dims[0], PANEL) * round_up(s->dims[1], PANEL) * kernel_taps(s) * dtype_size(type->dtype);
}

int64_t kernel_index(const tensor_type *kernel, int64_t out, int64_t in, int64_t tap) {
    const int64_t inputs = kernel->shape.dims[1], taps = kernel_taps(&kernel->shape);
    if (kernel->layout == LAYOUT_PLAIN) return (out * inputs + in) * taps + tap;
    if (kernel->layout == LAYOUT_TAPS) return (out * taps + tap) * inputs + in;
    const int64_t block = (out / PANEL * ceil_div(inputs, PANEL) + in / PANEL) * taps + tap;
    return block * PANEL_BLOCK + in % PANEL * PANEL + out % PANEL;
}
