// Operators that join, cut and look up.
#include "onnx/operators.h"

static int axis_attribute(const importing *c, tensor x) {
    return axis_within(c, int_attribute(c->node, "axis", 0), rank_of(x));
}

// By halves, since joining them in turn would copy the first once for each of the others.
// NOLINTNEXTLINE(misc-no-recursion): to the logarithm of the count
static tensor join_inputs(importing *c, int first, int count, int axis) {
    if (count <= 1) return input_at(c, first);
    const int half = count - count / 2;
    const tensor head = join_inputs(c, first, half, axis);
    return concat(head, join_inputs(c, first + half, count - half, axis), axis);
}

tensor import_concat(importing *c) {
    return join_inputs(c, 0, c->node->in_count, axis_attribute(c, input_at(c, 0)));
}

tensor import_split(importing *c) {
    const tensor x = input_at(c, 0);
    const int axis = axis_attribute(c, x), size = dim(x, axis), parts = c->node->out_count;
    const numbers sizes = attribute_or_input(c, "split", 1);
    double total = 0;
    for (int i = 0; i < sizes.count; i++) total += sizes.at[i];
    if (sizes.count > 0 && (sizes.count != parts || total != size))
        return reject(c, "it needs a size for each output, and they must add up to %d", size);
    tensor first = {x.builder, 0};
    for (int64_t i = 0, start = 0; i < parts && all_well(c); i++) {
        const int64_t end = start + integer_at(sizes, (int)i, (int)min64(ceil_div(size, parts), size - start));
        const tensor part = slice(x, axis, (int)start, (int)clamp64(end, -1, INT32_MAX));
        set_output(c, (int)i, part);
        if (!i) first = part;
        start = end;
    }
    return first;
}

static tensor strided_slice(tensor x, int axis, int64_t start, int64_t end, int64_t step) {
    const int64_t size = dim(x, axis), backwards = step < 0;
    start = clamp64(start < 0 ? start + size : start, 0, size - backwards);
    end = clamp64(end < 0 ? end + size : end, -backwards, size - backwards);
    if (step == 1 || !size) return slice(x, axis, (int)start, (int)max64(start, end));
    const int64_t count = ceil_div(max64(backwards ? start - end : end - start, 0), backwards ? -step : step);
    return take(x, with_number(FN_PLUS, counting(x, count, step), (double)start), axis);
}

tensor import_slice(importing *c) {
    tensor x = input_at(c, 0);
    const numbers starts = known_input(c, 1), ends = known_input(c, 2), axes = known_input(c, 3);
    const numbers steps = known_input(c, 4);
    for (int i = 0; i < starts.count && all_well(c); i++) {
        const int axis = axis_within(c, integer_at(axes, i, i), rank_of(x)), step = integer_at(steps, i, 1);
        if (!step || i >= ends.count) return reject(c, "it needs an end and a step for each start");
        x = strided_slice(x, axis, integer_at(starts, i, 0), integer_at(ends, i, 0), step);
    }
    return x;
}

static tensor pad_with_own(importing *c, const char *mode, tensor x, int axis, int before, int after) {
    const int64_t size = dim(x, axis), period = same_string(mode, "wrap") ? size : 2 * size - 2;
    const bool edge = same_string(mode, "edge") || size < 2;
    if (!edge && !same_string(mode, "wrap") && !same_string(mode, "reflect")) return lacking(c, "the mode %s", mode);
    int32_t *sources;
    const tensor places = new_list(c, DTYPE_I32, size + before + after, &sources);
    for (int64_t i = 0; sources && i < count_of(places); i++) {
        const int64_t at = edge ? clamp64(i - before, 0, size - 1) : ((i - before) % period + period) % period;
        sources[i] = (int32_t)(at < size ? at : period - at);
    }
    return take(x, places, axis);
}

tensor import_pad(importing *c) {
    tensor x = input_at(c, 0);
    const numbers pads = known_input(c, 1), axes = known_input(c, 3);
    const char *mode = string_attribute(c->node, "mode", "constant");
    const int count = axes.count < 0 ? rank_of(x) : axes.count;
    const tensor value =
        is_given(c, 2) && count_of(input_at(c, 2)) ? reshape(input_at(c, 2), (shape){0}) : number_like(x, 0);
    if (pads.count != 2 * count) return reject(c, "it needs two pads for each axis");
    for (int i = 0; i < count && all_well(c); i++) {
        const int axis = axis_within(c, integer_at(axes, i, i), rank_of(x));
        int before = integer_at(pads, i, 0), after = integer_at(pads, count + i, 0);
        if (before < 0 || after < 0) x = slice(x, axis, (int)max64(-before, 0), dim(x, axis) + (int)min64(after, 0));
        before = (int)max64(before, 0);
        after = (int)max64(after, 0);
        if (!before && !after) continue;
        x = same_string(mode, "constant") ? padded(x, axis, before, after, value)
                                          : pad_with_own(c, mode, x, axis, before, after);
    }
    return x;
}

tensor import_triangle(importing *c) {
    const tensor x = input_at(c, 0), rows = along_axis(counting(x, dim(x, -2), 1), 0, 2);
    const tensor diagonal = binary(FN_MINUS, counting(x, dim(x, -1), 1), rows);
    const tensor limit = is_given(c, 1) ? input_at(c, 1) : integer_in(x, 0);
    const function keeps = int_attribute(c->node, "upper", 1) ? FN_AT_LEAST : FN_AT_MOST;
    return choose(binary(keeps, diagonal, limit), x, number_like(x, 0));
}

