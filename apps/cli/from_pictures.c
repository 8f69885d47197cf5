// --from, for the settings that go with pictures and further models. No text holds the pictures themselves, so most of
// these are honoured only if the flags bring those again.
#include "from.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define CONTROL_KEY "ControlNet "

static bool has(const origin *o, const char *key) {
    return gesso_parameters_get(o->text, key);
}

static bool with_picture(const origin *o, const char *flag, const char *value) {
    return o->settings->init_image && as_it_is(o, flag, value);
}

static bool with_mask(const origin *o, const char *flag, const char *value) {
    return (o->settings->mask || has(o, "Mask alpha") || has(o, "Outpaint")) && with_picture(o, flag, value);
}

static bool with_hires(const origin *o, const char *flag, const char *value) {
    return (has(o, "Hires upscale") || was_given(o->settings, "hires-scale")) && as_it_is(o, flag, value);
}

static bool for_upscaler(const origin *o, const char *flag, const char *value) {
    return o->settings->upscaling && as_it_is(o, flag, value);
}

// A1111 has one key for both, since its hires fix never starts from a picture.
static bool is_strength_of_hires(const origin *o) {
    return (has(o, "Hires upscale") || has(o, "Hires resize")) && !has(o, "Hires strength");
}

static bool read_strength(const origin *o, const char *flag, const char *value) {
    return is_strength_of_hires(o) ? with_hires(o, "hires-strength", value) : with_picture(o, flag, value);
}

// Those that gesso lacks work on pixels, and come with a strength too low for enlarged latents.
static bool read_hires_upscaler(const origin *o, const char *flag, const char *value) {
    gesso_generate_options trial;
    gesso_generate_options_init(&trial);
    trial.hires_upscaler = value;
    const bool known = !gesso_generate_check(&trial, NULL);
    const char *nearest = strncmp(value, "Latent", strlen("Latent")) == 0 ? "latent" : "lanczos";
    return with_hires(o, flag, known ? value : nearest) && (known || was_given(o->settings, flag));
}

static bool read_resize_mode(const origin *o, const char *flag, const char *value) {
    return strcasecmp(value, "Crop and resize") == 0 && as_it_is(o, flag, "crop");
}

static bool read_mask_mode(const origin *o, const char *flag, const char *value) {
    return with_mask(o, flag, strcasecmp(value, "Inpaint not masked") == 0 ? "true" : "false");
}

static bool read_inpaint_area(const origin *o, const char *flag, const char *value) {
    return with_mask(o, flag, strcasecmp(value, "Only masked") == 0 ? "true" : "false");
}

static bool read_masked_content(const origin *o, const char *flag, const char *value) {
    static const char *const FILLS[][2] = {
        {"original", "original"}, {"fill", "blur"}, {"latent noise", "noise"}, {"latent nothing", "nothing"}};
    for (size_t i = 0; i < COUNT_OF(FILLS); i++)
        if (strcasecmp(value, FILLS[i][0]) == 0) return with_mask(o, flag, FILLS[i][1]);
    return false;
}

static bool read_refiner(const origin *o, const char *flag, const char *value) {
    static file_name path;
    return was_given(o->settings, flag) || (find_model(value, &path) && as_it_is(o, flag, path.chars));
}

// ControlNets. Each is a list of settings within one value, as A1111's extension writes it.

enum { NET, FILTER, STRENGTH, START, END, POOLING, CONTROL_FLAGS };

static struct {
    int count; // 0 unless they are honoured
    file_name values[CONTROL_FLAGS][GESSO_MAX_CONTROLS];
    bool found_nets, own_hints;
} controls;

static const char *value_or(const gesso_parameters *unit, const char *key, const char *usual) {
    const char *value = gesso_parameters_get(unit, key);
    return value ? value : usual;
}

static void keep_value(int flag, const char *value) {
    snprintf(controls.values[flag][controls.count].chars, PATH_BYTES, "%s", value);
}

