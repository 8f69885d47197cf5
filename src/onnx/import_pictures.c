// Convolutions and pools.
#include "onnx/operators.h"

// How a window moves along one axis.
typedef struct {
    int size, stride, dilation, before, after;
    int64_t reach; // from its first tap to its last
} window;

static window window_along(importing *c, int side, int sides, int size) {
    const numbers pads = listed_attribute(c, "pads");
    window w = {size, integer_at(listed_attribute(c, "strides"), side, 1),
                integer_at(listed_attribute(c, "dilations"), side, 1), integer_at(pads, side, 0),
                integer_at(pads, sides + side, 0)};
    if (w.size < 1 || w.stride < 1 || w.dilation < 1 || w.before < 0 || w.after < 0) {
        reject(c, "its window has a size, stride, dilation or pad out of range");
        w = (window){1, 1, 1};
    }
    w.reach = (int64_t)(w.size - 1) * w.dilation + 1;
    return w;
}

static const char *padding_rule(const importing *c) {
    return string_attribute(c->node, "auto_pad", "NOTSET");
}

static void share_padding(const importing *c, window *w, int64_t total) {
    total = clamp64(total, 0, INT32_MAX);
    w->before = (int)(same_string(padding_rule(c), "SAME_UPPER") ? total / 2 : total - total / 2);
    w->after = (int)total - w->before;
}

// Gives the number of its places.
static int64_t fit_window(const importing *c, window *w, int64_t length) {
    if (starts_with(padding_rule(c), "SAME"))
        share_padding(c, w, (ceil_div(length, w->stride) - 1) * w->stride + w->reach - length);
    const int64_t room = length + w->before + w->after - w->reach;
    const bool rounds_up = int_attribute(c->node, "ceil_mode", 0);
    if (room + (rounds_up ? w->stride - 1 : 0) < 0) reject(c, "the picture is too small");
    if (!rounds_up) return room / w->stride + 1;
    return min64(ceil_div(max64(room, 0), w->stride) + 1, ceil_div(length + w->before, w->stride));
}

static bool all_are(const onnx_node *n, const char *name, int64_t value) {
    const Pb__Attribute *a = find_attribute(n, name);
    for (size_t i = 0; a && i < a->n_ints; i++)
        if (a->ints[i] != value) return false;
    return true;
}

static bool is_plain_conv(const onnx_node *n) {
    const Pb__Attribute *strides = find_attribute(n, "strides");
    return int_attribute(n, "group", 1) == 1 && all_are(n, "dilations", 1) &&
           all_are(n, "strides", strides && strides->n_ints ? strides->ints[0] : 1);
}

// A convolution over one axis has a height of one, and one of 1x1 is a linear layer.
bool conv_form(const onnx_node *n, const shape *stored, onnx_weight *form) {
    if (stored->rank < 3 || stored->rank > 4 || !is_plain_conv(n)) return false;
    form->order = moving_axis(stored->rank, same_string(n->op->name, "NhwcConv") ? stored->rank - 1 : 1, 1);
    int64_t dims[4] = {0};
    for (int axis = 0; axis < stored->rank; axis++) dims[axis] = stored->dims[form->order.of[axis]];
    form->shape = SHAPE(dims[0], dims[1], stored->rank == 4 ? dims[2] : 1, dims[stored->rank - 1]);
    if (kernel_taps(&form->shape) == 1 && all_are(n, "strides", 1) && all_are(n, "pads", 0)) form->shape.rank = 2;
    return true;
}

static tensor with_height(tensor x, int axis) {
    shape s = shape_of(x);
    if (s.rank != 3) return x;
    memmove(s.dims + axis + 1, s.dims + axis, (s.rank - axis) * sizeof *s.dims);
    s.rank++;
    s.dims[axis] = 1;
    return reshape(x, s);
}

static tensor like_input(tensor picture, int rank) {
    return rank == 3 ? reshape(picture, SHAPE(dim(picture, 0), dim(picture, 2), dim(picture, 3))) : picture;
}

// Down, and across.
static void conv_windows(importing *c, int sides, tensor kernel, window w[2]) {
    w[0] = (window){1, 1, 1, .reach = 1};
    for (int side = 0; side < sides; side++)
        w[2 - sides + side] = window_along(c, side, sides, dim(kernel, 4 - sides + side));
}

static tensor any_conv(const importing *c, tensor x, tensor kernel, tensor bias, const window w[2],
                       const int64_t size[2], bool transposed) {
    const node n = {OP_ANY_CONV,
                    {x.id, kernel.id},
                    .type.shape = SHAPE(1, size[0], size[1], 1),
                    .attrs.any_conv = {int_attribute(c->node, "group", 1),
                                       transposed,
                                       {w[0].stride, w[1].stride},
                                       {w[0].dilation, w[1].dilation},
                                       {w[0].before, w[1].before}}};
    const tensor y = builder_add(x.builder, &n);
    return bias.id ? add(y, bias) : y;
}

