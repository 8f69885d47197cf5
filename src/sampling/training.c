// Numbers are rounded to fp32 where PyTorch rounds them: near the clean end, that moves sigma by 3e-5 of itself.
#include "sampling/training.h"

#include <math.h>

static const double LEAST_BETA = 1e-6, GREATEST_BETA = 0.5;

static double cosine_signal(double t) {
    return pow(cos((t + 0.008) / 1.008 * M_PI / 2), 2);
}

static float beta_at(const training_schedule *t, int index) {
    const double along = (double)index / (t->count - 1), first = t->beta_start, last = t->beta_end;
    if (t->has_trained_betas) return t->trained_betas[index];
    if (t->curve == BETAS_LINEAR) return (float)(first + (last - first) * along);
    if (t->curve == BETAS_COSINE)
        return (float)fmin(1 - cosine_signal((index + 1.0) / t->count) / cosine_signal((double)index / t->count),
                           0.999);
    const float root = (float)(sqrt(first) + (sqrt(last) - sqrt(first)) * along);
    return root * root;
}

// Stretches the signal's amplitude so that the first stays and the last is zero (Lin and others, 2023).
static void remove_last_signal(float *signals, int count) {
    const float first = sqrtf(signals[0]), last = sqrtf(signals[count - 1]);
    float previous = 1;
    double signal = 1;
    for (int i = 0; i < count; i++) {
        const float amplitude = (sqrtf(signals[i]) - last) * (first / (first - last));
        const float beta = 1 - amplitude * amplitude / previous;
        previous = amplitude * amplitude;
        signal *= 1 - beta;
        signals[i] = (float)signal;
    }
}

// False unless the sigmas come out finite and rising.
static bool derive_sigmas(training_schedule *t) {
    float *signals = t->sigmas, *last = &signals[t->count - 1];
    double signal = 1;
    for (int i = 0; i < t->count; i++) {
        signal *= 1 - beta_at(t, i);
        signals[i] = (float)signal;
    }
    if (t->zero_terminal_snr) remove_last_signal(signals, t->count);
    // No signal would be an infinite sigma. Diffusers puts 2^-24 in its place, even where the one before is less.
    if (*last == 0) *last = last[-1] > 0x1p-24f ? 0x1p-24f : last[-1] / 4;

    bool rising = true;
    for (int i = 0; i < t->count; i++) {
        t->sigmas[i] = sqrtf((1 - signals[i]) / signals[i]);
        rising &= isfinite(t->sigmas[i]) && t->sigmas[i] > (i ? t->sigmas[i - 1] : 0);
    }
    return rising;
}

static void read_trained_betas(config *c, training_schedule *t) {
    const json_t *betas = config_get(c, "trained_betas");
    if (!betas) return;
    t->has_trained_betas = json_array_size(betas) == (size_t)t->count;
    for (int i = 0; t->has_trained_betas && i < t->count; i++) {
        const double beta = json_number_value(json_array_get(betas, i));
        t->has_trained_betas = beta > 0 && beta <= 1;
        if (t->has_trained_betas) t->trained_betas[i] = (float)beta;
    }
    if (!t->has_trained_betas)
        config_refuse(c, GESSO_BAD_FILE, "trained_betas", "gesso needs %d numbers above 0 and at most 1", t->count);
}

void training_schedule_read(config *c, training_schedule *t) {
    static const char *const SPACINGS[] = {"linspace", "leading", "trailing", NULL};
    const bool given = c->root;
    *t = (training_schedule){0};
    t->curve = config_choice_at(c, "beta_schedule", -1, given ? BETAS_LINEAR : BETAS_SCALED_LINEAR,
                                CHOICES("linear", "scaled_linear", "squaredcos_cap_v2"));
    t->beta_start = config_number(c, "beta_start", given ? 0.0001 : 0.00085, LEAST_BETA, GREATEST_BETA);
    t->beta_end = config_number(c, "beta_end", given ? 0.02 : 0.012, LEAST_BETA, GREATEST_BETA);
    t->count = config_int(c, "num_train_timesteps", 1000, 2, MAX_TRAINING_STEPS);
    t->zero_terminal_snr = config_flag(c, "rescale_betas_zero_snr", false);
    read_trained_betas(c, t);
    t->prediction = config_choice(c, "prediction_type", CHOICES("epsilon", "v_prediction", "sample"));
    if (config_get(c, "timestep_spacing")) t->spacing = SPACINGS[config_choice(c, "timestep_spacing", SPACINGS)];
    t->steps_offset = config_int(c, "steps_offset", !given, 0, t->count - 1);
    if (!given || config_get(c, "set_alpha_to_one"))
        t->ddim_end = config_flag(c, "set_alpha_to_one", false) ? END_CLEAN : END_AT_FLOOR;
    t->distilled_steps = config_int(c, "original_inference_steps", 50, 1, MAX_TRAINING_STEPS);
    t->timestep_scaling = config_number(c, "timestep_scaling", 10, 1e-6, 1e6);
    if (!derive_sigmas(t))
        config_refuse(c, GESSO_BAD_FILE, t->has_trained_betas ? "trained_betas" : "beta_end",
                      "that leaves no signal, or adds no noise");
}

static bool check_beta(const char *which, double beta, gesso_error *err) {
    return beta == 0 || ((float)beta >= (float)LEAST_BETA && beta <= GREATEST_BETA) ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "the %s beta is %g, but must be from %g to %g", which, beta, LEAST_BETA,
                GREATEST_BETA);
}

bool training_schedule_override(training_schedule *t, const training_overrides *o, gesso_error *err) {
    if (!check_beta("first", o->beta_start, err) || !check_beta("last", o->beta_end, err)) return false;
    if (o->count && (o->count < 2 || o->count > MAX_TRAINING_STEPS))
        return FAIL(err, GESSO_INVALID_ARGUMENT, "%d training timesteps: choose 2 to %d", o->count, MAX_TRAINING_STEPS);
    if (t->curve == BETAS_COSINE && (o->beta_start || o->beta_end))
        return FAIL(err, GESSO_INVALID_ARGUMENT,
                    "the model's betas follow a cosine, which has no first or last to set");
    if (o->beta_start) t->beta_start = o->beta_start;
    if (o->beta_end) t->beta_end = o->beta_end;
    if (o->count) t->count = o->count;
    if (o->beta_start || o->beta_end || o->count) t->has_trained_betas = false;
    t->zero_terminal_snr |= o->zero_terminal_snr;
    return derive_sigmas(t) ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "betas from %g to %g leave no signal after %d timesteps", t->beta_start,
                t->beta_end, t->count);
}

static int timestep_below(const training_schedule *t, double timestep) {
    return (int)clamp64((int64_t)timestep, 0, t->count - 2);
}

double training_sigma(const training_schedule *t, double timestep) {
    const int below = timestep_below(t, timestep);
    return t->sigmas[below] + (timestep - below) * ((double)t->sigmas[below + 1] - t->sigmas[below]);
}

double training_sigma_by_log(const training_schedule *t, double timestep) {
    const int below = timestep_below(t, timestep);
    return t->sigmas[below] * pow((double)t->sigmas[below + 1] / t->sigmas[below], timestep - below);
}

double training_timestep(const training_schedule *t, double sigma) {
    int below = 0;
    while (below < t->count - 2 && t->sigmas[below + 1] <= sigma) below++;
    // Some samplers cut off the fraction, so this rounding can decide between two whole timesteps.
    const float low = (float)log((double)t->sigmas[below]), high = (float)log((double)t->sigmas[below + 1]);
    return below + fmin(fmax((log(sigma) - low) / (high - low), 0), 1);
}
