#include "runtime/network.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

void network_add_input(network *n, port p) {
    n->inputs[n->input_count++] = p;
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

input_shapes network_shapes(const network *n, int64_t rows, int64_t width, int64_t height) {
    input_shapes shapes = {0};
    for (int i = 0; i < n->input_count; i++) {
        shape *s = &shapes.of[i];
        *s = n->inputs[i].shape;
        for (int64_t *d = s->dims; d < s->dims + s->rank; d++) {
            switch (*d) {
            case ANY_BATCH:
            case ONE_OR_BATCH: *d = rows; break;
            case ANY_HEIGHT: *d = ceil_div(height, n->pixels_per_cell); break;
            case ANY_WIDTH: *d = ceil_div(width, n->pixels_per_cell); break;
            case ANY_LENGTH: *d = n->inputs[i].length; break;
            default: break;
            }
        }
    }
    return shapes;
}

static bool fits_port(const port *p, const shape *s) {
    if (!shape_is_sane(s) || s->rank != p->shape.rank) return false;
    for (int axis = 0; axis < s->rank; axis++)
        if (p->shape.dims[axis] > 0 ? s->dims[axis] != p->shape.dims[axis] : s->dims[axis] < 1) return false;
    return true;
}

static bool refuse_shape(const network *n, const port *p, const shape *s, gesso_error *err) {
    static const char *const free_axes[] = {"batch", "height", "width", "length", "1 or batch"};
    char expected[256] = "", number[24];
    for (const int64_t *d = p->shape.dims; d < p->shape.dims + p->shape.rank; d++) {
        snprintf(number, sizeof number, "%" PRId64, *d);
        list_word(expected, sizeof expected, *d < 0 ? free_axes[-*d - 1] : number);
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
                    "%s: axis %d of the input %s is %" PRId64 ", outside the profile's range of %" PRId64
                    " to %" PRId64,
                    n->name, axis, n->inputs[index].name, size, low, high);
    }
    return true;
}

bool network_check_shapes(const network *n, const input_shapes *shapes, gesso_error *err) {
    int64_t batch = 0;
    for (int i = 0; i < n->input_count; i++) {
        const port *p = &n->inputs[i];
        const shape *s = &shapes->of[i];
        if (p->optional && !s->rank) continue;
        if (!fits_port(p, s)) return refuse_shape(n, p, s, err);
        if (n->profile.given && !check_range(n, i, s, err)) return false;
        if (p->shape.dims[0] != ANY_BATCH && (p->shape.dims[0] != ONE_OR_BATCH || s->dims[0] == 1)) continue;
        if (batch && s->dims[0] != batch)
            return FAIL(err, GESSO_INVALID_ARGUMENT, "%s: the input %s has a batch of %" PRId64 ", but %s of %" PRId64,
                        n->name, p->name, s->dims[0], n->inputs[0].name, batch);
        batch = s->dims[0];
    }
    return true;
}

bool network_build(const network *n, const input_shapes *shapes, graph *g, gesso_error *err) {
    builder b;
    const scope root = builder_begin(&b, weights_declare, n->weights);
    tensor inputs[MAX_INPUTS] = {0};
    for (int i = 0; i < n->input_count; i++) {
        inputs[i] = input(root, n->inputs[i].name, n->inputs[i].dtype, shapes->of[i], n->inputs[i].fixed);
        if (n->inputs[i].optional && !shapes->of[i].rank) inputs[i] = NO_TENSOR;
    }
    n->build(root, n->config, inputs);
    return builder_finish(&b, g, err) || FAIL_WITHIN(err, "%s", n->name);
}
