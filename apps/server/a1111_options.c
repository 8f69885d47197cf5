// A1111's options, as they are set for good and as a request overrides them.
#include "handlers.h"

#include <string.h>

// Clients post back all the options that they have read, or all that another server had.
#define WITHOUT_EFFECT                                                                                                 \
    "sd_checkpoint_hash|samples_save|save_images|grid_save|return_grid|show_progress_every_n_steps|"                   \
    "show_progress_type|live_preview_content|enable_pnginfo|sd_checkpoint_cache|cross_attention_optimization|"         \
    "forge_additional_modules|outdir_samples|outdir_txt2img_samples|outdir_img2img_samples|samples_filename_pattern|"  \
    "control_net_no_detectmap"

static const char *const FORMATS[] = {"png", "jpg", "jpeg", "webp"};

// To A1111, a skip of 1 is the model's own wherever that is not the last layer.
static int read_clip_skip(fields *f, const entry *model, int usual) {
    const int skip = (int)field_integer(f, "CLIP_stop_at_last_layers", usual, 0, MAX_CLIP_SKIP);
    return skip == model->clip_skip || (skip == 1 && strcmp(model->family, "sd1") != 0) ? 0 : skip;
}

static void read_choice(fields *f, model_choice *choice) {
    const char *name = field_word(f, "sd_model_checkpoint", choice->model->name), *vae = field_word(f, "sd_vae", NULL);
    const entry *model =
        strcmp(name, choice->model->name) ? find_entry(f, ROLE_MODEL, "sd_model_checkpoint", name) : NULL;
    if (model) choice->model = model;
    if (vae && !(choice->vae && strcmp(vae, choice->vae->name) == 0))
        choice->vae = place_among(vae, "automatic|auto|none") >= 0 ? NULL : find_entry(f, ROLE_VAE, "sd_vae", vae);
    choice->clip_skip = read_clip_skip(f, choice->model, choice->clip_skip);
}

static void refuse_what_is_lacking(fields *f) {
    field_must_be(f, "face_restoration", 0, "face restoration");
    field_must_be(f, "tiling", 0, "seamless tiling");
    field_must_be(f, "token_merging_ratio", 0, "token merging");
    field_must_be(f, "token_merging_ratio_hr", 0, "token merging");
    field_must_be(f, "token_merging_ratio_img2img", 0, "token merging");
    field_must_be(f, "img2img_color_correction", 0, "colour correction");
    field_must_be(f, "img2img_fix_steps", 0, "way to take all steps at a lower strength");
    field_must_be(f, "img2img_extra_noise", 0, "extra noise");
    field_must_be(f, "inpainting_mask_weight", 1, "weight for the mask");
    field_must_be(f, "always_discard_next_to_last_sigma", 0, "way to discard a sigma");
    field_must_be(f, "sgm_noise_multiplier", 0, "SGM noise multiplier");
    field_must_be(f, "skip_early_cond", 0, "way to skip the negative prompt");
    field_must_be_empty(f, "sd_hypernetwork", "hypernetworks");
    field_choice(f, "emphasis", 0, "Original");
    refuse_a1111_noise_settings(f);
}

void refuse_a1111_noise_settings(fields *f) {
    field_must_be(f, "s_churn", 0, "sigma churn");
    field_must_be(f, "s_noise", 1, "scale for a sampler's noise");
    field_must_be(f, "s_min_uncond", 0, "way to skip the negative prompt");
    field_must_be(f, "initial_noise_multiplier", 1, "noise multiplier");
    fields_pass_over(f, "s_tmin|s_tmax"); // they only bound the churn
}

void read_a1111_options(fields *f, preferences *p) {
    read_choice(f, &f->job->order.choice);
    p->rng = field_choice(f, "randn_source", p->rng, "GPU|CPU|NV") == GESSO_RNG_CPU ? GESSO_RNG_CPU : GESSO_RNG_CUDA;
    p->noise_seed_delta = field_integer(f, "eta_noise_seed_delta", p->noise_seed_delta, INT64_MIN, INT64_MAX);
    p->eta_ancestral = field_number(f, "eta_ancestral", p->eta_ancestral, 0, 1);
    p->eta_ddim = field_number(f, "eta_ddim", p->eta_ddim, 0, 1);
    p->zero_terminal_snr = field_choice(f, "sd_noise_schedule", p->zero_terminal_snr, "Default|Zero Terminal SNR");
    p->previews = field_truth(f, "live_previews_enable", p->previews);
    const int format = field_choice(f, "samples_format", -1, "png|jpg|jpeg|webp");
    if (format >= 0) p->format = FORMATS[format];
    p->quality = (int)field_integer(f, "jpeg_quality", p->quality, 1, 100);
    refuse_what_is_lacking(f);
    fields_pass_over(f, WITHOUT_EFFECT);
    fields_warn_of_unknown(f);
}

// The model's own skip reads as 1, so that posting it back with another model's name gives that one its own.
bool a1111_get_options(exchange *x) {
    const model_choice choice = current_choice(x->server);
    const preferences p = current_preferences(x->server);
    const int own_skip = strcmp(choice.model->family, "sd1") == 0 ? choice.model->clip_skip : 1;
    return reply_json(
        x, HTTP_OK,
        json_pack("{s:s, s:n, s:s, s:i, s:s, s:I, s:f, s:f, s:s, s:b, s:s, s:i}", "sd_model_checkpoint",
                  choice.model->name, "sd_checkpoint_hash", "sd_vae", choice.vae ? choice.vae->name : "Automatic",
                  "CLIP_stop_at_last_layers", choice.clip_skip ? choice.clip_skip : own_skip, "randn_source",
                  p.rng == GESSO_RNG_CPU ? "CPU" : "GPU", "eta_noise_seed_delta", (json_int_t)p.noise_seed_delta,
                  "eta_ancestral", p.eta_ancestral, "eta_ddim", p.eta_ddim, "sd_noise_schedule",
                  p.zero_terminal_snr ? "Zero Terminal SNR" : "Default", "live_previews_enable", p.previews,
                  "samples_format", p.format, "jpeg_quality", p.quality));
}

static const char *option_that_differs(model_choice a, model_choice b) {
    if (a.model != b.model) return "sd_model_checkpoint";
    return a.vae != b.vae ? "sd_vae" : "CLIP_stop_at_last_layers";
}

bool a1111_set_options(exchange *x) {
    server *s = x->server;
    job *j = job_create(s, API_A1111, &x->problem);
    if (!j) return false;
    order *o = &j->order;
    const model_choice before = o->choice;
    preferences p = current_preferences(s);
    fields f = fields_of(x, j);
    read_a1111_options(&f, &p);
    o->task = TASK_SWITCH;
    o->model_field = option_that_differs(o->choice, before);
    job_status status = queue_status(j);
    const bool ok = is_sound(&f) && (is_same_choice(o->choice, before) || run_for_client(x, j, &status));
    if (ok) keep_settings(s, NULL, &p);
    json_t *warnings = ok ? job_warnings(j, &status) : NULL;
    job_release(j);
    return ok && reply_json(x, HTTP_OK, json_pack("{s:o}", "warnings", warnings));
}
