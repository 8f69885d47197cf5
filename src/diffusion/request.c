#include "diffusion/request.h"

#include "base/machine.h"
#include "formats/plain_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_SIDE = 8192, MAX_PROMPT_BYTES = 64 << 10, SIDE_STEP = 8 };

static bool check_side(const char *name, int side, int multiple, gesso_error *err) {
    if (side < 0 || side > MAX_SIDE)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "the %s is %d, but must be from %d to %d", name, side, multiple,
                    MAX_SIDE);
    if (side % multiple == 0) return true;
    const int below = side / multiple * multiple;
    if (!below)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "the %s %d is not a multiple of %d; use %d", name, side, multiple,
                    multiple);
    return FAIL(err, GESSO_INVALID_ARGUMENT, "the %s %d is not a multiple of %d; use %d or %d", name, side, multiple,
                below, below + multiple);
}

bool request_read(const gesso_generate_options *options, request *r, gesso_error *err) {
    gesso_generate_options *o = &r->options;
    *o = *options;
    if (!o->prompt) o->prompt = "";
    if (!o->negative_prompt) o->negative_prompt = "";
    if (o->seed < 0) o->seed = (uint32_t)random_bits();
    if (strlen(o->prompt) > MAX_PROMPT_BYTES || strlen(o->negative_prompt) > MAX_PROMPT_BYTES)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "a prompt is over the limit of 64 KiB");
    if (o->steps < 1 || o->steps > MAX_STEPS)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "%d steps: choose 1 to %d", o->steps, MAX_STEPS);
    if (!isfinite(o->cfg_scale)) return FAIL(err, GESSO_INVALID_ARGUMENT, "the guidance scale must be a finite number");
    if (o->rng != GESSO_RNG_CUDA && o->rng != GESSO_RNG_CPU)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "no such noise source");
    return check_side("width", o->width, SIDE_STEP, err) && check_side("height", o->height, SIDE_STEP, err) &&
           find_sampler(o->sampler, o->schedule, &r->sampler, &r->schedule, err);
}

bool request_fit(request *r, const model *m, gesso_error *err) {
    gesso_generate_options *o = &r->options;
    const int cell = vae_pixels_per_cell(&m->vae);
    const shape_profile *profile = &m->parts[PART_UNET].network.profile;
    if (!o->width) o->width = profile->given ? (int)min64(profile->opt.of[0].dims[3] * cell, INT32_MAX) : m->width;
    if (!o->height) o->height = profile->given ? (int)min64(profile->opt.of[0].dims[2] * cell, INT32_MAX) : m->height;
    return check_side("width", o->width, cell, err) && check_side("height", o->height, cell, err);
}

// As Python prints it, whatever the host program's locale.
static void append_number(text *out, float x) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.7g", x);
    char *comma = strchr(digits, ',');
    if (comma) *comma = '.';
    text_printf(out, "%s%s", digits, strpbrk(digits, ".e") ? "" : ".0");
}

// A value that would be taken for two is written as a JSON string.
static void append_setting(text *out, const char *key, const char *value) {
    text valid = {0};
    append_valid_utf8(&valid, value);
    json_t *string = json_stringn(valid.length ? valid.chars : "", valid.length);
    char *quoted = strpbrk(value, ",:\n\"") ? json_dumps(string, JSON_ENCODE_ANY) : NULL;
    out->failed |= !string || valid.failed;
    if (string) text_printf(out, ", %s: %s", key, quoted ? quoted : json_string_value(string));
    free(quoted);
    json_decref(string);
    text_free(&valid);
}

void request_describe(const request *r, const model *m, text *out) {
    const gesso_generate_options *o = &r->options;
    append_valid_utf8(out, o->prompt + strspn(o->prompt, " \t\r\n"));
    if (*o->negative_prompt) {
        text_printf(out, "%sNegative prompt: ", out->length ? "\n" : "");
        append_valid_utf8(out, o->negative_prompt);
    }
    text_printf(out, "%sSteps: %d, Sampler: %s, Schedule type: %s, CFG scale: ", out->length ? "\n" : "", o->steps,
                r->sampler->label, r->schedule->label);
    append_number(out, o->cfg_scale);
    text_printf(out, ", Seed: %" PRId64 ", Size: %dx%d", o->seed, o->width, o->height);
    append_setting(out, "Model", m->source.name);
    const char *vae = model_lender(m, PART_VAE_DECODER), *first = model_lender(m, PART_TEXT_ENCODER);
    const char *second = model_lender(m, PART_TEXT_ENCODER_2);
    if (*vae) append_setting(out, "VAE", vae);
    if (*first) append_setting(out, "Text encoder", first);
    if (*second && !same_string(first, second)) append_setting(out, "Text encoder 2", second);
    if (m->clip_skip > 1) text_printf(out, ", Clip skip: %d", m->clip_skip);
    if (o->rng == GESSO_RNG_CPU) text_printf(out, ", RNG: CPU");
    text_printf(out, ", Version: gesso " GESSO_VERSION);
}