static tensor convolve(importing *c, tensor x, tensor kernel, tensor bias, int sides) {
    if (rank_of(kernel) == 2) return dense_with(x, kernel, bias, OP_LINEAR, (dense_attrs){0});
    window w[2];
    conv_windows(c, sides, kernel, w);
    const int64_t size[] = {fit_window(c, &w[0], dim(x, 1)), fit_window(c, &w[1], dim(x, 2))};
    if (!is_plain_conv(c->node)) return any_conv(c, x, kernel, bias, w, size, false);
    const dense_attrs attrs = {.stride = w[1].stride,
                               .pad_before = (int)min64(w[0].before, w[1].before),
                               .pad_after = (int)min64(w[0].after, w[1].after)};
    for (int side = 0; side < 2; side++)
        x = padded(x, 1 + side, w[side].before - attrs.pad_before, w[side].after - attrs.pad_after, number_like(x, 0));
    return dense_with(x, kernel, bias, OP_CONV, attrs);
}

tensor conv_with(importing *c, tensor x, tensor kernel, tensor bias, bool already_last) {
    const int rank = rank_of(x);
    if (rank < 3 || rank > 4 || (!c->node->kernel && rank_of(kernel) != rank)) return lacking(c, "%d axes", rank);
    if (!c->node->kernel) kernel = with_height(already_last ? channels_first(kernel) : kernel, 2);
    x = like_input(convolve(c, with_height(already_last ? x : channels_last(x), 1), kernel, bias, rank - 2), rank);
    return already_last || !all_well(c) ? x : channels_first(x);
}

tensor import_conv(importing *c) {
    return conv_with(c, input_at(c, 0), input_at(c, 1), input_at(c, 2), c->parameter);
}

// Sets the window's pads, and gives the length of the result. As in ONNX Runtime, no pad is negative: SAME then gives
// fewer places than the stride would make, and a stated length gains its zeros at the end.
static int64_t fit_transposed_window(importing *c, window *w, int64_t length, int side, int sides) {
    const numbers stated = listed_attribute(c, "output_shape"), extra = listed_attribute(c, "output_padding");
    const int64_t full = (length - 1) * w->stride + w->reach + integer_at(extra, side, 0);
    if (stated.count >= sides) {
        const int wanted = integer_at(stated, stated.count - sides + side, 0);
        share_padding(c, w, full - wanted);
        return wanted;
    }
    if (starts_with(padding_rule(c), "SAME")) share_padding(c, w, full - length * w->stride);
    return full - w->before - w->after;
}

tensor import_conv_transpose(importing *c) {
    const int rank = rank_of(input_at(c, 0)), sides = rank - 2;
    if (rank < 3 || rank > 4) return lacking(c, "%d axes", rank);
    const tensor x = with_height(channels_last(input_at(c, 0)), 1), kernel = with_height(input_at(c, 1), 2);
    window w[2];
    int64_t size[] = {1, 1};
    conv_windows(c, sides, kernel, w);
    for (int side = 0, i = 2 - sides; side < sides; side++, i++)
        size[i] = fit_transposed_window(c, &w[i], dim(x, 1 + i), side, sides);
    return move_axis(like_input(any_conv(c, x, kernel, input_at(c, 2), w, size, true), rank), -1, 1);
}

// A largest value and a mean over a box are both those of its sides in turn.
tensor import_pool(importing *c) {
    tensor x = input_at(c, 0);
    const numbers sizes = listed_attribute(c, "kernel_shape");
    if (sizes.count != rank_of(x) - 2) return reject(c, "it needs a size for each axis of the picture");
    for (int side = 0; side < sizes.count && all_well(c); side++) {
        window w = window_along(c, side, sizes.count, integer_at(sizes, side, 1));
        node n = {OP_WINDOW, .type.shape = shape_of(x)};
        n.type.shape.dims[2 + side] = fit_window(c, &w, dim(x, 2 + side));
        if (int_attribute(c->node, "count_include_pad", 0)) {
            x = padded(x, 2 + side, w.before, w.after, number_like(x, 0));
            w.before = 0;
        }
        n.in[0] = x.id;
        n.attrs = (op_attrs){.reduce = {c->parameter, 2 + side, w.size, w.stride, w.dilation, w.before}};
        x = builder_add(x.builder, &n);
    }
    return x;
}

tensor import_global_pool(importing *c) {
    tensor x = input_at(c, 0);
    for (int axis = 2; axis < rank_of(x); axis++) x = reduce(c->parameter, x, axis);
    return x;
}
