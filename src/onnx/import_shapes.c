// Operators that make tensors from shapes, read shapes, or change them.
#include "onnx/operators.h"
#include "onnx/stored.h"

#include <math.h>

static shape shape_from(const importing *c, numbers sizes) {
    shape s = {(int)clamp64(sizes.count, 0, MAX_RANK)};
    if (sizes.count > MAX_RANK) lacking(c, "over %d axes", MAX_RANK);
    for (int axis = 0; axis < s.rank; axis++) s.dims[axis] = integer_at(sizes, axis, 0);
    return s;
}

static tensor list_of(const importing *c, dtype type, numbers values) {
    tensor_view list = {{type}};
    const tensor made = new_list(c, type, values.count, &list.data);
    for (int i = 0; list.data && i < values.count; i++) write_value(&list, i, values.at[i]);
    return made;
}

// One that holds a tensor is among the stored ones, and does not come here.
tensor import_constant(importing *c) {
    if (find_attribute(c->node, "value_ints")) return list_of(c, DTYPE_I32, listed_attribute(c, "value_ints"));
    if (find_attribute(c->node, "value_floats")) return list_of(c, DTYPE_F32, listed_attribute(c, "value_floats"));
    if (find_attribute(c->node, "value_int"))
        return constant(c->root, DTYPE_I32, (shape){0}, &(int32_t){int_attribute(c->node, "value_int", 0)});
    if (find_attribute(c->node, "value_float"))
        return constant(c->root, DTYPE_F32, (shape){0}, &(float){float_attribute(c->node, "value_float", 0)});
    return lacking(c, "a string or a sparse tensor");
}

tensor import_constant_of_shape(importing *c) {
    const tensor value = is_given(c, 1) ? input_at(c, 1) : constant(c->root, DTYPE_F32, (shape){0}, &(float){0});
    return expand(reshape(value, (shape){0}), shape_from(c, known_input(c, 0)));
}

tensor import_range(importing *c) {
    double ends[3] = {0}; // the start, the limit and the step
    for (int i = 0; i < 3; i++) {
        const numbers given = known_input(c, i);
        if (given.count != 1) return reject(c, "its inputs must be single numbers");
        ends[i] = given.at[0];
    }
    const double count = ceil((ends[1] - ends[0]) / ends[2]);
    if (!isfinite(count)) return reject(c, "its step is zero");
    tensor_view list = {node_of(input_at(c, 0))->type};
    const tensor made = new_list(c, list.type.dtype, (int64_t)fmin(fmax(count, 0), INT32_MAX), &list.data);
    for (int64_t i = 0; list.data && i < count_of(made); i++) write_value(&list, i, ends[0] + (double)i * ends[2]);
    return made;
}

// SplitMix64, as a number above 0 and up to 1.
static double next_fraction(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return (double)(((z ^ z >> 31) >> 11) + 1) * 0x1p-53;
}

static tensor normal_noise(const importing *c, shape s) {
    const float seed = float_attribute(c->node, "seed", (float)c->node->out[0]->index);
    uint64_t state = 0;
    memcpy(&state, &seed, sizeof seed);
    float *values;
    const tensor made = new_list(c, DTYPE_F32, shape_count(&s), &values);
    for (int64_t i = 0; values && i < count_of(made); i++) {
        const double radius = sqrt(-2 * log(next_fraction(&state)));
        values[i] = (float)(radius * cos(2 * M_PI * next_fraction(&state)));
    }
    return reshape(made, s);
}

tensor import_noise(importing *c) {
    const shape s = shape_of(input_at(c, 0));
    if (!wants_output(c, 0)) return reject(c, "it has one output");
    const tensor unit =
        c->feed->noise ? expand(constant(c->root, DTYPE_F32, (shape){0}, c->feed->noise), s) : normal_noise(c, s);
    const tensor spread = with_number(FN_TIMES, unit, float_attribute(c->node, "scale", 1));
    return with_number(FN_PLUS, spread, float_attribute(c->node, "mean", 0));
}

static int place_among(int index, int count) {
    return (int)clamp64(index < 0 ? (int64_t)index + count : index, 0, count);
}

tensor import_shape(importing *c) {
    const shape s = shape_of(input_at(c, 0));
    const int start = place_among(int_attribute(c->node, "start", 0), s.rank);
    const int end = place_among(int_attribute(c->node, "end", s.rank), s.rank);
    int32_t *sizes;
    const tensor made = new_list(c, DTYPE_I32, max64(end - start, 0), &sizes);
    for (int axis = start; sizes && axis < end; axis++) sizes[axis - start] = (int32_t)s.dims[axis];
    return made;
}

tensor import_size(importing *c) {
    const tensor x = input_at(c, 0);
    return count_of(x) > INT32_MAX ? lacking(c, "a size past 32 bits") : integer_in(x, (int32_t)count_of(x));
}

tensor import_identity(importing *c) {
    for (int i = 1; i < c->node->in_count; i++) set_output(c, i, input_at(c, i));
    return input_at(c, 0);
}

