#include "diffusion/sampler.h"

#include "base/text.h"

#include <math.h>
#include <strings.h>

// Moves straight toward the denoised latents, in proportion to the noise that is removed.
static void euler(const noise_levels *levels, int index, sampler_step *step) {
    const double kept = levels->sigmas[index + 1] / levels->sigmas[index];
    step->next[LATENTS][LATENTS] = kept;
    step->next[LATENTS][DENOISED] = 1 - kept;
}

// Euler's step, toward denoised latents that are carried on from the last two to the middle of the step in log sigma.
static void dpmpp_2m(const noise_levels *levels, int index, sampler_step *step) {
    const double *sigma = levels->sigmas + index;
    euler(levels, index, step);
    step->next[LAST_DENOISED][DENOISED] = 1;
    if (index == 0 || sigma[1] == 0 || sigma[-1] == sigma[0]) return;
    const double lead = log(sigma[0] / sigma[1]) / log(sigma[-1] / sigma[0]) / 2, share = step->next[LATENTS][DENOISED];
    step->next[LATENTS][DENOISED] = share * (1 + lead);
    step->next[LATENTS][LAST_DENOISED] = -share * lead;
}

static const sampler SAMPLERS[] = {
    {"dpm++2m", "DPM++ 2M", "karras", SPACING_DISCRETE, true, dpmpp_2m},
    {"euler", "Euler", "linspace", SPACING_CONTINUOUS, false, euler},
};

// What follows the spelling and a space, "" if nothing does, or NULL if the name is another.
static const char *after(const char *name, const char *spelling) {
    const size_t length = strlen(spelling);
    if (strncasecmp(name, spelling, length) != 0) return NULL;
    return name[length] == ' ' ? name + length + 1 : name[length] ? NULL : "";
}

bool find_sampler(const char *name, const char *schedule_name, const sampler **s, const schedule **levels,
                  gesso_error *err) {
    char known[256] = "";
    if (!name) name = SAMPLERS->name;
    for (*s = SAMPLERS; *s < SAMPLERS + COUNT_OF(SAMPLERS); ++*s) {
        const char *rest = after(name, (*s)->name) ? after(name, (*s)->name) : after(name, (*s)->label);
        if (rest && (!*rest || schedule_named(rest, err))) {
            *levels = schedule_named(schedule_name ? schedule_name : *rest ? rest : (*s)->usual_schedule, err);
            return *levels;
        }
        list_word(known, sizeof known, (*s)->name);
    }
    return FAIL(err, GESSO_INVALID_ARGUMENT, "there is no sampler '%s'; the samplers are %s", name, known);
}
