#include "diffusion/schedule.h"

#include "base/text.h"

#include <math.h>
#include <strings.h>

typedef enum { BETAS_LINEAR, BETAS_SCALED_LINEAR, BETAS_COSINE } beta_curve;

static double cosine_signal(double t) {
    return pow(cos((t + 0.008) / 1.008 * M_PI / 2), 2);
}

static float beta_at(beta_curve curve, double first, double last, int index, int count) {
    const double along = (double)index / (count - 1);
    if (curve == BETAS_LINEAR) return (float)(first + (last - first) * along);
    if (curve == BETAS_COSINE)
        return (float)fmin(1 - cosine_signal((index + 1.0) / count) / cosine_signal((double)index / count), 0.999);
    const float root = (float)(sqrt(first) + (sqrt(last) - sqrt(first)) * along);
    return root * root;
}

void training_schedule_read(config *c, training_schedule *training) {
    const bool given = c->root;
    config_expect(c, "{\"rescale_betas_zero_snr\": false, \"trained_betas\": null}");
    const beta_curve curve = config_choice_at(c, "beta_schedule", -1, given ? BETAS_LINEAR : BETAS_SCALED_LINEAR,
                                              CHOICES("linear", "scaled_linear", "squaredcos_cap_v2"));
    const double first = config_number(c, "beta_start", given ? 0.0001 : 0.00085, 1e-6, 0.5);
    const double last = config_number(c, "beta_end", given ? 0.02 : 0.012, 1e-6, 0.5);
    training->count = config_int(c, "num_train_timesteps", 1000, 2, MAX_TRAINING_STEPS);
    training->prediction = config_choice(c, "prediction_type", CHOICES("epsilon", "v_prediction", "sample"));
    // Rounded where PyTorch rounds: near the clean end, that moves sigma by 3e-5 of itself.
    double signal = 1;
    for (int i = 0; i < training->count; i++) {
        signal *= 1 - beta_at(curve, first, last, i, training->count);
        training->sigmas[i] = sqrtf((1 - (float)signal) / (float)signal);
    }
    if (!isfinite(training->sigmas[training->count - 1]))
        config_refuse(c, GESSO_BAD_FILE, "beta_end", "that leaves no signal");
}

static double sigma_at(const training_schedule *training, double timestep) {
    const int below = (int)min64((int64_t)timestep, training->count - 2);
    return training->sigmas[below] +
           (timestep - below) * ((double)training->sigmas[below + 1] - training->sigmas[below]);
}

static double timestep_at(const training_schedule *training, double sigma) {
    int below = 0;
    while (below < training->count - 2 && training->sigmas[below + 1] <= sigma) below++;
    const double low = training->sigmas[below], high = training->sigmas[below + 1];
    return below + fmin(fmax(log(sigma / low) / log(high / low), 0), 1);
}

static void fill_linspace(const training_schedule *training, spacing style, noise_levels *levels) {
    const int intervals = style == SPACING_DISCRETE ? levels->steps : levels->steps - 1;
    for (int i = 0; i < levels->steps; i++) {
        const double timestep = intervals ? (training->count - 1.0) / intervals * (intervals - i) : 0;
        levels->timesteps[i] = style == SPACING_DISCRETE ? rint(timestep) : (float)timestep;
        levels->sigmas[i] = sigma_at(training, levels->timesteps[i]);
    }
}

static void fill_karras(const training_schedule *training, spacing style, noise_levels *levels) {
    const double rho = 7;
    fill_linspace(training, SPACING_CONTINUOUS, levels); // Euler takes its range from there, even for a single step
    const double top = style == SPACING_DISCRETE ? training->sigmas[training->count - 1] : levels->sigmas[0];
    const double high = pow(top, 1 / rho), low = pow(training->sigmas[0], 1 / rho);
    for (int i = 0; i < levels->steps; i++) {
        levels->sigmas[i] = pow(high + (low - high) * i / (double)max64(levels->steps - 1, 1), rho);
        const double timestep = timestep_at(training, levels->sigmas[i]);
        levels->timesteps[i] = style == SPACING_DISCRETE ? rint(timestep) : timestep;
    }
}

static const schedule SCHEDULES[] = {
    {"linspace", "Uniform", fill_linspace},
    {"karras", "Karras", fill_karras},
};

const schedule *schedule_named(const char *name, gesso_error *err) {
    char known[256] = "";
    for (const schedule *s = SCHEDULES; s < SCHEDULES + COUNT_OF(SCHEDULES); s++) {
        if (strcasecmp(name, s->name) == 0 || strcasecmp(name, s->label) == 0) return s;
        list_word(known, sizeof known, s->name);
    }
    error_set(err, GESSO_INVALID_ARGUMENT, "there is no schedule '%s'; the schedules are %s", name, known);
    return NULL;
}

void schedule_levels(const schedule *s, const training_schedule *training, spacing style, int steps,
                     noise_levels *levels) {
    levels->steps = steps;
    s->fill(training, style, levels);
    levels->sigmas[steps] = 0;
}
