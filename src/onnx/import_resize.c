// Resize, an axis at a time. Each place of the result is a weighted sum of a few of the input's.
#include "onnx/operators.h"

#include <math.h>

enum { NEAREST = 1, LINEAR = 2, CUBIC = 4 }; // each mode, by its taps along an axis

typedef struct {
    int from, to;
    double scale;
} stretch;

static double source_place(const importing *c, const stretch *s, int place) {
    const char *rule = string_attribute(c->node, "coordinate_transformation_mode", "half_pixel");
    const double length = s->scale * s->from, centred = (place + 0.5) / s->scale - 0.5;
    if (same_string(rule, "asymmetric")) return place / s->scale;
    if (same_string(rule, "half_pixel")) return centred;
    if (same_string(rule, "pytorch_half_pixel")) return s->to > 1 ? centred : 0;
    if (same_string(rule, "half_pixel_symmetric")) return centred + s->from / 2.0 * (1 - s->to / length);
    if (same_string(rule, "align_corners")) return s->to > 1 ? (double)place * (s->from - 1) / (length - 1) : 0;
    lacking(c, "the coordinates %s", rule);
    return 0;
}

// The slack keeps a place that is whole on paper from falling on the wrong side.
static int nearest_source(const importing *c, const stretch *s, int place) {
    const char *rule = string_attribute(c->node, "nearest_mode", "round_prefer_floor");
    const double at = source_place(c, s, place), slack = 1e-9;
    const double chosen = same_string(rule, "floor")               ? floor(at + slack)
                          : same_string(rule, "ceil")              ? ceil(at - slack)
                          : same_string(rule, "round_prefer_ceil") ? floor(at + 0.5 + slack)
                                                                   : ceil(at - 0.5 - slack);
    return (int)fmin(fmax(chosen, 0), s->from - 1);
}

static bool doubles(const importing *c, const stretch *s) {
    if (ceil_div(s->to, 2) != s->from) return false;
    for (int place = 0; place < s->to; place++)
        if (nearest_source(c, s, place) != place / 2) return false;
    return true;
}

static tensor resize_nearest(const importing *c, tensor x, int axis, const stretch *s) {
    int32_t *sources;
    const tensor places = new_list(c, DTYPE_I32, s->to, &sources);
    for (int place = 0; sources && place < s->to; place++) sources[place] = nearest_source(c, s, place);
    return take(x, places, axis);
}

static double tap_weight(const importing *c, int taps, double distance) {
    const double a = float_attribute(c->node, "cubic_coeff_a", -0.75f), d = fabs(distance);
    if (taps == LINEAR) return 1 - d;
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : ((d - 5) * d + 8) * d * a - 4 * a;
}

static tensor resize_smoothly(const importing *c, tensor x, int axis, const stretch *s, int taps) {
    const bool excludes = int_attribute(c->node, "exclude_outside", 0);
    tensor sum = NO_TENSOR, total = NO_TENSOR;
    for (int tap = 1 - taps / 2; tap <= taps / 2; tap++) {
        int32_t *sources;
        float *shares;
        const tensor places = new_list(c, DTYPE_I32, s->to, &sources), weights = new_list(c, DTYPE_F32, s->to, &shares);
        for (int place = 0; shares && place < s->to; place++) {
            const double at = source_place(c, s, place), source = floor(at) + tap;
            sources[place] = (int32_t)fmin(fmax(source, 0), s->from - 1);
            shares[place] = excludes && sources[place] != source ? 0 : (float)tap_weight(c, taps, at - source);
        }
        const tensor term = mul(take(x, places, axis), along_axis(weights, axis, rank_of(x)));
        sum = sum.builder ? add(sum, term) : term;
        total = total.builder ? add(total, weights) : weights;
    }
    return excludes ? binary(FN_OVER, sum, along_axis(total, axis, rank_of(x))) : sum;
}

static void read_stretches(importing *c, tensor x, stretch *all) {
    const numbers scales = known_input(c, 2), sizes = known_input(c, 3), axes = listed_attribute(c, "axes");
    const numbers given = sizes.count > 0 ? sizes : scales;
    const char *policy = string_attribute(c->node, "keep_aspect_ratio_policy", "stretch");
    for (int axis = 0; axis < rank_of(x); axis++) all[axis] = (stretch){dim(x, axis), dim(x, axis), 1};
    if (given.count != (axes.count < 0 ? rank_of(x) : axes.count))
        reject(c, "it needs a scale or a size for each axis");
    if (!same_string(policy, "stretch")) lacking(c, "the policy %s", policy);
    for (int i = 0; i < given.count && all_well(c); i++) {
        stretch *s = &all[axis_within(c, integer_at(axes, i, i), rank_of(x))];
        const double length = sizes.count > 0 ? given.at[i] : floorf((float)(given.at[i] * s->from));
        if (!(length >= 1 && length <= 1 << 24) || !s->from)
            reject(c, "it cannot make %g places of %d", length, s->from);
        if (all_well(c)) *s = (stretch){s->from, (int)length, sizes.count > 0 ? length / s->from : given.at[i]};
    }
}

static bool is_kept(const stretch *s) {
    return s->scale == 1;
}

tensor import_resize(importing *c) {
    tensor x = input_at(c, 0);
    const char *mode = string_attribute(c->node, "mode", "nearest");
    const int taps = same_string(mode, "nearest") ? NEAREST : same_string(mode, "linear") ? LINEAR : CUBIC;
    stretch s[MAX_RANK] = {0};
    if (int_attribute(c->node, "antialias", 0)) return lacking(c, "antialiasing");
    if (same_string(string_attribute(c->node, "coordinate_transformation_mode", ""), "tf_crop_and_resize"))
        return lacking(c, "cropping");
    if (taps == CUBIC && !same_string(mode, "cubic")) return lacking(c, "the mode %s", mode);
    read_stretches(c, x, s);
    if (all_well(c) && taps == NEAREST && rank_of(x) == 4 && is_float(x) && is_kept(&s[0])) {
        for (int height = 1; height <= 2; height++) { // ONNX Runtime's optimiser resizes channels-last too
            if (!is_kept(&s[height == 1 ? 3 : 1]) || !doubles(c, &s[height]) || !doubles(c, &s[height + 1])) continue;
            const tensor like = expand(number_like(x, 0), SHAPE(1, s[height].to, s[height + 1].to, 1));
            return height == 1 ? upsample(x, like) : channels_first(upsample(channels_last(x), like));
        }
    }
    for (int axis = 0; all_well(c) && axis < rank_of(x); axis++)
        if (!is_kept(&s[axis]))
            x = taps == NEAREST ? resize_nearest(c, x, axis, &s[axis]) : resize_smoothly(c, x, axis, &s[axis], taps);
    return x;
}
