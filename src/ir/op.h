// Ops: their operands, attributes, shape rules and scalar references.
//
// Pictures are [batch, height, width, channels]. Ops that work on tokens take every axis between the first and the
// last as the tokens, so a picture needs no reshaping to pass through a transformer.
#pragma once

#include "base/tensor.h"
#include "base/text.h"
#include "ir/axis_order.h"

typedef enum {
    OP_NONE,
#define OP(ENUMERATOR, name) OP_##ENUMERATOR,
#include "ir/ops.def"
#undef OP
    OP_COUNT
} op_id;

enum { MAX_OPERANDS = 6, MAX_ATTRIBUTES = 8 };

typedef enum { ACT_NONE, ACT_SILU, ACT_GELU, ACT_QUICK_GELU, ACT_RELU, ACT_COUNT } activation;

// clang-format off
typedef enum {
#define UNARY(ENUMERATOR, ...) FN_##ENUMERATOR,
#define BINARY UNARY
#include "ir/functions.def"
#undef UNARY
#undef BINARY
} function;
// clang-format on

// The last two give a place along the axis: the first at which the value is found.
typedef enum { BY_SUM, BY_MEAN, BY_PRODUCT, BY_MIN, BY_MAX, BY_PLACE_OF_MIN, BY_PLACE_OF_MAX } reduction;

// conv and linear: y = kernel * act(concat(x, tail) * affine[0] + affine[1]) + bias + addend.
// All but x and the kernel are optional. The addend is as large as y, or holds one row per picture, or one in all.
// A bias of two rows is a folded BatchNorm: the second multiplies the kernel's sums before the first is added.
enum { DENSE_X, DENSE_TAIL, DENSE_KERNEL, DENSE_BIAS, DENSE_AFFINE, DENSE_ADDEND };
// The norms. Only group_affine takes a tail. Only group_norm takes a tensor to measure in place of x.
enum { NORM_X, NORM_TAIL, NORM_SCALE, NORM_SHIFT, NORM_LIKE };
enum { ATTENTION_Q, ATTENTION_K, ATTENTION_V, ATTENTION_MASK };

typedef struct {
    int32_t act;   // on the input
    int32_t gated; // linear: y is the first half of the outputs times GELU of the second (GEGLU)
    int32_t stride, pad_before, pad_after;
    int32_t upsample, crop_height, crop_width; // conv: doubles the input first, less a last row or column
} dense_attrs;

// Every field is four bytes, and zero is its default.
typedef union {
    int32_t raw[MAX_ATTRIBUTES];
    struct {
        int32_t fixed; // the same at every step of a picture
    } input;
    dense_attrs dense;
    struct {
        int32_t groups, transposed;
        int32_t stride[2], dilation[2], pad_before[2]; // down, and across
    } any_conv;
    struct {
        int32_t function;
    } elementwise;
    struct {
        int32_t by, axis;
        int32_t size, stride, dilation, pad_before; // of a window
    } reduce;
    struct {
        int32_t heads, causal;
        float scale; // 0: one over the root of a head's size
    } attention;
    struct {
        float epsilon;
        int32_t groups, act;
    } norm;
    struct {
        int32_t act;
    } activate;
    struct {
        float least, most;
    } clamp; // and quantise
    struct {
        int32_t width, cosine_first;
        float frequency_shift;
    } sinusoid;
    struct {
        int32_t axis, start, end; // concat and take have only the axis
    } range;
    struct {
        int32_t order; // a digit for each axis of the result: which it was, counting from 1
    } transpose;
    struct {
        int32_t times;
    } repeat;
    struct {
        int32_t token; // negative: the largest
    } pick;
} op_attrs;

// One application of an op. The data pointers are NULL until it runs.
typedef struct {
    op_id op;
    op_attrs attrs;
    tensor_view in[MAX_OPERANDS];
    tensor_view out;
} op_call;

typedef enum { FIELD_INT, FIELD_FLOAT, FIELD_CHOICE } field_kind;

typedef struct {
    const char *name;
    field_kind kind;
    const char *const *choices; // ends with NULL
} attribute_field;

enum {
    OP_IS_LEAF = 1,      // has no operands, and states its own type
    OP_IS_VIEW = 2,      // shares its operand's memory, and states its own shape
    OP_KEEPS_BATCH = 4,  // item i of the result depends only on item i of the operands that have a batch axis
    OP_WHOLE_ITEMS = 8,  // its reference works on whole batch items, not on rows
    OP_ALL_AT_ONCE = 16, // or on the whole result
    OP_ELEMENTWISE = 32, // with operands that broadcast as in NumPy
    OP_MAY_BE_EMPTY = 64,
};
#define OP_OVERWRITES(slot) (128 << (slot)) // it may write its result over that operand
enum { ELEMENTWISE_FLAGS = OP_ELEMENTWISE | OP_KEEPS_BATCH | OP_MAY_BE_EMPTY };

