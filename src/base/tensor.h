// Number types, shapes and layouts.
#pragma once

#include "base/error.h"

enum { MAX_RANK = GESSO_MAX_RANK };

// Graphs compute in F32 and index with I32. Weights may be F16 or I8. The rest occur only in files and at the API.
typedef enum {
    DTYPE_NONE,
    DTYPE_F32 = GESSO_F32,
    DTYPE_F16 = GESSO_F16,
    DTYPE_I8 = GESSO_I8,
    DTYPE_I32 = GESSO_I32,
    DTYPE_I64 = GESSO_I64,
    DTYPE_BOOL = GESSO_BOOL,
    DTYPE_F64 = GESSO_F64,
    DTYPE_U8 = GESSO_U8,
    DTYPE_BF16,
    DTYPE_F8_E4M3,
    DTYPE_F8_E5M2,
    DTYPE_F8_E4M3_FNUZ,
    DTYPE_F8_E5M2_FNUZ,
    DTYPE_Q4_0, // GGUF's block types, from here on
    DTYPE_Q4_1,
    DTYPE_Q5_0,
    DTYPE_Q5_1,
    DTYPE_Q8_0,
    DTYPE_Q2_K,
    DTYPE_Q3_K,
    DTYPE_Q4_K,
    DTYPE_Q5_K,
    DTYPE_Q6_K,
    DTYPE_COUNT
} dtype;

typedef enum {
    LAYOUT_PLAIN,
    LAYOUT_PANELS, // a kernel [out, in, taps...] as [out / 16][in / 16][taps][16 in][16 out], padded with zeros
    LAYOUT_QUADS,  // an int8 kernel with its scales, as quads.h describes it
    LAYOUT_ROWS,   // the same on a card
    LAYOUT_TAPS,   // a kernel on a card, as [out][taps][in]
    // The rest occur only in weight files. They are read with tensor_read, and may be given any shape of the same
    // count.
    LAYOUT_BLOCKS,   // `data` is blocks of a block type
    LAYOUT_STRIDED,  // `data` is a strided_tensor
    LAYOUT_DEFERRED, // `data` is a deferred_bytes
    LAYOUT_FOREIGN,  // cannot be read: the type is DTYPE_NONE, and `data` is what its file calls it
} layout;
enum { PANEL = 16, PANEL_BLOCK = PANEL * PANEL };

typedef struct {
    int rank;
    int64_t dims[MAX_RANK];
} shape;

#define SHAPE(...) ((shape){(int)COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

typedef struct {
    dtype dtype;
    layout layout;
    shape shape;
} tensor_type;

typedef struct {
    tensor_type type; // DTYPE_NONE for an optional operand that is absent
    void *data;
    int64_t first; // in the layouts of weight files: how many elements of `data` come before this view's
} tensor_view;

// In bytes: of an element, or of a block type's block.
int dtype_size(dtype type);
// Elements in a block: 1, unless it is a block type.
int dtype_block_length(dtype type);
const char *dtype_name(dtype type);
// Never a block type.
dtype dtype_named(const char *name);
bool dtype_is_float(dtype type);
// Element `index` of an array, which need not be aligned. Block types are read only by tensor_read.
double dtype_read(dtype type, const void *array, int64_t index);
// `to` is a type of the API. Integers saturate at 32 bits; then they wrap to 8.
void dtype_convert(dtype to, void *destination, dtype from, const void *source, int64_t count);

// Whether the rank is in range, no dimension is negative, and sizes in bytes cannot overflow.
bool shape_is_sane(const shape *s);
bool shape_equal(const shape *a, const shape *b);
// The product of dims[first] to dims[end - 1].
int64_t shape_product(const shape *s, int first, int end);
int64_t shape_count(const shape *s);
shape shape_of_array(int rank, const int64_t *dims);

typedef struct {
    char chars[MAX_RANK * 21];
} shape_label;

// Such as "2x4x64x64", or "scalar".
shape_label label_shape(const shape *s);
// Reads a label, and returns where it ends, or NULL.
const char *parse_shape(const char *label, shape *s);

// Whether they differ only by axes of size 1: a linear layer may be saved as a 1x1 convolution, and GGUF drops some.
bool shape_matches(const shape *a, const shape *b);

bool type_equal(const tensor_type *a, const tensor_type *b);
size_t type_bytes(const tensor_type *type);

// The next five work on every layout, and so are in tensor_source.c.

// Rows `first` to `first + count - 1` of the first axis. Panels can be cut only where one begins.
tensor_view tensor_rows(const tensor_view *v, int64_t first, int64_t count);
// Reads elements in C order, from any layout and on any thread. `to` is F32, F16, I32 or the view's own type, unless
// that is a block type. What cannot be read comes out as NaN, or -1; tensor_fetch says why.
void tensor_read(const tensor_view *v, int64_t first, int64_t count, dtype to, void *destination);
// Brings the values into memory in one go. Fails if they are damaged or of a type that gesso does not read.
bool tensor_fetch(const tensor_view *v, gesso_error *err);
// Gives back the memory that reading took. The view stays readable. Only for views of mapped files: see file_evict.
void tensor_evict(const tensor_view *v);
// As dtype_name, but it also names the types that gesso does not read.
const char *tensor_type_name(const tensor_view *v);

static inline bool present(const tensor_view *v) {
    return v->type.dtype != DTYPE_NONE;
}

// A negative axis counts from the end. Absent axes have size 1.
static inline int64_t shape_dim(const shape *s, int axis) {
    if (axis < 0) axis += s->rank;
    return axis >= 0 && axis < s->rank ? s->dims[axis] : 1;
}

static inline int64_t extent(const tensor_view *v, int axis) {
    return shape_dim(&v->type.shape, axis);
}

static inline int64_t element_count(const tensor_view *v) {
    return shape_count(&v->type.shape);
}

// How many vectors lie along the last axis.
static inline int64_t row_count(const tensor_view *v) {
    return shape_product(&v->type.shape, 0, v->type.shape.rank - 1);
}

static inline int64_t kernel_taps(const shape *kernel) {
    return shape_product(kernel, 2, kernel->rank);
}

// Where kernel[out][in][tap] is, in a layout that graphs have.
int64_t kernel_index(const tensor_type *kernel, int64_t out, int64_t in, int64_t tap);
