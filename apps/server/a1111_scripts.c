// A1111's scripts and extensions. Of them, gesso has ControlNet.
#include "handlers.h"

#include <math.h>
#include <strings.h>

enum { JUST_RESIZE, CROP_AND_RESIZE, RESIZE_AND_FILL };
enum { MODES = 3 }; // of each of the extension's choices

// The extension takes its choices by name or by number. `names` may go through them more than once.
static int read_mode(fields *f, const char *key, int usual, const char *names) {
    if (json_is_string(json_object_get(f->object, key))) return field_choice(f, key, usual, names) % MODES;
    return (int)field_integer(f, key, usual, 0, MODES - 1);
}

static gesso_image *read_hint(fields *f) {
    const char *key =
        json_object_get(f->object, "input_image") && is_empty(field_value(f, "image")) ? "input_image" : "image";
    const json_t *value = field_value(f, key);
    fields_pass_over(f, "input_image");
    if (!json_is_object(value)) return read_picture(f, key, value);
    fields pair = fields_within(f, key, -1, value);
    field_must_be_empty(&pair, "mask", "masks for a ControlNet");
    return field_picture(&pair, "image");
}

static void fit_hint(fields *f, gesso_image *hint) {
    const gesso_generate_options *o = &f->job->order.options;
    const int mode =
        read_mode(f, "resize_mode", CROP_AND_RESIZE,
                  "Just Resize|Crop and Resize|Resize and Fill|0|Scale to Fit (Inner Fit)|Envelope (Outer Fit)");
    if (!hint || !is_sound(f) || has_proportions(hint, o->width, o->height)) return;
    if (mode == CROP_AND_RESIZE) crop_to_proportions(hint, o->width, o->height);
    if (mode == RESIZE_AND_FILL)
        refuse(f, "resize_mode",
               "gesso does not fill; choose 'Crop and Resize' or 'Just Resize', or send a picture of "
               "the result's proportions");
}

// A negative number stands for the default, and OpenCV takes the thresholds in either order.
static void read_canny(fields *f, gesso_control *c) {
    const gesso_generate_options *o = &f->job->order.options;
    const double a = field_number(f, "threshold_a", -1, -1, MAX_CANNY);
    const double b = field_number(f, "threshold_b", -1, -1, MAX_CANNY);
    const double first = a < 0 ? c->canny_low : a, second = b < 0 ? c->canny_high : b;
    c->canny_low = (int)fmin(first, second);
    c->canny_high = (int)fmax(first, second);
    const double resolution = field_number(f, "processor_res", -1, -1, MAX_SIDE);
    if (!field_truth(f, "pixel_perfect", false) && resolution > 0 && resolution != fmin(o->width, o->height))
        job_warn(f->job, "%s has no effect: gesso traces edges at the result's size, as with pixel_perfect",
                 name_of(f, "processor_res").chars);
}

static void read_unit(fields *f) {
    const gesso_generate_options *o = &f->job->order.options;
    const bool is_blank = is_empty(field_value(f, "model")) && is_empty(field_value(f, "module"));
    if (!field_truth(f, "enabled", true) || is_blank) return;
    const gesso_filter filter = (gesso_filter)field_choice(f, "module", GESSO_FILTER_NONE, "none|canny");
    gesso_control *c = order_control(f, "model", field_word(f, "model", NULL));
    if (!c) return;
    gesso_image *hint = read_hint(f);
    if (!hint && !o->init_image) refuse(f, "image", "is needed");
    fit_hint(f, hint);
    c->image = hint;
    c->filter = filter;
    if (filter == GESSO_FILTER_CANNY) read_canny(f, c);
    c->strength = field_number(f, "weight", c->strength, -MAX_CONTROL_STRENGTH, MAX_CONTROL_STRENGTH);
    c->start = field_number(f, "guidance_start", c->start, 0, 1);
    c->end = field_number(f, "guidance_end", c->end, c->start, 1);
    if (read_mode(f, "control_mode", 0, "Balanced|My prompt is more important|ControlNet is more important"))
        refuse(f, "control_mode", "gesso has only 'Balanced'");
    if (o->hires_scale && read_mode(f, "hr_option", 0, "Both|Low res only|High res only|HiResFixOption.BOTH"))
        refuse(f, "hr_option", "gesso has only 'Both'");
    field_must_be(f, "guessmode", 0, "guess mode");
    field_must_be_empty(f, "mask", "masks for a ControlNet");
    field_must_be_empty(f, "effective_region_mask", "masks for a ControlNet");
    field_must_be_empty(f, "advanced_weighting", "weights for a ControlNet's layers");
    fields_pass_over(
        f, "threshold_a|threshold_b|processor_res|pixel_perfect|hr_option|low_vram|lowvram|save_detected_map");
    fields_warn_of_unknown(f);
}

// An extension's first argument commonly turns it on.
static bool is_turned_off(const json_t *args) {
    const json_t *first = json_array_get(args, 0);
    return !first || json_is_false(first) || json_is_false(json_object_get(first, "enabled"));
}

void read_a1111_scripts(fields *f) {
    field_must_be_empty(f, "script_name", "scripts");
    if (!is_empty(field_value(f, "controlnet_units"))) refuse(f, "controlnet_units", "these go in alwayson_scripts");
    fields_pass_over(f, "script_args");
    const fields scripts = fields_within(f, "alwayson_scripts", -1, field_value(f, "alwayson_scripts"));
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)scripts.object, name, value) {
        fields script = fields_within(&scripts, name, -1, value);
        const json_t *args = field_array(&script, "args");
        const bool is_control = strcasecmp(name, "controlnet") == 0;
        if (!is_control && !is_turned_off(args)) refuse(&scripts, name, "gesso has no such script; it has ControlNet");
        for (size_t i = 0; is_control && i < json_array_size(args) && is_sound(f); i++) {
            fields unit = fields_within(&script, "args", (int)i, json_array_get(args, i));
            read_unit(&unit);
        }
    }
}