typedef struct {
    const char *operands[MAX_OPERANDS];     // an optional one ends in '?'
    attribute_field fields[MAX_ATTRIBUTES]; // in the order of op_attrs
    unsigned flags;
    // The only authority on shapes: sets call->out.type, or says what is wrong. Kernels check nothing.
    bool (*infer)(op_call *call, gesso_error *err);
    // Computes one unit of the result, in double precision.
    void (*reference)(const op_call *call, int64_t unit);
    double (*flops)(const op_call *call);
} op_descriptor;

#define OP(ENUMERATOR, name) extern const op_descriptor name##_op;
#include "ir/ops.def"
#undef OP

const op_descriptor *op_describe(op_id op);
const char *op_name(op_id op);
bool op_infer(op_call *call, gesso_error *err);
double op_flops(const op_call *call);
// Appends all that a kernel's speed can depend on, as one line.
void op_spell(const op_call *call, text *out);
// The result is this many equal, consecutive units, which a reference computes independently.
int64_t op_units(const op_call *call);
void op_run_reference(const op_call *call);

extern const char *const ACTIVATION_NAMES[ACT_COUNT + 1];
#define ACTIVATION_FIELD                                                                                               \
    { "act", FIELD_CHOICE, ACTIVATION_NAMES }
double apply_activation(activation act, double x);

// For shape rules.
#define REQUIRE(condition, ...)                                                                                        \
    do {                                                                                                               \
        if (!(condition)) return FAIL(err, GESSO_INVALID_ARGUMENT, __VA_ARGS__);                                       \
    } while (0)

static inline bool is_plain_f32(const tensor_view *v) {
    return v->type.dtype == DTYPE_F32 && v->type.layout == LAYOUT_PLAIN;
}

static inline bool is_vector_of(const tensor_view *v, int64_t length) {
    return is_plain_f32(v) && v->type.shape.rank == 1 && extent(v, 0) == length;
}

// What graphs compute with: plain fp32 or int32.
static inline bool is_value(const tensor_view *v) {
    return (v->type.dtype == DTYPE_F32 || v->type.dtype == DTYPE_I32) && v->type.layout == LAYOUT_PLAIN;
}

static inline bool has_axis(const tensor_view *v, int axis) {
    return is_value(v) && axis >= 0 && axis < v->type.shape.rank;
}

// The pixels or tokens in each item of a batch.
static inline int64_t rows_per_item(const tensor_view *v) {
    return row_count(v) / extent(v, 0);
}

static inline double read_value(const tensor_view *v, int64_t index) {
    return v->type.dtype == DTYPE_F32 ? (double)((const float *)v->data)[index] : ((const int32_t *)v->data)[index];
}

// An integer is rounded toward zero, and saturates.
void write_value(const tensor_view *v, int64_t index, double x);
void copy_row(const op_call *call, int64_t row, const tensor_view *from, int64_t source_row);

// Grows `result` to take in the operand, as NumPy's broadcasting does.
bool broadcast_with(shape *result, const shape *operand, gesso_error *err);
// Where the operand's elements for one row of the result begin.
int64_t broadcast_start(const shape *operand, const shape *result, int64_t row);

// These take operands 0 and 1 as x and its optional tail, joined along the channels.
bool tail_fits(const op_call *call);
int64_t joined_channels(const op_call *call);
float joined_element(const op_call *call, int64_t row, int64_t channel);

// For one row of a matmul's result: its row of operand 0, or its matrix of operand 1.
const float *matmul_row(const op_call *call, int slot, int64_t row);

float sinusoid_frequency(const op_attrs *attrs, int index);
float attention_scale(const op_call *call);
// For one batch item, head and query, where the mask's keys begin.
const float *attention_mask(const op_call *call, int64_t item, int64_t head, int64_t query);

// The size of a convolution's input along axis 1 or 2, after any upsampling.
int64_t conv_input_extent(const op_call *call, int axis);
// The row of a conv's or linear's addend that goes with a row of its result is row / this.
int64_t rows_per_addend(const op_call *call);
// The second row of its bias, or NULL.
const float *dense_factors(const op_call *call);
