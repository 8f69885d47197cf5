// txt2img and img2img. A setting that would change the picture, and that gesso lacks, is refused by its name.
#include "handlers.h"

#include <math.h>
#include <string.h>

// A1111's defaults.
enum { USUAL_SIDE = 512, USUAL_STEPS = 50, USUAL_BLUR = 4, USUAL_HIRES_SCALE = 2 };
static const double USUAL_STRENGTH = 0.75;

enum { JUST_RESIZE, CROP_AND_RESIZE, RESIZE_AND_FILL, RESIZE_LATENTS };

// A1111 rounds a side down to a multiple of 8.
static int in_cells(int side) {
    return side < CELL ? side : side / CELL * CELL;
}

static void set_size_in_cells(gesso_generate_options *o, int width, int height) {
    o->width = in_cells(width);
    o->height = in_cells(height);
}

static void read_sampler(fields *f, const preferences *p) {
    gesso_generate_options *o = &f->job->order.options;
    const char *name = field_word(f, "sampler_name", NULL), *older = field_word(f, "sampler_index", "Euler");
    const bool was_sound = is_sound(f);
    order_sampler(f, name ? "sampler_name" : "sampler_index", name ? name : older);
    if (was_sound && !is_sound(f)) f->exchange->problem.status = HTTP_NOT_FOUND;
    const char *schedule = field_word(f, "scheduler", "automatic");
    order_schedule(f, "scheduler", place_among(schedule, "automatic") < 0 ? schedule : NULL);
    // Some clients always send an eta. Where it is the sampler's own, one that has none need not warn of it.
    const bool is_ddim = strcasestr(o->sampler, "ddim"), is_tcd = strcasestr(o->sampler, "tcd");
    double usual = is_ddim ? p->eta_ddim : p->eta_ancestral;
    if (is_tcd) usual = o->eta; // the library's
    const double eta = field_number(f, "eta", usual, 0, 1);
    if (is_ddim || is_tcd || eta != 1) o->eta = eta;
}

static void read_common(fields *f, preferences *p) {
    order *o = &f->job->order;
    fields overrides = fields_within(f, "override_settings", -1, field_value(f, "override_settings"));
    read_a1111_options(&overrides, p);
    o->model_field = "override_settings";
    o->previews = p->previews;
    o->saving.format = p->format;
    o->saving.quality = p->quality;
    o->options.rng = p->rng;
    o->options.noise_seed_delta = p->noise_seed_delta;
    o->options.zero_terminal_snr = p->zero_terminal_snr;
    order_prompts(f);
    order_seed(f);
    read_sampler(f, p);
    o->options.steps = (int)field_integer(f, "steps", USUAL_STEPS, 1, MAX_STEPS);
    o->options.cfg_scale = (float)field_number(f, "cfg_scale", o->options.cfg_scale, -MAX_CFG_SCALE, MAX_CFG_SCALE);
    o->options.width = (int)field_integer(f, "width", USUAL_SIDE, CELL, MAX_SIDE);
    o->options.height = (int)field_integer(f, "height", USUAL_SIDE, CELL, MAX_SIDE);
    o->options.batch_size = (int)field_integer(f, "batch_size", 1, 1, MAX_PICTURES);
    o->count = o->options.batch_size * (int)field_integer(f, "n_iter", 1, 1, MAX_PICTURES);
    if (o->count > MAX_PICTURES) refuse(f, "n_iter", "with batch_size, makes over %d pictures", MAX_PICTURES);
    if (!is_empty(field_value(f, "refiner_checkpoint"))) {
        o->refiner = find_entry(f, ROLE_MODEL, "refiner_checkpoint", field_word(f, "refiner_checkpoint", NULL));
        o->options.refiner_at = field_number(f, "refiner_switch_at", o->options.refiner_at, 0, 1);
    }
}

static void refuse_what_is_lacking(fields *f) {
    field_must_be(f, "restore_faces", 0, "face restoration");
    field_must_be(f, "tiling", 0, "seamless tiling");
    field_must_be(f, "subseed_strength", 0, "variation seeds");
    field_must_be(f, "token_merging_ratio", 0, "token merging");
    field_must_be(f, "disable_extra_networks", 0, "way to pass over a prompt's LoRAs");
    field_must_be_empty(f, "styles", "styles");
    field_must_be_empty(f, "infotext", "way to read settings from a text here");
    field_must_be_empty(f, "firstpass_image", "way to skip the first pass");
    refuse_a1111_noise_settings(f);
    if (field_number(f, "seed_resize_from_w", 0, -1, MAX_SIDE) > 0 &&
        field_number(f, "seed_resize_from_h", 0, -1, MAX_SIDE) > 0)
        refuse(f, "seed_resize_from_w", "gesso has no resizing of seeds; leave this out");
    // No request makes the server write a file, so those about saving are among these.
    fields_pass_over(f, "subseed|seed_resize_from_h|refiner_switch_at|save_images|do_not_save_samples|do_not_save_grid|"
                        "comments|force_task_id|denoising_strength");
}

