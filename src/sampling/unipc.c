// UniPC (Zhao and others, 2023), in the variant bh2. The call of the model that begins a step also corrects the step
// before, which gains an order for nothing.
#include "sampling/planner.h"

#include <math.h>

enum { MAX_ORDER = 3, START = 0, HISTORY = 1 };

// A result of the model, and where it was taken: 0 is the start of the step, and 1 its end, in log sigma.
typedef struct {
    weighted_sum denoised;
    double place;
} sample_point;

// Solves sum over k of weights[k] * place[k]^i = moments[i], for each i. Weight k is the moment of the polynomial that
// is 1 at place k and 0 at the others.
static double weight_of(const sample_point *points, int count, int which, const double *moments) {
    double polynomial[MAX_ORDER] = {1}, weight = 0;
    for (int k = 0; k < count; k++) {
        if (k == which) continue;
        for (int i = count - 1; i >= 0; i--)
            polynomial[i] = ((i ? polynomial[i - 1] : 0) - points[k].place * polynomial[i]) /
                            (points[which].place - points[k].place);
    }
    for (int i = 0; i < count; i++) weight += polynomial[i] * moments[i];
    return weight;
}

// Steps from sigmas[0], with the results that were taken there and at the sigmas before, and perhaps one at the end.
static weighted_sum advance(weighted_sum x, const weighted_sum *results, const double *sigmas, int order, double to,
                            const weighted_sum *at_end) {
    const double length = log(sigmas[0] / to), share = 1 - to / sigmas[0];
    sample_point points[MAX_ORDER];
    int count = 0;
    for (int k = 1; k < order; k++) points[count++] = (sample_point){results[k], log(sigmas[0] / sigmas[k]) / length};
    if (at_end) points[count++] = (sample_point){*at_end, 1};

    double moments[MAX_ORDER], integral = share;
    for (int i = 0; i < count; i++) {
        integral = 1 - (i + 1) * integral / length;
        moments[i] = integral;
    }
    x = toward(x, results[0], to / sigmas[0]);
    for (int k = 0; k < count; k++) {
        const double weight = count == 1 ? share / 2 : weight_of(points, count, k, moments);
        x = plus(x, weight / points[k].place, plus(points[k].denoised, -1, results[0]));
    }
    return x;
}

void unipc_step(planner *p) {
    weighted_sum *history = p->memory + HISTORY;
    const weighted_sum denoised = denoised_at(p, p->from);
    if (p->taken) p->x = advance(p->memory[START], history, p->past_sigmas, p->last_order, p->from.sigma, &denoised);
    p->memory[START] = p->x;
    remember(history, MAX_ORDER, denoised);

    const double sigmas[MAX_ORDER] = {p->from.sigma, p->past_sigmas[0], p->past_sigmas[1]};
    const int order = (int)min64(p->settings->order, p->taken + 1);
    p->last_order = p->settings->lower_order ? (int)min64(order, steps_left(p)) : order;
    p->x = p->to.sigma > 0 ? advance(p->x, history, sigmas, p->last_order, p->to.sigma, NULL) : denoised;
}
