// Adams and Bashforth's methods: a step follows a weighted sum of the last few slopes.
#include "sampling/planner.h"

#include <math.h>

// The polynomial that is 1 at one of the nodes and 0 at the others.
static double lagrange(const double *nodes, int count, int which, double at) {
    double product = 1;
    for (int k = 0; k < count; k++)
        if (k != which) product *= (at - nodes[k]) / (nodes[which] - nodes[k]);
    return product;
}

// Integrates the polynomial through the slopes. It is at most a cubic, for which Simpson's rule is exact.
void lms_step(planner *p) {
    const double from = p->from.sigma, to = p->to.sigma;
    const double nodes[] = {from, p->past_sigmas[0], p->past_sigmas[1], p->past_sigmas[2]};
    const int order = (int)min64(p->settings->order, p->taken + 1);
    const weighted_sum slope = slope_at(p, p->from);
    remember(p->memory, MEMORY, slope);
    for (int k = 0; k < order; k++) {
        const double ends = lagrange(nodes, order, k, from) + lagrange(nodes, order, k, to);
        const double middle = lagrange(nodes, order, k, (from + to) / 2);
        p->x = plus(p->x, (to - from) * (ends + 4 * middle) / 6, p->memory[k]);
    }
}

// PNDM averages what the model predicts, so for a model of v it averages v, not the slope.
static weighted_sum predict(planner *p, noise_level level) {
    const weighted_sum slope = slope_at(p, level);
    if (p->training->prediction != PREDICT_V) return slope;
    const double spread = hypot(level.sigma, 1);
    return plus(times(spread, slope), -level.sigma / spread, p->x);
}

static weighted_sum follow(const planner *p, weighted_sum x, weighted_sum predicted, double from, double to) {
    if (p->training->prediction != PREDICT_V) return plus(x, to - from, predicted);
    const double spread = hypot(from, 1);
    return plus(x, (to - from) / spread, plus(predicted, from / spread, x));
}

// Where diffusers takes the first step to have begun, when it does it again: a stride above its end.
static double sigma_a_stride_above(const planner *p) {
    const double timestep = p->to.timestep + p->levels->stride;
    return p->levels->stride && timestep < p->from.timestep ? training_sigma(p->training, timestep) : p->from.sigma;
}

// PNDM without its Runge-Kutta start, as Stable Diffusion runs it: the weights are those for even steps, and the
// first step is Heun's.
void plms_step(planner *p) {
    enum { START = 1 };
    static const double WEIGHTS[][MEMORY] = {
        {1},
        {3. / 2, -1. / 2},
        {23. / 12, -16. / 12, 5. / 12},
        {55. / 24, -59. / 24, 37. / 24, -9. / 24},
    };
    const weighted_sum predicted = predict(p, p->from);
    remember(p->memory, MEMORY, predicted);
    weighted_sum mean = {0};
    for (int k = 0; k < MEMORY; k++) mean = plus(mean, WEIGHTS[min64(p->taken, MEMORY - 1)][k], p->memory[k]);
    if (!p->taken) p->memory[START] = p->x;
    const double landing = sigma_a_stride_below(p);
    p->x = relabel(follow(p, p->x, mean, p->from.sigma, landing), landing, p->to.sigma);
    if (p->taken || steps_left(p) == 1) return;

    const double start = sigma_a_stride_above(p);
    const weighted_sum at_end = predict(p, p->to);
    mean = times(0.5, plus(p->memory[0], 1, at_end));
    p->x = follow(p, relabel(p->memory[START], p->from.sigma, start), mean, start, p->to.sigma);
}