// ---- txt2img ----

static void must_repeat(fields *f, const char *key, const char *first, const char *words_for_same) {
    const char *second = field_word(f, key, NULL);
    if (second && place_among(second, words_for_same) < 0 && !(first && strcmp(first, second) == 0))
        refuse(f, key, "gesso's second pass goes on with the settings of the first; leave this out");
}

// The library takes a scale, so a size must be one that a scale gives.
static double scale_for_size(const fields *f, int width, int height) {
    const gesso_generate_options *o = &f->job->order.options;
    const int side = width ? o->width : o->height, wanted = width ? width : height;
    double scale = (double)wanted / side;
    if (scale * side < wanted) scale = nextafter(scale, INFINITY);
    if (width && height && in_cells((int)(o->height * scale)) != in_cells(height))
        refuse(f, "hr_resize_y", "gesso's hires fix keeps the proportions; give one side, or hr_scale");
    if (scale < 1 || scale > MAX_HIRES_SCALE)
        refuse(f, width ? "hr_resize_x" : "hr_resize_y", "must be 1 to %d times the first size", MAX_HIRES_SCALE);
    return scale;
}

static void read_hires(fields *f) {
    order *ordered = &f->job->order;
    gesso_generate_options *o = &ordered->options;
    int width = (int)field_integer(f, "hr_resize_x", 0, 0, MAX_SIDE);
    int height = (int)field_integer(f, "hr_resize_y", 0, 0, MAX_SIDE);
    const int first_width = (int)field_integer(f, "firstphase_width", 0, 0, MAX_SIDE);
    const int first_height = (int)field_integer(f, "firstphase_height", 0, 0, MAX_SIDE);
    if (first_width && first_height) { // the older way, in which the request's size is the final one
        width = o->width;
        height = o->height;
        set_size_in_cells(o, first_width, first_height);
    } else if (first_width || first_height) {
        refuse(f, "firstphase_width", "goes together with firstphase_height");
    }
    o->hires_scale = width || height ? scale_for_size(f, width, height)
                                     : field_number(f, "hr_scale", USUAL_HIRES_SCALE, 1, MAX_HIRES_SCALE);
    o->hires_strength = field_number(f, "denoising_strength", USUAL_STRENGTH, 0, 1);
    o->hires_steps = (int)field_integer(f, "hr_second_pass_steps", 0, 0, MAX_STEPS);
    const char *upscaler = field_word(f, "hr_upscaler", "Latent");
    order_hires_upscaler(f, "hr_upscaler", place_among(upscaler, "none") == 0 ? "Lanczos" : upscaler);
    must_repeat(f, "hr_checkpoint_name", ordered->choice.model->name, "Use same checkpoint");
    must_repeat(f, "hr_sampler_name", o->sampler, "Use same sampler");
    must_repeat(f, "hr_scheduler", o->schedule, o->schedule ? "Use same scheduler" : "Use same scheduler|automatic");
    must_repeat(f, "hr_prompt", o->prompt, "");
    must_repeat(f, "hr_negative_prompt", o->negative_prompt, "");
}

static void read_txt2img(fields *f) {
    gesso_generate_options *o = &f->job->order.options;
    set_size_in_cells(o, o->width, o->height);
    if (field_truth(f, "enable_hr", false)) read_hires(f);
    fields_pass_over(f, "hr_scale|hr_upscaler|hr_second_pass_steps|hr_resize_x|hr_resize_y|hr_checkpoint_name|"
                        "hr_sampler_name|hr_scheduler|hr_prompt|hr_negative_prompt|firstphase_width|firstphase_height");
}

// ---- img2img ----

// Where a mask has transparency, A1111 repaints what is opaque, whatever its colour.
static void take_mask_from_alpha(gesso_image *mask) {
    const size_t area = (size_t)mask->width * mask->height;
    for (size_t i = 0; i < area; i++)
        mask->pixels[i] = mask->pixels[(i + 1) * mask->channels - 1] > 128 ? UINT8_MAX : 0;
    mask->channels = 1;
}

