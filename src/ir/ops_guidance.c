// Two cures for the washed-out pictures that strong guidance gives. Each measures one batch item at a time. Their
// settings are operands, so that a new value needs no new graph.
#include "ir/op.h"

#include "base/half.h"

#include <math.h>

static int64_t item_size(const op_call *call) {
    return element_count(&call->out) / extent(&call->out, 0);
}

static const float *item_of(const op_call *call, int operand, int64_t item) {
    return (const float *)call->in[operand].data + item * item_size(call);
}

static bool infer_items(op_call *call, gesso_error *err) {
    REQUIRE(is_plain_f32(&call->in[0]) && call->in[0].type.shape.rank >= 2,
            "the input must be fp32, with two axes or more");
    call->out.type = call->in[0].type;
    return true;
}

// threshold: y = clamp(x, -limit, limit) / limit, where the limit is a quantile of |x|, but at least a floor. This is
// Imagen's dynamic thresholding. The settings are the quantile, from 0 to 1, and the floor.
static bool infer_threshold(op_call *call, gesso_error *err) {
    REQUIRE(is_vector_of(&call->in[1], 2), "the settings must be a quantile and a floor");
    return infer_items(call, err);
}

// What would stand at this index if the magnitudes were sorted. They sort as their bits do, so the answer can be
// found bit by bit, without memory.
static double sorted_magnitude(const float *x, int64_t size, int64_t index) {
    uint32_t bits = 0;
    for (uint32_t bit = 1u << 30; bit; bit >>= 1) {
        const float trial = float_from_bits(bits | bit);
        int64_t below = 0;
        for (int64_t i = 0; i < size; i++) below += fabsf(x[i]) < trial;
        if (below <= index && !isnan(trial)) bits |= bit;
    }
    return float_from_bits(bits);
}

static void reference_threshold(const op_call *call, int64_t item) {
    const int64_t size = item_size(call);
    const float *x = item_of(call, 0, item), *settings = call->in[1].data;
    const double place = fmin(fmax(settings[0], 0), 1) * (double)(size - 1);
    const double low = sorted_magnitude(x, size, (int64_t)place),
                 high = sorted_magnitude(x, size, (int64_t)ceil(place));
    const double limit = fmax(low + (high - low) * (place - floor(place)), settings[1]);
    float *y = (float *)call->out.data + item * size;
    // What is not finite stays so, for the check that follows the loop.
    for (int64_t i = 0; i < size; i++)
        y[i] = !isfinite(x[i]) || x[i] == 0 ? x[i] : (float)(fmin(fmax(x[i], -limit), limit) / limit);
}

const op_descriptor threshold_op = {
    .operands = {"x", "quantile_and_floor"},
    .flags = OP_WHOLE_ITEMS | OP_OVERWRITES(0),
    .infer = infer_threshold,
    .reference = reference_threshold,
};

// rescale_guidance: scales x toward the standard deviation of `like`, by an amount from 0 to 1 (Lin and others, 2023).
static bool infer_rescale_guidance(op_call *call, gesso_error *err) {
    REQUIRE(type_equal(&call->in[1].type, &call->in[0].type), "the tensor to measure does not fit the input");
    REQUIRE(is_vector_of(&call->in[2], 1), "the amount must be one number");
    return infer_items(call, err);
}

static double squared_deviations(const float *x, int64_t size) {
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < size; i++) sum += x[i];
    const double mean = sum / (double)size;
    for (int64_t i = 0; i < size; i++) squares += (x[i] - mean) * (x[i] - mean);
    return squares;
}

static void reference_rescale_guidance(const op_call *call, int64_t item) {
    const int64_t size = item_size(call);
    const float *x = item_of(call, 0, item);
    const double amount = *(const float *)call->in[2].data, own = squared_deviations(x, size);
    const double ratio = own > 0 ? sqrt(squared_deviations(item_of(call, 1, item), size) / own) : 1;
    float *y = (float *)call->out.data + item * size;
    for (int64_t i = 0; i < size; i++) y[i] = (float)(x[i] * (1 + amount * (ratio - 1)));
}

const op_descriptor rescale_guidance_op = {
    .operands = {"x", "like", "amount"},
    .flags = OP_WHOLE_ITEMS | OP_OVERWRITES(0),
    .infer = infer_rescale_guidance,
    .reference = reference_rescale_guidance,
};
