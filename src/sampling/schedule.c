#include "sampling/schedule.h"

#include "base/text.h"
#include "sampling/spelling.h"

#include <math.h>

// Stands for an infinite sigma: the signal is below what fp32 can hold beside the noise.
static const double PURE_NOISE = 0x1p24;

static bool has_whole_timesteps(spacing style) {
    return style == SPACING_DISCRETE || style == SPACING_DDIM;
}

static noise_level level_of_timestep(const training_schedule *t, spacing style, double timestep) {
    timestep = fmin(fmax(timestep, 0), t->count - 1);
    timestep = has_whole_timesteps(style) ? rint(timestep) : (float)timestep;
    // DDIM takes a terminal SNR of zero at its word. Predicted noise would then say nothing about the picture.
    if (style == SPACING_DDIM && t->zero_terminal_snr && t->prediction != PREDICT_EPSILON && timestep == t->count - 1)
        return (noise_level){timestep, PURE_NOISE};
    const double sigma = style == SPACING_A1111 ? training_sigma_by_log(t, timestep) : training_sigma(t, timestep);
    return (noise_level){timestep, sigma};
}

// rint or floor; NULL leaves a timestep as it is.
typedef double rounding(double timestep);

static rounding *if_discrete(spacing style, rounding *make_whole) {
    return style == SPACING_DISCRETE ? make_whole : NULL;
}

static noise_level level_of_sigma(const training_schedule *t, double sigma, rounding *make_whole) {
    const double timestep = training_timestep(t, sigma);
    return (noise_level){make_whole ? make_whole(timestep) : timestep, sigma};
}

// From 0 at the first step to 1 at the last.
static double along(const noise_levels *levels, int step) {
    return (double)step / (double)max64(levels->steps - 1, 1);
}

// Schedules of timesteps. Their arithmetic is NumPy's, which decides how ties are rounded.

static void fill_evenly(const training_schedule *t, spacing style, int intervals, noise_levels *levels) {
    for (int i = 0; i < levels->steps; i++)
        levels->at[i] = level_of_timestep(t, style, intervals ? (t->count - 1.0) / intervals * (intervals - i) : 0);
}

static void fill_normal(const training_schedule *t, spacing style, noise_levels *levels) {
    fill_evenly(t, has_whole_timesteps(style) ? style : SPACING_A1111, (int)max64(levels->steps - 1, 1), levels);
}

static void fill_sgm_uniform(const training_schedule *t, spacing style, noise_levels *levels) {
    fill_evenly(t, has_whole_timesteps(style) ? style : SPACING_A1111, levels->steps, levels);
}

static void fill_linspace(const training_schedule *t, spacing style, noise_levels *levels) {
    if (style == SPACING_A1111)
        fill_normal(t, style, levels);
    else
        fill_evenly(t, style, levels->steps - (style != SPACING_DISCRETE), levels);
    levels->stride = t->count / levels->steps;
    levels->wide_start = false;
}

static void fill_leading(const training_schedule *t, spacing style, noise_levels *levels) {
    const int points = levels->steps + (style == SPACING_DISCRETE), gap = (int)max64(t->count / points, 1);
    for (int i = 0; i < levels->steps; i++)
        levels->at[i] = level_of_timestep(t, style, (points - 1 - i) * gap + t->steps_offset);
    levels->stride = t->count / levels->steps;
    levels->wide_start = style != SPACING_A1111;
}

static void fill_trailing(const training_schedule *t, spacing style, noise_levels *levels) {
    const double gap = t->count - (t->count - (double)t->count / levels->steps); // as arange finds its step
    for (int i = 0; i < levels->steps; i++) levels->at[i] = level_of_timestep(t, style, rint(t->count - i * gap) - 1);
    levels->stride = t->count / levels->steps;
    levels->wide_start = false;
}

static void fill_simple(const training_schedule *t, spacing style, noise_levels *levels) {
    for (int i = 0; i < levels->steps; i++)
        levels->at[i] = level_of_timestep(t, style, t->count - 1 - floor(i * ((double)t->count / levels->steps)));
}