static void read_mask(fields *f, gesso_image *mask) {
    static const gesso_fill FILLS[] = {GESSO_FILL_BLUR, GESSO_FILL_ORIGINAL, GESSO_FILL_NOISE, GESSO_FILL_NOTHING};
    gesso_generate_options *o = &f->job->order.options;
    const gesso_image *picture = o->init_image;
    if (has_transparency(mask)) take_mask_from_alpha(mask);
    const bool fits = mask->width == picture->width && mask->height == picture->height;
    o->mask = fits ? mask : resize_picture(f, "mask", mask, picture->width, picture->height);
    const double across = field_number(f, "mask_blur_x", USUAL_BLUR, 0, MAX_BLUR);
    const double blur = field_number(f, "mask_blur", -1, 0, MAX_BLUR);
    if (field_number(f, "mask_blur_y", USUAL_BLUR, 0, MAX_BLUR) != across && blur < 0)
        refuse(f, "mask_blur_y", "gesso blurs both ways alike; give mask_blur");
    o->mask_blur = (float)(blur < 0 ? across : blur);
    o->mask_fill = FILLS[field_integer(f, "inpainting_fill", 0, 0, COUNT_OF(FILLS) - 1)];
    o->invert_mask = field_truth(f, "inpainting_mask_invert", false);
    o->only_masked = field_truth(f, "inpaint_full_res", true);
    o->mask_padding = (int)field_integer(f, "inpaint_full_res_padding", 0, 0, MAX_SIDE);
    if (o->only_masked) set_size_in_cells(o, o->width, o->height);
    field_must_be(f, "mask_round", 1, "soft inpainting");
    order_check(f, "mask");
}

static void read_resize_mode(fields *f) {
    gesso_generate_options *o = &f->job->order.options;
    const int mode = (int)field_integer(f, "resize_mode", JUST_RESIZE, JUST_RESIZE, RESIZE_LATENTS);
    if (o->only_masked) return;
    if (mode == CROP_AND_RESIZE) o->resize = GESSO_RESIZE_CROP;
    if ((mode == RESIZE_AND_FILL && !has_proportions(o->init_image, o->width, o->height)) ||
        (mode == RESIZE_LATENTS && (o->init_image->width != o->width || o->init_image->height != o->height)))
        refuse(f, "resize_mode", "gesso has 0, which stretches, and 1, which crops");
}

static void read_img2img(fields *f) {
    gesso_generate_options *o = &f->job->order.options;
    const json_t *pictures = field_array(f, "init_images");
    if (json_array_size(pictures) > 1) refuse(f, "init_images", "gesso takes one picture; send a request for each");
    if (!(o->init_image = read_picture(f, "init_images[0]", json_array_get(pictures, 0)))) {
        refuse(f, "init_images", "a picture is needed");
        return;
    }
    o->strength = field_number(f, "denoising_strength", USUAL_STRENGTH, 0, 1);
    gesso_image *mask = field_picture(f, "mask");
    if (mask) read_mask(f, mask);
    read_resize_mode(f);
    field_must_be_empty(f, "latent_mask", "masks for the latents");
    // image_cfg_scale is for editing models, which do not open.
    fields_pass_over(f, "mask_blur|mask_blur_x|mask_blur_y|mask_round|inpainting_fill|inpainting_mask_invert|"
                        "inpaint_full_res|inpaint_full_res_padding|image_cfg_scale");
}

// ---- Running ----

// An interrupted job answers with the pictures that it has finished.
static bool run_or_interrupt(exchange *x, job *j, job_status *status) {
    if (run_for_client(x, j, status)) return true;
    if (status->state != JOB_CANCELLED || j->stop != STOP_ASKED) return false;
    x->problem = (problem){0};
    job_warn(j, "the job was interrupted");
    *status = queue_status(j);
    return true;
}

static bool generate(exchange *x, void (*read_own)(fields *f)) {
    job *j = job_create(x->server, API_A1111, &x->problem);
    if (!j) return false;
    fields f = fields_of(x, j);
    preferences p = current_preferences(x->server);
    read_common(&f, &p);
    refuse_what_is_lacking(&f);
    if (is_sound(&f)) read_own(&f);
    read_a1111_scripts(&f);
    const bool send_images = field_truth(&f, "send_images", true), echo = field_truth(&f, "include_init_images", false);
    const bool restore = field_truth(&f, "override_settings_restore_afterwards", true);
    fields_warn_of_unknown(&f);
    order_check(&f, NULL);
    if (!echo && j->order.options.init_image) {
        json_object_set_new(x->json, "init_images", json_null());
        json_object_set_new(x->json, "mask", json_null());
    }
    job_status status;
    const bool ok = run_or_interrupt(x, j, &status) && reply_a1111_pictures(x, j, &status, send_images);
    if (status.state == JOB_DONE && !restore && !is_empty(json_object_get(x->json, "override_settings")))
        keep_settings(x->server, &j->order.choice, &p);
    job_release(j);
    return ok;
}

bool a1111_txt2img(exchange *x) {
    return generate(x, read_txt2img);
}

bool a1111_img2img(exchange *x) {
    return generate(x, read_img2img);
}