bool table_form(const onnx_node *n, const shape *stored, onnx_weight *form) {
    form->shape = *stored;
    form->order = (axis_order){2, {0, 1}};
    return stored->rank == 2 && int_attribute(n, "axis", 0) == 0;
}

static void check_known_indices(importing *c, tensor index, int size) {
    const numbers places = node_of(index)->op == OP_CONSTANT ? known(c, index) : (numbers){0};
    for (int i = 0; i < places.count; i++)
        if (places.at[i] < -size || places.at[i] >= size) reject(c, "it looks at place %.0f of %d", places.at[i], size);
}

tensor import_gather(importing *c) {
    const tensor x = input_at(c, 0), index = input_at(c, 1);
    const int axis = axis_attribute(c, x);
    check_known_indices(c, index, dim(x, axis));
    return c->node->kernel ? gather(x, index) : take(x, index, axis);
}

static tensor flat(tensor x) {
    return reshape(x, SHAPE(count_of(x)));
}

static tensor offset_along(tensor index, int size, int64_t stride) {
    return with_number(FN_TIMES, with_number(FN_MODULO, index, size), (double)stride);
}

tensor import_gather_elements(importing *c) {
    const tensor x = input_at(c, 0), index = input_at(c, 1);
    const shape s = shape_of(x);
    const int axis = axis_attribute(c, x);
    if (rank_of(index) != s.rank) return reject(c, "the index needs as many axes as the data");
    check_known_indices(c, index, dim(x, axis));
    tensor places = offset_along(index, dim(x, axis), shape_product(&s, axis + 1, s.rank));
    for (int i = 0; i < s.rank; i++)
        if (i != axis)
            places = binary(FN_PLUS, places,
                            along_axis(counting(x, dim(index, i), shape_product(&s, i + 1, s.rank)), i, s.rank));
    return take(flat(x), places, 0);
}

// The last axis of the index addresses the axes of `s` from `first` on. Gives the rows that this makes of those up to
// there, in the shape of the index without that axis.
static tensor addressed_rows(const importing *c, const shape *s, int first, tensor index) {
    shape each = shape_of(index);
    if (first < 0 || first >= each.rank || dim(index, -1) > s->rank - first)
        return reject(c, "the index does not fit the data");
    const int end = first + dim(index, -1);
    each.rank--;
    tensor rows = expand(integer_in(index, 0), each);
    for (int axis = 0; axis < end; axis++) {
        const int64_t stride = shape_product(s, axis + 1, end);
        const tensor offsets = axis < first
                                   ? along_axis(counting(index, s->dims[axis], stride), axis, each.rank)
                                   : offset_along(reshape(slice(index, -1, axis - first, axis - first + 1), each),
                                                  (int)s->dims[axis], stride);
        rows = binary(FN_PLUS, rows, offsets);
    }
    return rows;
}

tensor import_gather_nd(importing *c) {
    const shape s = shape_of(input_at(c, 0));
    const int first = int_attribute(c->node, "batch_dims", 0);
    const tensor rows = addressed_rows(c, &s, first, input_at(c, 1));
    if (!all_well(c)) return rows;
    const int end = first + dim(input_at(c, 1), -1);
    if (!end) return lacking(c, "an empty index");
    shape merged = {1, {shape_product(&s, 0, end)}};
    for (int axis = end; axis < s.rank; axis++) merged.dims[merged.rank++] = s.dims[axis];
    return take(reshape(input_at(c, 0), merged), rows, 0);
}

// The first of the known rows if they follow one another, and otherwise -1.
static int start_of_run(importing *c, tensor rows) {
    const numbers places = node_of(rows)->op == OP_CONSTANT ? known(c, rows) : (numbers){0};
    for (int i = 1; i < places.count; i++)
        if (places.at[i] != places.at[0] + i) return -1;
    return integer_at(places, 0, -1);
}

tensor import_scatter_nd(importing *c) {
    const char *reduction_name = string_attribute(c->node, "reduction", "none");
    const tensor x = input_at(c, 0), updates = input_at(c, 2);
    shape s = shape_of(x);
    if (!same_string(reduction_name, "none")) return lacking(c, "the reduction %s", reduction_name);
    const tensor rows = addressed_rows(c, &s, 0, input_at(c, 1));
    if (!all_well(c) || !count_of(rows)) return x;
    const int end = dim(input_at(c, 1), -1), start = end == 1 ? start_of_run(c, rows) : -1;
    if (start >= 0) { // x[a:b] = updates, which is how sliced attention gathers its results
        s.dims[0] = count_of(rows);
        const tensor head = concat(slice(x, 0, 0, start), reshape(updates, s), 0);
        return concat(head, slice(x, 0, dim(head, 0), dim(x, 0)), 0);
    }
    const int64_t width = shape_product(&s, end, s.rank);
    node scatter = {OP_SCATTER, {reshape(x, SHAPE(shape_product(&s, 0, end), width)).id, rows.id}};
    scatter.in[2] = reshape(updates, SHAPE(count_of(rows), width)).id;
    return reshape(builder_add(x.builder, &scatter), s);
}
