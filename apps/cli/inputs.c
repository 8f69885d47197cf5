// From flags to the pictures and the further models that go into a run.
#include "cli.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

// Each of these lasts until its flag names another file, as it may on each line of a prompt file.
typedef struct {
    const char *path;
    gesso_image *image;
} picture_slot;

static struct {
    picture_slot picture, mask, hints[GESSO_MAX_CONTROLS];
    gesso_control controls[GESSO_MAX_CONTROLS];
    const gesso_control *control_list[GESSO_MAX_CONTROLS];
    gesso_model *nets[GESSO_MAX_CONTROLS], *refiner, *taesd;
    const char *taesd_path;
} held;

static const gesso_image *load(picture_slot *slot, const char *path) {
    gesso_error error;
    if (path && slot->path && strcmp(path, slot->path) == 0) return slot->image;
    gesso_image_free(slot->image);
    *slot = (picture_slot){path};
    if (path) check(gesso_image_load(path, &slot->image, &error), &error);
    return slot->image;
}

static uint32_t parse_colour(const char *text) {
    const char *digits = text + (*text == '#');
    if (strcasecmp(text, "white") == 0) return 0xffffff;
    if (strcasecmp(text, "black") == 0) return 0;
    if (strlen(digits) != 6 || strspn(digits, "0123456789abcdefABCDEF") != 6)
        quit(EXIT_USAGE, "--background takes white, black or a colour such as 808080, not '%s'", text);
    return (uint32_t)strtoul(digits, NULL, 16);
}

// Returns how many there are, or 0 if the text is not such a list.
static int parse_counts(const char *text, int *values, int limit) {
    int count = 0;
    for (char *end; *text; text = end + strspn(end, ", :")) {
        const long value = strtol(text, &end, 10);
        if (end == text || count == limit || value < 0 || value > INT32_MAX) return 0;
        values[count++] = (int)value;
    }
    return count;
}

// For a NUMBER flag whose option is an int. The library checks the range.
static int whole_or(const char *flag, double value, int usual) {
    if (isnan(value)) return usual;
    if (value != trunc(value)) quit(EXIT_USAGE, "--%s takes a whole number, not %g", flag, value);
    return (int)fmax(fmin(value, INT32_MAX), INT32_MIN);
}

static void choose_mask(const settings *s, gesso_generate_options *o) {
    const int margins = s->outpaint ? parse_counts(s->outpaint, o->outpaint, 4) : 4;
    if (margins != 1 && margins != 4)
        quit(EXIT_USAGE, "--outpaint takes one margin in pixels, or LEFT,TOP,RIGHT,BOTTOM, not '%s'", s->outpaint);
    for (int side = margins; side < 4; side++) o->outpaint[side] = o->outpaint[0];
    o->mask = load(&held.mask, s->mask);
    o->mask_by_alpha = s->mask_alpha;
    o->invert_mask = s->mask_invert;
    o->mask_blur = (float)given_or(s->mask_blur, o->mask_blur);
    o->mask_fill = (gesso_fill)choose("mask-fill", s->mask_fill, "original|blur|noise|nothing");
    o->only_masked = s->only_masked;
    o->mask_padding = whole_or("mask-padding", s->mask_padding, o->mask_padding);
}

// One value serves every ControlNet.
static const char *value_for(const char *flag, const string_list *values, int index, int count) {
    if (values->count > 1 && values->count != count)
        quit(EXIT_USAGE, "--%s is given %d times; give it once, or once for each of the %d ControlNets", flag,
             values->count, count);
    return values->count ? values->items[values->count > 1 ? index : 0] : NULL;
}

static double number_for(const char *flag, const string_list *values, int index, int count, double usual) {
    const char *text = value_for(flag, values, index, count);
    char *end = NULL;
    const double value = text ? strtod(text, &end) : usual;
    if (text && (end == text || *end)) quit(EXIT_USAGE, "--%s takes a number such as 0.5, not '%s'", flag, text);
    return value;
}

