#include "runtime/profile.h"

#include <stdio.h>

bool parse_shape_list(const network *n, const char *list, input_shapes *shapes, gesso_error *err) {
    bool named[MAX_INPUTS] = {0};
    int64_t batch = 0;
    for (const char *item = list; *(item += strspn(item, ", "));) {
        const int length = (int)strcspn(item, ":,");
        shape s;
        const char *end = item[length] == ':' ? parse_shape(item + length + 1, &s) : NULL;
        if (!end || (*end && !strchr(", ", *end)))
            return FAIL(err, GESSO_INVALID_ARGUMENT, "'%.*s' is not a name and a shape, such as sample:1x4x64x64",
                        (int)strcspn(item, ","), item);
        char name[128];
        snprintf(name, sizeof name, "%.*s", length, item);
        const int index = network_find_input(n, name, err);
        if (index < 0) return false;
        shapes->of[index] = s.rank ? s : SHAPE(1);
        named[index] = true;
        if (n->inputs[index].shape.dims[0] == ANY_BATCH) batch = s.dims[0];
        item = end;
    }
    for (int i = 0; i < n->input_count; i++) {
        const int64_t axis = n->inputs[i].shape.dims[0];
        if (batch && !named[i] && (axis == ANY_BATCH || axis == ONE_OR_BATCH)) shapes->of[i].dims[0] = batch;
    }
    return true;
}

void print_shape_list(const network *n, const input_shapes *shapes, text *out) {
    for (int i = 0; i < n->input_count; i++)
        text_printf(out, "%s%s:%s", i ? "," : "", n->inputs[i].name, label_shape(&shapes->of[i]).chars);
}

static bool check_builds(const network *n, const input_shapes *shapes, const char *which, gesso_error *err) {
    graph g;
    if (!network_check_shapes(n, shapes, err) || !network_build(n, shapes, &g, err))
        return FAIL_WITHIN(err, "the %s shapes", which);
    graph_free(&g);
    return true;
}

bool profile_apply(network *n, const shape_profile *p, gesso_error *err) {
    n->profile.given = false;
    if (!check_builds(n, &p->min, "min", err) || !check_builds(n, &p->opt, "opt", err) ||
        !check_builds(n, &p->max, "max", err))
        return false;
    for (int i = 0; i < n->input_count; i++) {
        const shape *min = &p->min.of[i], *opt = &p->opt.of[i], *max = &p->max.of[i];
        for (int axis = 0; axis < opt->rank; axis++)
            if (min->dims[axis] > opt->dims[axis] || opt->dims[axis] > max->dims[axis])
                return FAIL(err, GESSO_INVALID_ARGUMENT,
                            "%s: axis %d of the input %s needs min <= opt <= max, but they are %s, %s and %s", n->name,
                            axis, n->inputs[i].name, label_shape(min).chars, label_shape(opt).chars,
                            label_shape(max).chars);
    }
    n->profile = *p;
    n->profile.given = true;
    return true;
}
