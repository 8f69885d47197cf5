// From flags to the options that steer the sampler.
#include "cli.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SIGMAS = MAX_STEPS + 1 };

// Whether a flag with two values has the second.
static bool is_second(const char *flag, const char *value, const char *first, const char *second) {
    if (!value || strcmp(value, first) == 0) return false;
    if (strcmp(value, second) != 0) quit(EXIT_USAGE, "--%s takes %s or %s, not '%s'", flag, first, second, value);
    return true;
}

static void parse_sigmas(const char *list, gesso_generate_options *o) {
    static const char SEPARATORS[] = ", \t\r\n[]";
    static double sigmas[MAX_SIGMAS];
    o->sigmas = sigmas;
    for (char *end; *(list += strspn(list, SEPARATORS)); list = end) {
        if (o->sigma_count == MAX_SIGMAS) quit(EXIT_USAGE, "--sigmas takes at most %d numbers", MAX_SIGMAS);
        sigmas[o->sigma_count++] = strtod(list, &end);
        if (end == list || !strchr(SEPARATORS, *end))
            quit(EXIT_USAGE, "--sigmas takes a list such as 14.6,3,0.7,0, but has '%.20s'", list);
    }
}

static void choose_shortcuts(const settings *s, gesso_generate_options *o) {
    require_with(s, s->cache_interval || s->fast, "--cache-interval", (const char *[]){"cache-depth", NULL});
    if (s->guidance_end < 0) quit(EXIT_USAGE, "--guidance-end goes from 0 to 1");
    o->fast = s->fast;
    o->guidance_start = given_or(s->guidance_start, o->guidance_start);
    o->guidance_end = given_or(s->guidance_end, o->guidance_end);
    o->cache_interval = s->cache_interval;
    o->cache_depth = s->cache_depth;
    o->token_downsampling = s->token_downsampling;
}

void choose_sampling(const settings *s, gesso_generate_options *o) {
    if (s->eta < 0) quit(EXIT_USAGE, "--eta must not be negative");
    if (s->beta_start <= 0 || s->beta_end <= 0) quit(EXIT_USAGE, "--beta-start and --beta-end must be above 0");
    o->compat = is_second("compat", s->compat, "diffusers", "a1111") ? GESSO_COMPAT_A1111 : GESSO_COMPAT_DIFFUSERS;
    o->rng = is_second("rng", s->rng, "cuda", "cpu") ? GESSO_RNG_CPU : GESSO_RNG_CUDA;
    o->noise_seed_delta = s->noise_seed_delta;
    o->sampler = s->sampler;
    o->schedule = s->schedule;
    if (s->steps) o->steps = s->steps;
    if (s->sigmas) parse_sigmas(s->sigmas, o);
    o->cfg_scale = (float)given_or(s->cfg_scale, o->cfg_scale);
    o->guidance_rescale = (float)given_or(s->guidance_rescale, o->guidance_rescale);
    o->eta = given_or(s->eta, o->eta);
    o->solver_order = s->solver_order;
    o->solver_type = s->solver_type;
    o->keep_solver_order = s->keep_solver_order;
    o->thresholding = s->thresholding || !isnan(s->threshold_ratio) || !isnan(s->threshold_floor);
    o->threshold_ratio = (float)given_or(s->threshold_ratio, o->threshold_ratio);
    o->threshold_floor = (float)given_or(s->threshold_floor, o->threshold_floor);
    o->zero_terminal_snr = s->zero_terminal_snr;
    o->beta_start = given_or(s->beta_start, 0);
    o->beta_end = given_or(s->beta_end, 0);
    o->train_timesteps = s->train_timesteps;
    choose_shortcuts(s, o);
}

void suit_model(const settings *s, const gesso_model_info *info, gesso_generate_options *o) {
    if (!info->steps) return;
    if (!s->steps) o->steps = info->steps;
    if (isnan(s->cfg_scale) && info->cfg_scale) o->cfg_scale = info->cfg_scale;
    if (!s->sampler) o->sampler = info->sampler;
    if (!s->sampler && !s->schedule && !s->sigmas) o->schedule = info->schedule;
    note("%d steps of %s, at a guidance scale of %g", o->sigmas ? o->sigma_count - 1 : o->steps, o->sampler,
         o->cfg_scale);
}