static void read_control(const char *list) {
    gesso_parameters *unit;
    gesso_error error;
    check(gesso_parameters_read(list, &unit, &error), &error);
    const char *module = value_or(unit, "Module", "none"), *mode = value_or(unit, "Control Mode", "Balanced");
    keep_value(FILTER, "none");
    if (strcasecmp(module, "canny") == 0)
        snprintf(controls.values[FILTER][controls.count].chars, PATH_BYTES, "canny:%.0f:%.0f",
                 strtod(value_or(unit, "Threshold A", "100"), NULL),
                 strtod(value_or(unit, "Threshold B", "200"), NULL));
    else if (strcasecmp(module, "none") != 0)
        note("warning: gesso lacks the preprocessor %.80s, so the control image must be its result", module);
    if (!strcasestr(mode, "Balanced")) note("warning: cannot honour Control Mode: %.200s", mode);
    keep_value(STRENGTH, value_or(unit, "Weight", "1"));
    keep_value(START, value_or(unit, "Guidance Start", "0"));
    keep_value(END, value_or(unit, "Guidance End", "1"));
    keep_value(POOLING, value_or(unit, "Pooling", "auto"));
    controls.found_nets &= find_model(value_or(unit, "Model", ""), &controls.values[NET][controls.count]);
    controls.own_hints |= !gesso_parameters_get(unit, "Hint");
    controls.count++;
    gesso_parameters_free(unit);
}

static bool is_control_key(const char *key) {
    const size_t length = strlen(CONTROL_KEY);
    return strncasecmp(key, CONTROL_KEY, length) == 0 && key[length] &&
           !key[length + strspn(key + length, "0123456789")];
}

void repeat_controls(const origin *o) {
    static const char *const FLAGS[CONTROL_FLAGS] = {"control-net",   "control-filter", "control-strength",
                                                     "control-start", "control-end",    "control-pooling"};
    settings *s = o->settings;
    controls.found_nets = true;
    for (const gesso_setting *at = o->text->settings; at < o->text->settings + o->text->count; at++)
        if (is_control_key(at->key) && controls.count < GESSO_MAX_CONTROLS) read_control(at->value);
    const bool has_hints = s->control_images.count || (s->init_image && !controls.own_hints);
    if (!has_hints || (s->control_nets.count && s->control_nets.count != controls.count)) controls.count = 0;
    // Nets that are not found may be the engine's own.
    for (int flag = controls.found_nets ? NET : FILTER; flag < CONTROL_FLAGS; flag++) {
        if (was_given(s, FLAGS[flag]) || (flag == FILTER && s->canny)) continue;
        for (int i = 0; i < controls.count; i++) give_flag(s, FLAGS[flag], i, controls.values[flag][i].chars);
    }
}

static bool was_repeated(const origin *o, const char *flag, const char *value) {
    return controls.count;
}

const known_key *find_picture_key(const char *key) {
    static const known_key CONTROL = {CONTROL_KEY, was_repeated};
    static const known_key KEYS[] = {
        {"Denoising strength", read_strength, "strength"},
        {"Mask blur", with_mask, "mask-blur"},
        {"Mask mode", read_mask_mode, "mask-invert"},
        {"Masked content", read_masked_content, "mask-fill"},
        {"Inpaint area", read_inpaint_area, "only-masked"},
        {"Masked area padding", with_mask, "mask-padding"},
        {"Hires upscale", as_it_is, "hires-scale"},
        {"Hires steps", with_hires, "hires-steps"},
        {"Hires upscaler", read_hires_upscaler, "hires-upscaler"},
        {"Refiner", read_refiner, "refiner"},
        {"Refiner switch at", as_it_is, "refiner-at"},
        // gesso's own.
        {"Resize mode", read_resize_mode, "resize"},
        {"Background", as_it_is, "background"},
        {"Mask alpha", with_mask, "mask-alpha"},
        {"Outpaint", with_mask, "outpaint"},
        {"Hires strength", with_hires, "hires-strength"},
        {"Noise level", for_upscaler, "noise-level"},
        {"Tile size", for_upscaler, "tile-size"},
    };
    for (const known_key *k = KEYS; k < KEYS + COUNT_OF(KEYS); k++)
        if (strcasecmp(k->key, key) == 0) return k;
    return is_control_key(key) ? &CONTROL : NULL;
}

void note_missing_pictures(const origin *o) {
    const settings *s = o->settings;
    if (has(o, "Denoising strength") && !is_strength_of_hires(o) && !s->init_image)
        note("warning: the original started from a picture; give that with -i");
    if (has(o, "Mask blur") && !has(o, "Mask alpha") && !has(o, "Outpaint") && !s->mask)
        note("warning: the original had a mask; give that with --mask");
    if (controls.own_hints && !s->control_images.count)
        note("warning: the original had a ControlNet; give its picture with --control-image");
}
