// The products that conv and linear do not cover.
#include "ir/op.h"

static shape batch_axes(const tensor_view *v) {
    return shape_of_array(v->type.shape.rank - 2, v->type.shape.dims);
}

// matmul multiplies matrices in the last two axes. The axes before them broadcast.
static bool infer_matmul(op_call *call, gesso_error *err) {
    const tensor_view *a = &call->in[0], *b = &call->in[1];
    REQUIRE(is_plain_f32(a) && is_plain_f32(b) && has_axis(a, 1) && has_axis(b, 1),
            "the operands must be fp32, with two axes or more");
    REQUIRE(extent(a, -1) == extent(b, -2), "%s cannot multiply %s", label_shape(&a->type.shape).chars,
            label_shape(&b->type.shape).chars);
    const shape right = batch_axes(b);
    call->out.type = (tensor_type){DTYPE_F32, LAYOUT_PLAIN, batch_axes(a)};
    shape *y = &call->out.type.shape;
    if (!broadcast_with(y, &right, err)) return false;
    y->dims[y->rank++] = extent(a, -2);
    y->dims[y->rank++] = extent(b, -1);
    return true;
}

const float *matmul_row(const op_call *call, int slot, int64_t row) {
    const tensor_view *x = &call->in[slot];
    if (slot == 1) row -= row % extent(&call->out, -2);
    return (const float *)x->data + broadcast_start(&x->type.shape, &call->out.type.shape, row);
}

static void reference_matmul(const op_call *call, int64_t row) {
    const int64_t depth = extent(&call->in[0], -1), width = extent(&call->out, -1);
    const float *a = matmul_row(call, 0, row), *b = matmul_row(call, 1, row);
    for (int64_t column = 0; column < width; column++) {
        double sum = 0;
        for (int64_t i = 0; i < depth; i++) sum += (double)a[i] * b[i * width + column];
        ((float *)call->out.data)[row * width + column] = (float)sum;
    }
}

static double matmul_flops(const op_call *call) {
    return 2 * (double)element_count(&call->out) * (double)extent(&call->in[0], -1);
}

const op_descriptor matmul_op = {
    .operands = {"a", "b"},
    .flags = OP_MAY_BE_EMPTY,
    .infer = infer_matmul,
    .reference = reference_matmul,
    .flops = matmul_flops,
};

// any_conv has groups and dilation, and may be transposed. It states its result's height and width. The kernel is
// [outputs, inputs of a group, height, width]; a transposed one has the inputs first, and the outputs of a group next.
static bool infer_any_conv(op_call *call, gesso_error *err) {
    const tensor_view *x = &call->in[0], *kernel = &call->in[1];
    const int groups = call->attrs.any_conv.groups, transposed = call->attrs.any_conv.transposed;
    REQUIRE(is_plain_f32(x) && is_plain_f32(kernel) && x->type.shape.rank == 4 && kernel->type.shape.rank == 4,
            "the input and the weight must be fp32, with four axes");
    for (int i = 0; i < 2; i++)
        REQUIRE(call->attrs.any_conv.stride[i] > 0 && call->attrs.any_conv.dilation[i] > 0, "bad stride or dilation");
    REQUIRE(groups > 0 && extent(kernel, 0) % groups == 0 &&
                extent(x, 3) == (transposed ? extent(kernel, 0) : extent(kernel, 1) * groups),
            "%lld channels in %d groups do not fit a weight of %s", (long long)extent(x, 3), groups,
            label_shape(&kernel->type.shape).chars);
    const int64_t outputs = transposed ? extent(kernel, 1) * groups : extent(kernel, 0);
    call->out.type = (tensor_type){DTYPE_F32, LAYOUT_PLAIN,
                                   SHAPE(extent(x, 0), extent(&call->out, 1), extent(&call->out, 2), outputs)};
    return true;
}

// The place in the input that a tap reads, along the height (0) or the width (1); negative if there is none.
static int64_t tap_source(const op_call *call, int side, int64_t place, int64_t tap) {
    const int64_t stride = call->attrs.any_conv.stride[side];
    const int64_t offset = tap * call->attrs.any_conv.dilation[side] - call->attrs.any_conv.pad_before[side];
    if (call->attrs.any_conv.transposed && (place - offset) % stride) return -1;
    const int64_t source = call->attrs.any_conv.transposed ? (place - offset) / stride : place * stride + offset;
    return source < extent(&call->in[0], 1 + side) ? source : -1;
}

enum { CHUNK = 256 }; // outputs at a time

static void accumulate_tap(const op_call *call, const float *pixel, int64_t tap, int64_t first, int64_t count,
                           double *sums) {
    const int64_t groups = call->attrs.any_conv.groups, taps = kernel_taps(&call->in[1].type.shape);
    const int64_t inputs = extent(&call->in[0], 3) / groups, outputs = extent(&call->out, 3) / groups;
    const float *kernel = (const float *)call->in[1].data + tap;
    for (int64_t i = 0, group = first / outputs, out = first % outputs; i < count; i++) {
        const int64_t start = group * inputs * outputs + (call->attrs.any_conv.transposed ? out : out * inputs);
        const int64_t step = call->attrs.any_conv.transposed ? outputs : 1;
        for (int64_t in = 0; in < inputs; in++)
            sums[i] += (double)pixel[group * inputs + in] * kernel[(start + in * step) * taps];
        if (++out < outputs) continue;
        out = 0;
        group++;
    }
}

static void reference_any_conv(const op_call *call, int64_t pixel) {
    const tensor_view *x = &call->in[0], *kernel = &call->in[1];
    const int64_t height = extent(&call->out, 1), width = extent(&call->out, 2), outputs = extent(&call->out, 3);
    for (int64_t first = 0; first < outputs; first += CHUNK) {
        const int64_t count = min64(CHUNK, outputs - first);
        double sums[CHUNK] = {0};
        for (int64_t tap = 0; tap < kernel_taps(&kernel->type.shape); tap++) {
            const int64_t down = tap_source(call, 0, pixel / width % height, tap / extent(kernel, 3));
            const int64_t across = tap_source(call, 1, pixel % width, tap % extent(kernel, 3));
            const int64_t row = (pixel / width / height * extent(x, 1) + down) * extent(x, 2) + across;
            if (down >= 0 && across >= 0)
                accumulate_tap(call, (const float *)x->data + row * extent(x, 3), tap, first, count, sums);
        }
        for (int64_t i = 0; i < count; i++) ((float *)call->out.data)[pixel * outputs + first + i] = (float)sums[i];
    }
}

static double any_conv_flops(const op_call *call) {
    const tensor_view *each = call->attrs.any_conv.transposed ? &call->in[0] : &call->out;
    return 2 * (double)row_count(each) * (double)element_count(&call->in[1]);
}

const op_descriptor any_conv_op = {
    .operands = {"x", "kernel"},
    .fields = {{"groups", FIELD_INT},
               {"transposed", FIELD_INT},
               {"stride_down", FIELD_INT},
               {"stride_across", FIELD_INT},
               {"dilation_down", FIELD_INT},
               {"dilation_across", FIELD_INT},
               {"pad_top", FIELD_INT},
               {"pad_left", FIELD_INT}},
    .infer = infer_any_conv,
    .reference = reference_any_conv,
    .flops = any_conv_flops,
};