static void choose_filter(const char *text, gesso_control *c) {
    int thresholds[] = {c->canny_low, c->canny_high};
    const bool with_thresholds = strncmp(text, "canny:", 6) == 0 && parse_counts(text + 6, thresholds, 2) == 2;
    c->filter = with_thresholds ? GESSO_FILTER_CANNY
                                : (gesso_filter)choose("control-filter", text, "none|canny|canny:LOW:HIGH");
    c->canny_low = thresholds[0];
    c->canny_high = thresholds[1];
}

unsigned choose_pooling(const settings *s, int count) {
    unsigned pooled = 0;
    for (int i = 0; i < count && i < GESSO_MAX_CONTROLS; i++)
        pooled |= (unsigned)choose("control-pooling", value_for("control-pooling", &s->control_pooling, i, count),
                                   "auto|average")
                  << i;
    return pooled;
}

// Without --control-net, these are the model's own.
int count_controls(const settings *s) {
    if (s->control_nets.count) return s->control_nets.count;
    const int named =
        s->control_images.count > s->control_filters.count ? s->control_images.count : s->control_filters.count;
    return named ? named : s->canny;
}

static void choose_controls(const settings *s, gesso_generate_options *o) {
    static const char *const OWN_PARTS[GESSO_MAX_CONTROLS] = {"controlnet",   "controlnet_2", "controlnet_3",
                                                              "controlnet_4", "controlnet_5", "controlnet_6",
                                                              "controlnet_7", "controlnet_8"};
    const char *usual_filter = s->canny ? "canny" : "none";
    const int count = count_controls(s);
    if (count > GESSO_MAX_CONTROLS) quit(EXIT_USAGE, "a run takes up to %d ControlNets", GESSO_MAX_CONTROLS);
    for (int i = 0; i < count; i++) {
        gesso_control *c = &held.controls[i];
        const char *filter = value_for("control-filter", &s->control_filters, i, count);
        gesso_control_init(c);
        c->part = s->control_nets.count ? NULL : OWN_PARTS[i];
        c->image = load(&held.hints[i], value_for("control-image", &s->control_images, i, count));
        c->strength = number_for("control-strength", &s->control_strengths, i, count, c->strength);
        c->start = number_for("control-start", &s->control_starts, i, count, c->start);
        c->end = number_for("control-end", &s->control_ends, i, count, c->end);
        choose_filter(filter ? filter : usual_filter, c);
        held.control_list[i] = c;
    }
    o->controls = held.control_list;
    o->control_count = count;
}

static void check_company(const settings *s) {
    require_with(s, s->init_image, "a picture; give one with -i", (const char *[]){"strength", NULL});
    require_with(s, s->mask || s->mask_alpha || s->outpaint, "--mask",
                 (const char *[]){"mask-blur", "mask-fill", NULL});
    require_with(s, s->mask || s->mask_alpha, "--mask", (const char *[]){"mask-invert", NULL});
    require_with(s, s->only_masked, "--only-masked", (const char *[]){"mask-padding", NULL});
    require_with(s, count_controls(s), "--control-image",
                 (const char *[]){"control-strength", "control-start", "control-end", NULL});
    require_with(s, s->taesd, "--taesd", (const char *[]){"taesd-preview-only", NULL});
    require_with(s, s->refiner, "--refiner", (const char *[]){"refiner-at", NULL});
    require_with(s, !isnan(s->hires_scale), "--hires-scale",
                 (const char *[]){"hires-steps", "hires-strength", "hires-upscaler", NULL});
    require_with(s, s->upscaling, "'gesso upscale'", (const char *[]){"noise-level", "tile-size", NULL});
    if (s->strength < 0) quit(EXIT_USAGE, "--strength goes from 0 to 1");
    if (s->hires_scale < 1) quit(EXIT_USAGE, "--hires-scale must be at least 1");
    if (s->quality > 100) quit(EXIT_USAGE, "--quality goes from 1 to 100");
    choose("format", s->picture_format, "png|jpg|jpeg|webp");
}