tensor import_dropout(importing *c) {
    const tensor x = input_at(c, 0);
    if (integer_at(known_input(c, 2), 0, 0)) return lacking(c, "training mode");
    if (wants_output(c, 1)) set_output(c, 1, expand(integer_in(x, 1), shape_of(x)));
    return x;
}

tensor import_reshape(importing *c) {
    const tensor x = input_at(c, 0);
    shape s = shape_from(c, known_input(c, 1));
    int64_t *open = NULL;
    for (int axis = 0; axis < s.rank; axis++) {
        if (s.dims[axis] == 0 && !int_attribute(c->node, "allowzero", 0)) s.dims[axis] = dim(x, axis);
        if (s.dims[axis] == -1 && !open) {
            open = &s.dims[axis];
            *open = 1;
        }
    }
    if (open && shape_is_sane(&s) && shape_count(&s)) *open = count_of(x) / shape_count(&s);
    return reshape(x, s);
}

tensor import_flatten(importing *c) {
    const tensor x = input_at(c, 0);
    const shape s = shape_of(x);
    const int given = int_attribute(c->node, "axis", 1), axis = given == s.rank ? given : axis_within(c, given, s.rank);
    return reshape(x, SHAPE(shape_product(&s, 0, axis), shape_product(&s, axis, s.rank)));
}

tensor import_squeeze(importing *c) {
    const tensor x = input_at(c, 0);
    const numbers listed = attribute_or_input(c, "axes", 1);
    const unsigned axes = axis_set(c, listed, rank_of(x));
    shape s = {0};
    for (int axis = 0; axis < rank_of(x); axis++)
        if (listed.count < 0 ? dim(x, axis) != 1 : !(axes >> axis & 1)) s.dims[s.rank++] = dim(x, axis);
    return reshape(x, s);
}

tensor import_unsqueeze(importing *c) {
    const tensor x = input_at(c, 0);
    const numbers listed = attribute_or_input(c, "axes", 1);
    if (listed.count < 0) return reject(c, "it names no axes");
    if (rank_of(x) + listed.count > MAX_RANK) return lacking(c, "over %d axes", MAX_RANK);
    shape s = {rank_of(x) + listed.count};
    const unsigned axes = axis_set(c, listed, s.rank);
    for (int axis = 0, from = 0; axis < s.rank; axis++) s.dims[axis] = axes >> axis & 1 ? 1 : dim(x, from++);
    return reshape(x, s);
}

tensor import_transpose(importing *c) {
    const tensor x = input_at(c, 0);
    const numbers perm = listed_attribute(c, "perm");
    axis_order order = {rank_of(x)};
    if (perm.count >= 0 && perm.count != order.rank)
        return reject(c, "it orders %d axes of %d", perm.count, order.rank);
    for (int axis = 0; axis < order.rank; axis++)
        order.of[axis] = axis_within(c, integer_at(perm, axis, order.rank - 1 - axis), order.rank);
    return order.rank ? transpose(x, order) : x;
}

tensor import_depth_to_space(importing *c) {
    const tensor x = input_at(c, 0);
    const int64_t side = int_attribute(c->node, "blocksize", 0);
    const int64_t batch = dim(x, 0), height = dim(x, 2), width = dim(x, 3);
    if (side < 1 || rank_of(x) != 4) return reject(c, "it needs a picture and a block size");
    const int64_t channels = dim(x, 1) / side / side;
    const tensor blocks = same_string(string_attribute(c->node, "mode", "DCR"), "DCR")
                              ? transpose(reshape(x, SHAPE(batch, side, side, channels, height, width)),
                                          (axis_order){6, {0, 3, 4, 1, 5, 2}})
                              : transpose(reshape(x, SHAPE(batch, channels, side, side, height, width)),
                                          (axis_order){6, {0, 1, 4, 2, 5, 3}});
    return reshape(blocks, SHAPE(batch, channels, height * side, width * side));
}

// Copies of one item are a repeat, which the passes can share.
tensor import_expand(importing *c) {
    const tensor x = input_at(c, 0), whole = expand(x, shape_from(c, known_input(c, 1)));
    const bool repeats = rank_of(x) == rank_of(whole) && dim(x, 0) == 1 && count_of(whole) &&
                         count_of(whole) == count_of(x) * dim(whole, 0);
    return repeats && node_of(x)->op != OP_CONSTANT ? repeat(x, dim(whole, 0)) : whole;
}

tensor import_tile(importing *c) {
    tensor x = input_at(c, 0);
    const numbers repeats = known_input(c, 1);
    if (repeats.count != rank_of(x)) return reject(c, "it needs a count for each axis");
    for (int axis = 0; axis < repeats.count && all_well(c); axis++) {
        shape s = shape_of(x);
        const int64_t times = integer_at(repeats, axis, 1), outer = shape_product(&s, 0, axis);
        const int64_t inner = shape_product(&s, axis, s.rank);
        s.dims[axis] *= times;
        x = reshape(expand(reshape(x, SHAPE(outer, 1, inner)), SHAPE(outer, times, inner)), s);
    }
    return x;
}
