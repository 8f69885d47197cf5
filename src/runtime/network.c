#include "runtime/network.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

void network_add_input(network *n, port p) {
    n->inputs[n->input_count++] = p;
}

// A guest's weights go by this, its number from 1, a dot, and their own names.
#define GUEST_PREFIX "guest_"

const char *guest_name(int guest) {
    static const char *const NAMES[MAX_GUESTS] = {GUEST_PREFIX "1", GUEST_PREFIX "2", GUEST_PREFIX "3",
                                                  GUEST_PREFIX "4", GUEST_PREFIX "5", GUEST_PREFIX "6",
                                                  GUEST_PREFIX "7", GUEST_PREFIX "8"};
    return NAMES[guest];
}

scope guest_scope(scope root, int guest) {
    return at(root, "%s", guest_name(guest));
}

weight_set *network_weights(const network *n, int index) {
    if (index == 0) return n->weights;
    return index <= n->guest_count ? n->guests[index - 1] : NULL;
}

// Leaves the name as that set knows it.
static weight_set *owner_of(const network *n, const char **name) {
    if (!n->guest_count || !starts_with(*name, GUEST_PREFIX)) return n->weights;
    const int number = (*name)[strlen(GUEST_PREFIX)] - '0';
    *name = strchr(*name, '.') + 1;
    return network_weights(n, number);
}

const stored_weight *network_find_weight(const network *n, const char *name, weight_set **owner) {
    weight_set *set = owner_of(n, &name);
    if (owner) *owner = set;
    return weights_find(set, name);
}

static bool declare_weight(void *n, const char *name, weight_role role, tensor_type *type, gesso_error *err) {
    weight_set *set = owner_of(n, &name);
    return weights_declare(set, name, role, type, err);
}

int network_find_input(const network *n, const char *name, gesso_error *err) {
    char known[512] = "";
    for (int i = 0; i < n->input_count; i++) {
        if (same_string(n->inputs[i].name, name)) return i;
        list_word(known, sizeof known, n->inputs[i].name);
    }
    error_set(err, GESSO_INVALID_ARGUMENT, "%s has no input '%s'; it takes %s", n->name, name, known);
    return -1;
}

shape shape_tensor_entry(const port *p, const tensor_view *values) {
    int32_t bits[MAX_RANK];
    shape entry = {(int)shape_count(&p->shape)};
    dtype_convert(p->dtype, bits, values->type.dtype, values->data, entry.rank);
    for (int i = 0; i < entry.rank; i++) entry.dims[i] = bits[i];
    return entry;
}

const char *port_axis_name(const port *p, int axis) {
    return p->shape.dims[axis] == ANY_BATCH || p->shape.dims[axis] == ONE_OR_BATCH ? "batch" : p->axis_names[axis];
}

input_shapes network_shapes(const network *n, int64_t rows, int64_t width, int64_t height) {
    input_shapes shapes = {0};
    for (int i = 0; i < n->input_count; i++) {
        shape *s = &shapes.of[i];
        *s = n->inputs[i].shape;
        if (n->inputs[i].is_shape_tensor)
            *s = shape_tensor_entry(&n->inputs[i],
                                    &(tensor_view){{DTYPE_I8}, (int8_t[MAX_RANK]){1, 1, 1, 1, 1, 1, 1, 1}});
        const int cell = n->inputs[i].in_pixels ? 1 : n->pixels_per_cell;
        for (int64_t *d = s->dims; d < s->dims + s->rank; d++) {
            switch (*d) {
            case ANY_BATCH:
            case ONE_OR_BATCH: *d = rows; break;
            case ANY_HEIGHT: *d = ceil_div(height, cell); break;
            case ANY_WIDTH: *d = ceil_div(width, cell); break;
            case ANY_LENGTH: *d = n->inputs[i].length; break;
            case ANY_SIZE: *d = n->inputs[i].usual.dims[d - s->dims]; break;
            default: break;
            }
        }
    }
    return shapes;
}

static bool fits_port(const port *p, const shape *s) {
    if (!shape_is_sane(s) || s->rank != p->shape.rank) return false;
    for (int axis = 0; axis < s->rank; axis++)
        if (p->shape.dims[axis] >= 0 ? s->dims[axis] != p->shape.dims[axis] : s->dims[axis] < 1) return false;
    return true;
}

