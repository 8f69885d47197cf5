// Ops that gather what lies along one axis.
#include "ir/op.h"

#include <math.h>

static const char *const REDUCTION_NAMES[] = {"sum", "mean",         "product",      "min",
                                              "max", "place_of_min", "place_of_max", NULL};

static double reduce_run(reduction by, const tensor_view *x, int64_t first, int64_t step, int64_t count) {
    const double sign = by == BY_MIN || by == BY_PLACE_OF_MIN ? -1 : 1;
    double sum = 0, product = 1, best = -INFINITY;
    int64_t place = 0;
    for (int64_t i = 0; i < count; i++) {
        const double value = read_value(x, first + i * step);
        sum += value;
        product *= value;
        if (sign * value > best || (isnan(value) && !isnan(best))) {
            best = sign * value;
            place = i;
        }
    }
    switch (by) {
    case BY_SUM: return sum;
    case BY_MEAN: return sum / (double)count;
    case BY_PRODUCT: return product;
    case BY_MIN:
    case BY_MAX: return sign * best;
    default: return (double)place;
    }
}

// reduce leaves the axis with a size of one. window states its result's shape, and reduces only what each place's
// window covers of the input: padding has no part in it.
static bool infer_reduce(op_call *call, gesso_error *err) {
    const int axis = call->attrs.reduce.axis;
    REQUIRE(has_axis(&call->in[0], axis), "no such axis");
    const int64_t places = call->op == OP_WINDOW ? extent(&call->out, axis) : 1;
    REQUIRE(call->op == OP_REDUCE ||
                (call->attrs.reduce.size > 0 && call->attrs.reduce.stride > 0 && call->attrs.reduce.dilation > 0),
            "a window's size, stride and dilation must be positive");
    call->out.type = call->in[0].type;
    call->out.type.shape.dims[axis] = places;
    if (call->attrs.reduce.by >= BY_PLACE_OF_MIN) call->out.type.dtype = DTYPE_I32;
    return true;
}

static void reference_reduce(const op_call *call, int64_t row) {
    const tensor_view *x = &call->in[0];
    const int axis = call->attrs.reduce.axis;
    const int64_t size = extent(x, axis), places = extent(&call->out, axis), width = extent(&call->out, -1);
    const int64_t inner = shape_product(&x->type.shape, axis + 1, x->type.shape.rank);
    for (int64_t at = row * width; at < (row + 1) * width; at++) {
        int64_t first = 0, step = 1, count = size;
        if (call->op == OP_WINDOW) {
            const int64_t start = at / inner % places * call->attrs.reduce.stride - call->attrs.reduce.pad_before;
            step = call->attrs.reduce.dilation;
            const int64_t skipped = ceil_div(max64(-start, 0), step);
            first = start + skipped * step;
            count = min64(call->attrs.reduce.size - skipped, ceil_div(max64(size - first, 0), step));
        }
        first = (at / inner / places * size + first) * inner + at % inner;
        write_value(&call->out, at, reduce_run(call->attrs.reduce.by, x, first, step * inner, count));
    }
}

const op_descriptor reduce_op = {
    .operands = {"x"},
    .fields = {{"by", FIELD_CHOICE, REDUCTION_NAMES}, {"axis", FIELD_INT}},
    .flags = OP_MAY_BE_EMPTY,
    .infer = infer_reduce,
    .reference = reference_reduce,
};

const op_descriptor window_op = {
    .operands = {"x"},
    .fields = {{"by", FIELD_CHOICE, REDUCTION_NAMES},
               {"axis", FIELD_INT},
               {"size", FIELD_INT},
               {"stride", FIELD_INT},
               {"dilation", FIELD_INT},
               {"pad_before", FIELD_INT}},
    .infer = infer_reduce,
    .reference = reference_reduce,
};

// The rest work along the last axis.
static bool infer_rowwise(op_call *call, gesso_error *err) {
    REQUIRE(has_axis(&call->in[0], 0) && (call->op == OP_RUNNING_SUM || is_plain_f32(&call->in[0])),
            "the input must be fp32 rows");
    call->out.type = call->in[0].type;
    return true;
}

static void reference_running_sum(const op_call *call, int64_t row) {
    const int64_t width = extent(&call->out, -1);
    double sum = 0;
    for (int64_t at = row * width; at < (row + 1) * width; at++) {
        sum += read_value(&call->in[0], at);
        write_value(&call->out, at, sum);
    }
}

const op_descriptor running_sum_op = {
    .operands = {"x"},
    .flags = OP_MAY_BE_EMPTY,
    .infer = infer_rowwise,
    .reference = reference_running_sum,
};

static void reference_softmax(const op_call *call, int64_t row) {
    const int64_t width = extent(&call->out, -1);
    const float *x = (const float *)call->in[0].data + row * width;
    float *y = (float *)call->out.data + row * width;
    const double top = reduce_run(BY_MAX, &call->in[0], row * width, 1, width);
    double total = 0;
    for (int64_t i = 0; i < width; i++) {
        y[i] = (float)exp(x[i] - top);
        total += y[i];
    }
    for (int64_t i = 0; i < width; i++) y[i] = (float)(y[i] / total);
}

const op_descriptor softmax_op = {
    .operands = {"x"},
    .flags = OP_MAY_BE_EMPTY | OP_OVERWRITES(0),
    .infer = infer_rowwise,
    .reference = reference_softmax,
};

// standardise is LayerNorm without its scale and shift: what the norms are recovered from.
static void reference_standardise(const op_call *call, int64_t row) {
    const int64_t width = extent(&call->out, -1);
    const float *x = (const float *)call->in[0].data + row * width;
    float *y = (float *)call->out.data + row * width;
    const double mean = reduce_run(BY_MEAN, &call->in[0], row * width, 1, width);
    double squares = 0;
    for (int64_t i = 0; i < width; i++) squares += (x[i] - mean) * (x[i] - mean);
    const double factor = 1 / sqrt(squares / (double)width + call->attrs.norm.epsilon);
    for (int64_t i = 0; i < width; i++) y[i] = (float)((x[i] - mean) * factor);
}

const op_descriptor standardise_op = {
    .operands = {"x"},
    .fields = {{"epsilon", FIELD_FLOAT}},
    .flags = OP_MAY_BE_EMPTY | OP_OVERWRITES(0),
    .infer = infer_rowwise,
    .reference = reference_standardise,
};
