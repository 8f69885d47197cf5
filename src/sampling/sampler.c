#include "sampling/sampler.h"

#include "base/text.h"
#include "sampling/spelling.h"

#include <math.h>

static const double LEAST_SIGMA = 1e-6, GREATEST_SIGMA = 1e6, GREATEST_ETA = 100;

// Whether the name is this sampler's, perhaps with a schedule after it, as in "DPM++ 2M Karras".
static bool names_sampler(const char *name, const sampler *candidate, const schedule **suffix) {
    const char *const spellings[] = {candidate->name, candidate->label, candidate->alias};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const char *rest = after_spelling(name, spellings[i]);
        if (rest && (!*rest || (*suffix = schedule_named(rest, &(gesso_error){0})))) return true;
    }
    return false;
}

static bool find_sampler(const char *name, sampling *s, gesso_error *err) {
    const char *unprefixed = after_spelling(name, "k"); // A1111's API has names like k_euler_a
    char known[512] = "";
    for (s->sampler = SAMPLERS; s->sampler->name; s->sampler++) {
        if (names_sampler(name, s->sampler, &s->schedule) ||
            (unprefixed && names_sampler(unprefixed, s->sampler, &s->schedule)))
            return true;
        list_word(known, sizeof known, s->sampler->name);
    }
    return FAIL(err, GESSO_INVALID_ARGUMENT, "there is no sampler '%s'; the samplers are %s", name, known);
}

static bool read_sigmas(const sampling_options *o, sampling *s, gesso_error *err) {
    if (o->sigma_count < 2 || o->sigma_count > MAX_STEPS + 1)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "%d sigmas: give 2 to %d, of which the last is usually 0",
                    o->sigma_count, MAX_STEPS + 1);
    for (int i = 0; i < o->sigma_count; i++) {
        const double sigma = o->sigmas[i];
        if (!(sigma >= LEAST_SIGMA && sigma <= GREATEST_SIGMA) && (sigma != 0 || i < o->sigma_count - 1))
            return FAIL(err, GESSO_INVALID_ARGUMENT,
                        "sigma %d is %g, but must be from %g to %g; only the last may be 0", i + 1, sigma, LEAST_SIGMA,
                        GREATEST_SIGMA);
        if (i && sigma > o->sigmas[i - 1])
            return FAIL(err, GESSO_INVALID_ARGUMENT, "the sigmas must fall, but %g follows %g", sigma,
                        o->sigmas[i - 1]);
    }
    if (s->schedule) list_word(s->ignored, sizeof s->ignored, "schedule");
    s->schedule = &CUSTOM_SCHEDULE;
    s->sigmas = o->sigmas;
    s->steps = o->sigma_count - 1;
    return true;
}

static bool read_schedule(const sampling_options *o, sampling *s, gesso_error *err) {
    const bool named = o->schedule && !is_spelled(o->schedule, "automatic");
    if (named && !(s->schedule = schedule_named(o->schedule, err))) return false;
    if (o->sigmas) return read_sigmas(o, s, err);
    if (!s->schedule && (s->as_a1111 || !(s->sampler->flags & FOLLOWS_MODEL)))
        s->schedule = schedule_named(s->sampler->usual_schedule, err);
    s->steps = o->steps;
    return (o->steps >= 1 && o->steps <= MAX_STEPS) ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "%d steps: choose 1 to %d", o->steps, MAX_STEPS);
}

// Whether an option was given and is of use. One that is of no use is noted.
static bool applies(sampling *s, const char *option, bool given, bool taken) {
    if (given && !taken) list_word(s->ignored, sizeof s->ignored, option);
    return given && taken;
}

static bool read_solver(const sampling_options *o, sampling *s, gesso_error *err) {
    const sampler *kind = s->sampler;
    if (o->solver_type && !same_string(o->solver_type, "midpoint") && !same_string(o->solver_type, "heun"))
        return FAIL(err, GESSO_INVALID_ARGUMENT, "there is no solver type '%s'; choose midpoint or heun",
                    o->solver_type);
    if (kind->max_order && (o->order < 0 || o->order > kind->max_order))
        return FAIL(err, GESSO_INVALID_ARGUMENT, "%s has no order %d; choose 1 to %d", kind->name, o->order,
                    kind->max_order);
    if (o->has_eta && !(o->eta >= 0 && o->eta <= GREATEST_ETA))
        return FAIL(err, GESSO_INVALID_ARGUMENT, "eta is %g, but must be from 0 to %g", o->eta, GREATEST_ETA);

    s->order = applies(s, "solver order", o->order, kind->max_order) ? o->order : kind->usual_order;
    s->heun = kind->flags & SOLVES_AS_HEUN;
    if (applies(s, "solver type", o->solver_type, kind->flags & TAKES_SOLVER_TYPE))
        s->heun = same_string(o->solver_type, "heun");
    s->lower_order = kind->flags & TAKES_LOWER_ORDER;
    if (applies(s, "final order", o->keep_order, s->lower_order)) s->lower_order = false;
    s->eta = applies(s, "eta", o->has_eta, kind->flags & TAKES_ETA) ? o->eta : kind->usual_eta;
    return true;
}

bool sampling_read(const sampling_options *options, sampling *s, gesso_error *err) {
    *s = (sampling){0};
    if (!find_sampler(options->sampler ? options->sampler : SAMPLERS->name, s, err)) return false;
    s->as_a1111 = options->as_a1111 && s->sampler->flags & IN_K_DIFFUSION;
    return read_schedule(options, s, err) && read_solver(options, s, err);
}

void sampling_levels(const sampling *s, const training_schedule *training, noise_levels *levels) {
    const sampler *kind = s->sampler;
    const spacing style = s->as_a1111 ? SPACING_A1111 : kind->spacing;
    if (s->sigmas) {
        custom_levels(s->sigmas, training, style, s->steps, levels);
        return;
    }
    const char *own = training->spacing ? training->spacing : kind->usual_schedule;
    const schedule *chosen = s->schedule ? s->schedule : schedule_named(own, &(gesso_error){0});
    const run_end usual_end = kind->ends_at_floor ? END_AT_FLOOR : END_CLEAN;
    const run_end end = kind->flags & ENDS_AS_DDIM && training->ddim_end ? training->ddim_end : usual_end;
    const bool drops = s->as_a1111 && kind->flags & DROPS_LEAST_SIGMA;
    schedule_levels(chosen, training, style, s->steps + drops, end, levels);
    if (drops && levels->steps > 1) {
        levels->steps--;
        levels->at[levels->steps] = levels->at[levels->steps + 1];
    }
}