void choose_inputs(const settings *s, gesso_generate_options *o) {
    check_company(s);
    o->init_image = load(&held.picture, s->init_image);
    o->strength = given_or(s->strength, o->strength);
    o->resize = (gesso_resize)choose("resize", s->resize, "stretch|crop");
    if (s->background) o->background = parse_colour(s->background);
    choose_mask(s, o);
    choose_controls(s, o);
    o->refiner_at = given_or(s->refiner_at, o->refiner_at);
    o->hires_scale = given_or(s->hires_scale, o->hires_scale);
    o->hires_strength = given_or(s->hires_strength, o->hires_strength);
    o->hires_steps = s->hires_steps;
    o->hires_upscaler = s->hires_upscaler;
    o->noise_level = whole_or("noise-level", s->noise_level, o->noise_level);
    if (s->tile_size) o->tile_size = s->tile_size;
    if (s->batch_size) o->batch_size = s->batch_size;
}

// It runs as the main model does, but what describes that model is not for this one.
static gesso_open_options beside(const gesso_open_options *first) {
    gesso_open_options o;
    gesso_open_options_init(&o);
    o.device = first->device;
    o.cpu_ops = first->cpu_ops;
    o.device_ops = first->device_ops;
    o.fp32_ops = first->fp32_ops;
    o.no_fallback = first->no_fallback;
    o.max_vram = first->max_vram;
    o.isa = first->isa;
    o.precision = first->precision;
    o.threads = first->threads;
    o.allow_network = first->allow_network;
    o.keep_parts = first->keep_parts;
    o.cache_dir = first->cache_dir;
    o.disabled_passes = first->disabled_passes;
    o.user = first->user;
    o.on_log = first->on_log;
    o.on_progress = first->on_progress;
    o.should_cancel = first->should_cancel;
    o.on_pass = first->on_pass;
    return o;
}

// Each line of a prompt file may name its own.
static void attach_taesd(const settings *s, gesso_open_options o, gesso_generate_options *options) {
    gesso_error error;
    o.part = "vae_decoder";
    o.cache_dir = NULL;
    if (s->taesd && !(held.taesd && strcmp(s->taesd, held.taesd_path) == 0)) {
        gesso_close(held.taesd);
        check(gesso_open(s->taesd, &o, &held.taesd, &error), &error);
        held.taesd_path = s->taesd;
    }
    options->taesd = s->taesd ? held.taesd : NULL;
    options->taesd_previews_only = s->taesd_previews_only;
}

void attach_models(const settings *s, gesso_generate_options *options) {
    const gesso_open_options first = open_options(s);
    gesso_open_options o = beside(&first);
    gesso_error error;
    if (s->refiner && !held.refiner) check(gesso_open(s->refiner, &o, &held.refiner, &error), &error);
    options->refiner = held.refiner;
    o.cpu_ops = o.device_ops = o.fp32_ops = NULL; // they may name a UNet's layers; a ControlNet runs within its graph
    attach_taesd(s, o, options);
    o.part = "controlnet";
    for (int i = 0; i < s->control_nets.count; i++) {
        o.control_pooling = choose_pooling(s, s->control_nets.count) >> i & 1;
        if (!held.nets[i]) check(gesso_open(s->control_nets.items[i], &o, &held.nets[i], &error), &error);
        if (s->keep_parts && is_on_cpu(gesso_model_part(held.nets[i], 0)))
            check(gesso_load_part(held.nets[i], o.part, &error), &error);
        held.controls[i].net = held.nets[i];
    }
}

void release_inputs(void) {
    load(&held.picture, NULL);
    load(&held.mask, NULL);
    for (int i = 0; i < GESSO_MAX_CONTROLS; i++) {
        load(&held.hints[i], NULL);
        gesso_close(held.nets[i]);
    }
    gesso_close(held.refiner);
    gesso_close(held.taesd);
    memset(&held, 0, sizeof held);
}
