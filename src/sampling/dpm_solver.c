// The multistep DPM-Solvers (Lu and others, 2022). They fit a polynomial in log sigma to the model's last results,
// and integrate it against an exponential. DPM-Solver fits the predicted noise, and DPM-Solver++ the denoised latents.
#include "sampling/planner.h"

#include <math.h>

// Runs of fewer steps are unstable at their end unless the order falls there.
enum { SHORT_RUN = 15 };

static int order_of_step(const planner *p) {
    const int order = (int)min64(p->settings->order, p->taken + 1);
    return p->settings->lower_order && p->levels->steps < SHORT_RUN ? (int)min64(order, steps_left(p)) : order;
}

// The integral over the step of the results in p->memory, whose weight decays by exp(-decay) from one end to the other.
static weighted_sum integral(const planner *p, double decay) {
    const weighted_sum *results = p->memory;
    const double length = log(p->from.sigma / p->to.sigma), phi1 = -expm1(-decay), phi2 = 1 - phi1 / decay;
    const int order = order_of_step(p);
    const weighted_sum constant = times(phi1, results[0]);
    if (order == 1) return constant;

    const double r0 = log(p->past_sigmas[0] / p->from.sigma) / length;
    const weighted_sum change = times(1 / r0, plus(results[0], -1, results[1]));
    if (order == 2) return plus(constant, p->settings->heun ? phi2 : phi1 / 2, change);

    const double r1 = log(p->past_sigmas[1] / p->past_sigmas[0]) / length;
    const weighted_sum bend = times(1 / (r0 + r1), plus(change, -1 / r1, plus(results[1], -1, results[2])));
    // The bend's weight is half of what a true third order needs. It is so in both references.
    return plus(plus(constant, phi2, plus(change, r0, bend)), 0.5 - phi2 / decay, bend);
}

void dpm_solver_step(planner *p) {
    const double from = p->from.sigma, to = p->to.sigma;
    const weighted_sum slope = slope_at(p, p->from);
    remember(p->memory, MEMORY, slope);
    p->x = to > 0 ? plus(p->x, to, integral(p, log(to / from))) : plus(p->x, -from, slope);
}

// With eta, the old noise decays faster, and fresh noise makes up for it.
void dpmpp_step(planner *p) {
    const double eta = p->settings->eta, kept = p->to.sigma / p->from.sigma;
    const weighted_sum denoised = denoised_at(p, p->from);
    remember(p->memory, MEMORY, denoised);
    p->x = kept > 0 ? plus(integral(p, -(1 + eta) * log(kept)), pow(kept, 1 + eta), p->x) : denoised;
    if (eta > 0) p->x = plus(p->x, p->to.sigma * sqrt(1 - pow(kept, 2 * eta)), draw_noise(p));
}
