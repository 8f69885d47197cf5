// Samplers that call the model once for each step, and remember nothing.
#include "sampling/planner.h"

#include <math.h>

static void euler_to(planner *p, double sigma) {
    const overshoot o = overshoot_by(p->settings->eta, p->from.sigma, sigma);
    const weighted_sum denoised = denoised_at(p, p->from);
    p->x = toward(p->x, denoised, o.down / p->from.sigma);
    if (p->settings->eta > 0) p->x = plus(p->x, o.up, draw_noise(p));
}

void euler_step(planner *p) {
    euler_to(p, p->to.sigma);
}

// Against sigma, DDIM is Euler's method, and its eta is the ancestral one.
void ddim_step(planner *p) {
    const double sigma = sigma_a_stride_below(p);
    euler_to(p, sigma);
    p->x = relabel(p->x, sigma, p->to.sigma);
}

// A consistency model jumps to the clean latents, which get fresh noise for the next step.
void lcm_step(planner *p) {
    const double data_spread = 0.5, time = p->from.timestep * p->training->timestep_scaling;
    const double norm = hypot(time, data_spread);
    const weighted_sum denoised = denoised_at(p, p->from);
    p->x = plus(times(time / norm, denoised), pow(data_spread / norm, 2) / hypot(p->from.sigma, 1), p->x);
    if (p->to.sigma > 0) p->x = plus(p->x, p->to.sigma, draw_noise(p));
}

// Overshoots by the share eta of the next timestep. The product is rounded as PyTorch rounds it.
void tcd_step(planner *p) {
    const double eta = p->settings->eta, to = p->to.sigma;
    const double timestep = floorf((float)fmax(1 - eta, 0) * (float)p->to.timestep);
    const bool adds_noise = eta > 0 && steps_left(p) > 1;
    const double down = adds_noise ? fmin(training_sigma(p->training, timestep), to) : to;
    const weighted_sum denoised = denoised_at(p, p->from);
    p->x = toward(p->x, denoised, down / p->from.sigma);
    if (adds_noise) p->x = plus(p->x, sqrt(to * to - down * down), draw_noise(p));
}
