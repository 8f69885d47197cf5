#include "diffusion/request.h"

#include "base/machine.h"
#include "diffusion/picture_options.h"

#include <math.h>
#include <string.h>

enum { MAX_PROMPT_BYTES = 64 << 10, SIDE_STEP = 8 };

bool check_range(const char *name, double value, double low, double high, gesso_error *err) {
    return (value >= low && value <= high) ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "the %s is %g, but must be from %g to %g", name, value, low, high);
}

static bool check_side(const char *name, int side, int multiple, gesso_error *err) {
    if (side < 0 || side > MAX_PICTURE_SIDE)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "the %s is %d, but must be from %d to %d", name, side, multiple,
                    MAX_PICTURE_SIDE);
    if (side % multiple == 0) return true;
    const int below = side / multiple * multiple;
    if (!below)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "the %s %d is not a multiple of %d; use %d", name, side, multiple,
                    multiple);
    return FAIL(err, GESSO_INVALID_ARGUMENT, "the %s %d is not a multiple of %d; use %d or %d", name, side, multiple,
                below, below + multiple);
}

static bool check_guidance(const gesso_generate_options *o, gesso_error *err) {
    if (!isfinite(o->cfg_scale)) return FAIL(err, GESSO_INVALID_ARGUMENT, "the guidance scale must be a finite number");
    if (!check_range("guidance rescale", o->guidance_rescale, 0, 1, err) ||
        !check_range("threshold's ratio", o->threshold_ratio, 0, 1, err))
        return false;
    return (o->threshold_floor > 0 && isfinite(o->threshold_floor)) ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "the threshold's floor is %g, but must be above 0", o->threshold_floor);
}

static bool read_sampling(request *r, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    const sampling_options chosen = {.sampler = o->sampler,
                                     .schedule = o->schedule,
                                     .steps = o->steps,
                                     .sigmas = o->sigmas,
                                     .sigma_count = o->sigma_count,
                                     .order = o->solver_order,
                                     .solver_type = o->solver_type,
                                     .keep_order = o->keep_solver_order,
                                     .has_eta = !(o->eta < 0),
                                     .eta = o->eta,
                                     .as_a1111 = as_a1111(r)};
    return sampling_read(&chosen, &r->sampling, err);
}

bool request_read(const gesso_generate_options *options, request *r, gesso_error *err) {
    *r = (request){*options};
    gesso_generate_options *o = &r->options;
    if (!o->prompt) o->prompt = "";
    if (!o->negative_prompt) o->negative_prompt = "";
    if (o->seed < 0) o->seed = (uint32_t)random_bits();
    if (strlen(o->prompt) > MAX_PROMPT_BYTES || strlen(o->negative_prompt) > MAX_PROMPT_BYTES)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "a prompt is over the limit of 64 KiB");
    if ((unsigned)o->compat > GESSO_COMPAT_A1111) return FAIL(err, GESSO_INVALID_ARGUMENT, "no such compatibility");
    if (o->rng != GESSO_RNG_CUDA && o->rng != GESSO_RNG_CPU)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "no such noise source");
    const int multiple = takes_any_size(r) ? 1 : SIDE_STEP;
    return check_side("width", o->width, multiple, err) && check_side("height", o->height, multiple, err) &&
           check_guidance(o, err) && read_sampling(r, err);
}

bool request_fit(request *r, const model *m, gesso_error *err) {
    gesso_generate_options *o = &r->options;
    if (takes_any_size(r)) return picture_options_fit(r, err);
    const int cell = vae_pixels_per_cell(&m->vae);
    const shape_profile *profile = &m->parts[PART_UNET].network.profile;
    if (!o->width) o->width = profile->given ? (int)min64(profile->opt.of[0].dims[3] * cell, INT32_MAX) : m->width;
    if (!o->height) o->height = profile->given ? (int)min64(profile->opt.of[0].dims[2] * cell, INT32_MAX) : m->height;
    return check_side("width", o->width, cell, err) && check_side("height", o->height, cell, err);
}

bool request_schedule(request *r, const training_schedule *trained, run_schedule *out, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    const training_overrides overrides = {o->beta_start, o->beta_end, o->train_timesteps, o->zero_terminal_snr};
    out->training = *trained;
    if (!training_schedule_override(&out->training, &overrides, err)) return false;
    sampling_levels(&r->sampling, &out->training, &out->levels);
    r->sampling.schedule = out->levels.schedule;
    return true;
}