bool port_check_shape(const network *n, const port *p, const shape *s, gesso_error *err) {
    static const char *const free_axes[] = {"batch", "height", "width", "length", "1 or batch", "any"};
    if (fits_port(p, s)) return true;
    char expected[256] = "", number[24];
    for (const int64_t *d = p->shape.dims; d < p->shape.dims + p->shape.rank; d++) {
        snprintf(number, sizeof number, "%" PRId64, *d);
        const char *name = p->axis_names[d - p->shape.dims], *size = *d < 0 ? free_axes[-*d - 1] : number;
        list_word(expected, sizeof expected, name ? name : size);
    }
    return FAIL(err, GESSO_INVALID_ARGUMENT, "%s: the input %s is %s, but must be [%s]", n->name, p->name,
                label_shape(s).chars, expected);
}

static bool check_range(const network *n, int index, const shape *s, gesso_error *err) {
    for (int axis = 0; axis < s->rank; axis++) {
        const int64_t size = s->dims[axis], low = n->profile.min.of[index].dims[axis];
        const int64_t high = n->profile.max.of[index].dims[axis];
        if ((size >= low && size <= high) || (size == 1 && n->inputs[index].shape.dims[axis] == ONE_OR_BATCH)) continue;
        return FAIL(err, GESSO_INVALID_ARGUMENT,
                    "%s: %s %d of the input %s is %" PRId64 ", outside the profile's range of %" PRId64 " to %" PRId64,
                    n->name, n->inputs[index].is_shape_tensor ? "value" : "axis", axis, n->inputs[index].name, size,
                    low, high);
    }
    return true;
}

bool network_check_shapes(const network *n, const input_shapes *shapes, gesso_error *err) {
    int batched = -1; // the first input that has the batch
    for (int i = 0; i < n->input_count; i++) {
        const port *p = &n->inputs[i];
        const shape *s = &shapes->of[i];
        if (p->optional && !s->rank) continue;
        if (p->is_shape_tensor && s->rank != shape_count(&p->shape))
            return FAIL(err, GESSO_INVALID_ARGUMENT, "%s: the input %s is a shape tensor of %" PRId64 " values, not %d",
                        n->name, p->name, shape_count(&p->shape), s->rank);
        if (!p->is_shape_tensor && !port_check_shape(n, p, s, err)) return false;
        if (n->profile.given && !check_range(n, i, s, err)) return false;
        if (p->shape.dims[0] != ANY_BATCH && (p->shape.dims[0] != ONE_OR_BATCH || s->dims[0] == 1)) continue;
        if (batched < 0) batched = i;
        const int64_t batch = shapes->of[batched].dims[0];
        if (s->dims[0] != batch)
            return FAIL(err, GESSO_INVALID_ARGUMENT, "%s: the input %s has a batch of %" PRId64 ", but %s of %" PRId64,
                        n->name, p->name, s->dims[0], n->inputs[batched].name, batch);
    }
    return true;
}

static tensor declare_input(scope root, const port *p, const shape *entry) {
    const tensor x = input(root, p->name, p->dtype, p->is_shape_tensor ? p->shape : *entry, p->fixed);
    if (!p->is_shape_tensor) return p->optional && !entry->rank ? NO_TENSOR : x;
    int32_t bits[MAX_RANK] = {0};
    for (int i = 0; i < entry->rank; i++) bits[i] = (int32_t)entry->dims[i];
    return constant(at(root, "%s", p->name), p->dtype, p->shape, bits);
}

bool network_build(const network *n, const input_shapes *shapes, graph *g, gesso_error *err) {
    builder b;
    const scope root = builder_begin(&b, declare_weight, (void *)n);
    tensor inputs[MAX_INPUTS] = {0};
    for (int i = 0; i < n->input_count; i++) inputs[i] = declare_input(root, &n->inputs[i], &shapes->of[i]);
    if (builder_ok(&b)) n->build(root, n->config, inputs);
    return builder_finish(&b, g, err) || FAIL_WITHIN(err, "%s", n->name);
}