// Climbs from timestep 1 by a whole stride, so it may take more steps than were asked for.
static void fill_ddim(const training_schedule *t, spacing style, noise_levels *levels) {
    const int gap = (int)max64(t->count / levels->steps, ceil_div(t->count, MAX_STEPS));
    const noise_level end = levels->at[levels->steps];
    levels->steps = (int)ceil_div(t->count - 1, gap);
    for (int i = 0; i < levels->steps; i++)
        levels->at[i] = level_of_timestep(t, style, 1 + (levels->steps - 1 - i) * gap);
    levels->at[levels->steps] = end;
}

// Picks among the timesteps that a consistency model was distilled on, while there are enough of them.
static void fill_lcm(const training_schedule *t, spacing style, noise_levels *levels) {
    const int choices = levels->steps <= t->distilled_steps ? (int)min64(t->distilled_steps, t->count) : t->count;
    const int gap = t->count / choices;
    for (int i = 0; i < levels->steps; i++)
        levels->at[i] = level_of_timestep(t, style, (choices - floor(i * ((double)choices / levels->steps))) * gap - 1);
}

// Schedules of sigmas.

typedef double sigma_curve(double high, double low, double along);

static void fill_curve(const training_schedule *t, spacing style, sigma_curve *curve, rounding *make_whole,
                       noise_levels *levels) {
    double high = t->sigmas[t->count - 1], low = t->sigmas[0];
    if (style == SPACING_CONTINUOUS || style == SPACING_DPM2) {
        // Euler takes the range from the model's own schedule, even for a single step.
        schedule_named(t->spacing ? t->spacing : "linspace", &(gesso_error){0})->fill(t, style, levels);
        high = levels->at[0].sigma;
        low = levels->at[levels->steps - 1].sigma;
    }
    for (int i = 0; i < levels->steps; i++)
        levels->at[i] = level_of_sigma(t, curve(high, low, along(levels, i)), make_whole);
}

static double karras(double high, double low, double along) {
    const double rho = 7, top = pow(high, 1 / rho);
    return pow(top + along * (pow(low, 1 / rho) - top), rho);
}

static double exponential(double high, double low, double along) {
    return high * pow(low / high, along);
}

// The integral of (u (1 - u))^-0.4 from 0 to x, for x up to a half.
static double incomplete_beta(double x) {
    const double shape = 0.6;
    double sum = 0, term = 1;
    for (int n = 0; term > 1e-17; n++) {
        sum += term / (shape + n);
        term *= x * (n + 1 - shape) / (n + 1);
    }
    return pow(x, shape) * sum;
}

// Of the distribution Beta(0.6, 0.6), which is symmetric.
static double beta_quantile(double p) {
    const double area = 2 * incomplete_beta(0.5) * fmin(p, 1 - p);
    double x = 0;
    for (int bit = 2; bit <= 52; bit++)
        if (incomplete_beta(x + ldexp(1, -bit)) <= area) x += ldexp(1, -bit);
    return p > 0.5 ? 1 - x : x;
}

static double beta(double high, double low, double along) {
    return low + (high - low) * beta_quantile(1 - along);
}

static void fill_karras(const training_schedule *t, spacing style, noise_levels *levels) {
    const bool rounds = style == SPACING_DPM2 || (style == SPACING_DISCRETE && t->curve != BETAS_COSINE);
    fill_curve(t, style, karras, rounds ? rint : if_discrete(style, floor), levels);
}

static void fill_exponential(const training_schedule *t, spacing style, noise_levels *levels) {
    fill_curve(t, style, exponential, if_discrete(style, floor), levels);
}

static void fill_beta(const training_schedule *t, spacing style, noise_levels *levels) {
    fill_curve(t, style, beta, if_discrete(style, floor), levels);
}

// Even in the angle whose tangent is sigma. It ends at the least noise of training, whatever the sampler.
static void fill_kl_optimal(const training_schedule *t, spacing style, noise_levels *levels) {
    const double high = atan((double)t->sigmas[t->count - 1]), low = atan((double)t->sigmas[0]);
    for (int i = 0; i <= levels->steps; i++)
        levels->at[i] = level_of_sigma(t, tan(high + (low - high) * i / levels->steps), if_discrete(style, rint));
}

