// Samplers that call the model a second time, within the step or at its end. No model can be called at a sigma of
// zero, so a step that ends there is Euler's.
#include "sampling/planner.h"

#include <math.h>

enum { START, KEPT };

// Halfway in log sigma.
static noise_level halfway_to(const planner *p, double sigma) {
    const double middle = sqrt(p->from.sigma * sigma);
    return (noise_level){training_timestep(p->training, middle), middle};
}

// Keeps the latents as they were, and takes Euler's step.
static void probe(planner *p, double sigma) {
    const weighted_sum denoised = denoised_at(p, p->from);
    p->memory[START] = p->x;
    p->x = toward(p->x, denoised, sigma / p->from.sigma);
}

static void add_ancestral_noise(planner *p, overshoot o) {
    if (o.up > 0) p->x = plus(p->x, o.up, draw_noise(p));
}

// The trapezoid rule: the mean of Euler's step and of one along the slope at its end.
void heun_step(planner *p) {
    probe(p, p->to.sigma);
    if (p->to.sigma == 0) return;
    const weighted_sum slope = slope_at(p, p->to);
    p->x = times(0.5, plus(p->x, 1, plus(p->memory[START], p->to.sigma - p->from.sigma, slope)));
}

// The midpoint rule, on the slope.
void dpm2_step(planner *p) {
    const overshoot o = overshoot_by(p->settings->eta, p->from.sigma, p->to.sigma);
    const noise_level middle = halfway_to(p, o.down);
    probe(p, middle.sigma);
    if (middle.sigma > 0) {
        const weighted_sum slope = slope_at(p, middle);
        p->x = plus(p->memory[START], o.down - p->from.sigma, slope);
    }
    add_ancestral_noise(p, o);
}

// The midpoint rule, on the denoised latents.
void dpmpp_2s_step(planner *p) {
    const overshoot o = overshoot_by(p->settings->eta, p->from.sigma, p->to.sigma);
    const noise_level middle = halfway_to(p, o.down);
    probe(p, middle.sigma);
    if (middle.sigma > 0) {
        const weighted_sum denoised = denoised_at(p, middle);
        p->x = toward(p->memory[START], denoised, o.down / p->from.sigma);
    }
    add_ancestral_noise(p, o);
}

// An ancestral step to the middle, and then one over the whole way. Both take their noise from one Brownian path in
// sigma, so the second's is partly the first's.
void dpmpp_sde_step(planner *p) {
    const double eta = p->settings->eta, from = p->from.sigma, to = p->to.sigma;
    const noise_level middle = halfway_to(p, to);
    const overshoot first = overshoot_by(eta, from, middle.sigma), whole = overshoot_by(eta, from, to);
    probe(p, first.down);
    if (to == 0) return;
    if (eta > 0) {
        p->memory[KEPT] = draw_noise(p);
        p->x = plus(p->x, first.up, p->memory[KEPT]);
    }
    const weighted_sum denoised = denoised_at(p, middle);
    p->x = toward(p->memory[START], denoised, whole.down / from);
    if (eta == 0) return;
    const double shared = (from - middle.sigma) / (from - to);
    p->x = plus(p->x, whole.up, plus(times(sqrt(shared), p->memory[KEPT]), sqrt(1 - shared), draw_noise(p)));
}