// The ten steps of Sabour, Fidler and Kreis (2024), stretched in log sigma. A1111 spends a step on the table's end.
static void fill_ays(const training_schedule *t, spacing style, noise_levels *levels) {
    enum { TABLE_STEPS = 10 };
    static const double SIGMAS[2][TABLE_STEPS + 1] = {
        {14.615, 6.475, 3.861, 2.697, 1.886, 1.396, 0.963, 0.652, 0.399, 0.152, 0.029},
        {14.615, 6.315, 3.771, 2.181, 1.342, 0.862, 0.555, 0.380, 0.234, 0.113, 0.029},
    };
    static const int TIMESTEPS[2][TABLE_STEPS] = {
        {999, 850, 736, 645, 545, 455, 343, 233, 124, 24},
        {999, 845, 730, 587, 443, 310, 193, 116, 53, 13},
    };
    const double *table = SIGMAS[t->is_xl];
    const bool as_published = levels->steps == TABLE_STEPS && t->count == 1000;
    for (int i = 0; i < levels->steps; i++) {
        const double place = TABLE_STEPS * (style == SPACING_A1111 ? along(levels, i) : (double)i / levels->steps);
        const int row = (int)min64((int64_t)place, TABLE_STEPS - 1);
        levels->at[i] = level_of_sigma(t, exponential(table[row], table[row + 1], place - row), NULL);
        if (has_whole_timesteps(style))
            levels->at[i] = level_of_timestep(t, style, as_published ? TIMESTEPS[t->is_xl][i] : levels->at[i].timestep);
    }
}

const schedule SCHEDULES[] = {
    {"linspace", "Uniform", fill_linspace},
    {"leading", "Leading", fill_leading},
    {"trailing", "Trailing", fill_trailing},
    {"karras", "Karras", fill_karras, "ka"},
    {"exponential", "Exponential", fill_exponential, "exp"},
    {"polyexponential", "Polyexponential", fill_exponential}, // the same curve, at A1111's default rho
    {"sgm_uniform", "SGM Uniform", fill_sgm_uniform},
    {"beta", "Beta", fill_beta},
    {"ays", "Align Your Steps", fill_ays},
    {"kl_optimal", "KL Optimal", fill_kl_optimal},
    {"simple", "Simple", fill_simple},
    {"normal", "Normal", fill_normal, "discrete"},
    {"ddim", "DDIM", fill_ddim},
    {"lcm", "LCM", fill_lcm},
    {0},
};

const schedule CUSTOM_SCHEDULE = {"custom", "Custom"};

const schedule *schedule_named(const char *name, gesso_error *err) {
    char known[256] = "";
    for (const schedule *s = SCHEDULES; s->name; s++) {
        if (is_spelled(name, s->name) || is_spelled(name, s->label) || is_spelled(name, s->alias)) return s;
        list_word(known, sizeof known, s->name);
    }
    return NULL_AFTER(
        FAIL(err, GESSO_INVALID_ARGUMENT, "there is no schedule '%s'; the schedules are %s", name, known));
}

static void begin_levels(const schedule *s, const training_schedule *t, spacing style, int steps,
                         noise_levels *levels) {
    const bool leads = t->spacing && same_string(t->spacing, "leading");
    *levels = (noise_levels){s, steps, .wide_start = leads && style != SPACING_A1111};
}

void schedule_levels(const schedule *s, const training_schedule *training, spacing style, int steps, run_end end,
                     noise_levels *levels) {
    begin_levels(s, training, style, steps, levels);
    levels->at[steps].sigma = end == END_AT_FLOOR ? training->sigmas[0] : 0;
    s->fill(training, style, levels);
}

void custom_levels(const double *sigmas, const training_schedule *training, spacing style, int steps,
                   noise_levels *levels) {
    begin_levels(&CUSTOM_SCHEDULE, training, style, steps, levels);
    for (int i = 0; i <= steps; i++) levels->at[i] = level_of_sigma(training, sigmas[i], if_discrete(style, rint));
}
