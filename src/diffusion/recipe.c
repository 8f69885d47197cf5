// A setting has A1111's key where A1111 has the setting, and is left out where it has its default.
#include "diffusion/recipe.h"

#include "diffusion/prompt.h"
#include "formats/parameters.h"

#include <math.h>
#include <strings.h>

// How many digits of a hash A1111 writes.
enum { MODEL_DIGITS = 10, ADDON_DIGITS = 12 };

// Unless the list is empty.
static void add_list(parameters_writer *w, const char *key, text *list) {
    w->out->failed |= list->failed;
    if (list->length && !list->failed) parameters_add(w, key, list->chars);
    text_free(list);
}

static void append_tag(text *out, const stacked_lora *l) {
    text_printf(out, "<lora:%s:%s", l->file->name, label_number(l->text_weight).chars);
    if (l->unet_weight != l->text_weight) text_printf(out, ":%s", label_number(l->unet_weight).chars);
    text_printf(out, ">");
}

static bool names(const prompt_tag *tag, const stacked_lora *l) {
    return tag->is_lora && strcasecmp(tag->name, l->file->name) == 0;
}

// The LoRA that a tag names, if that has other weights than the tag's.
static const stacked_lora *overruling(const prompt_tag *tag, const lora_list *loras) {
    const stacked_lora *found = NULL;
    for (const stacked_lora *l = loras->items; l < loras->items + loras->count; l++) {
        if (!names(tag, l)) continue;
        if (l->text_weight == (float)tag->text_weight && l->unet_weight == (float)tag->unet_weight) return NULL;
        found = l;
    }
    return found;
}

// A1111 knows LoRAs only as tags, so the prompt gets one for each, with the weights that were used.
static void append_tagged_prompt(text *out, const char *prompt, const lora_list *loras) {
    arena memory = {0};
    tagged_prompt typed = {0};
    size_t copied = 0;
    if (!prompt_extract_tags(prompt, &memory, &typed, &(gesso_error){0})) {
        out->failed = true;
        typed.tag_count = 0;
    }
    for (int i = 0; i < typed.tag_count; i++) {
        const stacked_lora *l = overruling(&typed.tags[i], loras);
        if (!l) continue;
        text_append(out, prompt + copied, typed.tags[i].start - copied);
        append_tag(out, l);
        copied = typed.tags[i].end;
    }
    text_printf(out, "%s", prompt + copied);
    for (const stacked_lora *l = loras->items; l < loras->items + loras->count; l++) {
        bool tagged = false;
        for (int i = 0; i < typed.tag_count; i++) tagged |= names(&typed.tags[i], l);
        if (tagged || strpbrk(l->file->name, ":>")) continue;
        text_printf(out, " ");
        append_tag(out, l);
    }
    arena_free(&memory);
}

static parameters_writer begin_with_prompts(const gesso_generate_options *o, const lora_list *loras, text *out) {
    if (o->plain_prompt) return parameters_begin(out, o->prompt, o->negative_prompt);
    text prompt = {0};
    append_tagged_prompt(&prompt, o->prompt, loras);
    out->failed |= !text_finish(&prompt, &(gesso_error){0});
    const parameters_writer w = parameters_begin(out, out->failed ? "" : prompt.chars, o->negative_prompt);
    text_free(&prompt);
    return w;
}

static void add_hash(parameters_writer *w, const char *key, const hashed_file *f) {
    if (*f->digest) parameters_add(w, key, name_weight("%.*s", MODEL_DIGITS, f->digest).chars);
}

static void add_model_name(parameters_writer *w, const char *key, const char *file) {
    weight_name name = name_weight("%s", file);
    cut_weight_extension(name.chars);
    parameters_add(w, key, name.chars);
}

static void add_models(parameters_writer *w, const model *m, const recipe_files *files) {
    add_hash(w, "Model hash", &files->model);
    add_model_name(w, "Model", m->source.name);
    add_hash(w, "VAE hash", &files->vae);
    const char *vae = model_lender(m, PART_VAE_DECODER), *first = model_lender(m, PART_TEXT_ENCODER);
    const char *second = model_lender(m, PART_TEXT_ENCODER_2);
    if (*vae) parameters_add(w, "VAE", vae);
    if (*first) parameters_add(w, "Text encoder", first);
    if (*second && !same_string(first, second)) parameters_add(w, "Text encoder 2", second);
    if (m->clip_skip > 1 || m->family->clip_skip > 1) parameters_add_integer(w, "Clip skip", m->clip_skip);
}

static void list_hash(text *list, const char *name, const hashed_file *f) {
    if (!*f->digest) return;
    if (list->length) text_printf(list, ", ");
    for (; *name; name++)
        if (*name != ':' && *name != ',') text_append(list, name, 1);
    text_printf(list, ": %.*s", ADDON_DIGITS, f->digest);
}

static void add_addons(parameters_writer *w, const lora_list *loras, const embedding_list *embeddings) {
    text list = {0};
    for (int i = 0; i < loras->count; i++) list_hash(&list, loras->items[i].file->name, &loras->items[i].file->source);
    add_list(w, "Lora hashes", &list);
    for (int i = 0; embeddings && i < embeddings->count; i++)
        if (embeddings->items[i].used) list_hash(&list, embeddings->items[i].name, &embeddings->items[i].source);
    add_list(w, "TI hashes", &list);
}

static void add_sigmas(parameters_writer *w, const sampling *s) {
    text list = {0};
    for (int i = 0; i <= s->steps; i++) text_printf(&list, "%s%s", i ? " " : "", label_double(s->sigmas[i]).chars);
    add_list(w, "Sigmas", &list);
}

static void add_solver(parameters_writer *w, const sampling *s) {
    const sampler *kind = s->sampler;
    if (s->sigmas) add_sigmas(w, s);
    if (s->eta != kind->usual_eta)
        parameters_add(w, same_string(kind->name, "ddim") ? "Eta DDIM" : "Eta", label_double(s->eta).chars);
    if (s->order != kind->usual_order) parameters_add_integer(w, "Solver order", s->order);
    if (s->heun != !!(kind->flags & SOLVES_AS_HEUN)) parameters_add(w, "Solver type", s->heun ? "heun" : "midpoint");
    if (kind->flags & TAKES_LOWER_ORDER && !s->lower_order) parameters_add(w, "Keep solver order", "True");
}

static void add_noise_and_guidance(parameters_writer *w, const gesso_generate_options *o) {
    if (o->beta_start) parameters_add(w, "Beta start", label_double(o->beta_start).chars);
    if (o->beta_end) parameters_add(w, "Beta end", label_double(o->beta_end).chars);
    if (o->train_timesteps) parameters_add_integer(w, "Train timesteps", o->train_timesteps);
    if (o->zero_terminal_snr) parameters_add(w, "Noise Schedule", "Zero Terminal SNR");
    if (o->guidance_rescale) parameters_add_number(w, "Guidance rescale", o->guidance_rescale);
    if (!o->thresholding) return;
    parameters_add(w, "Thresholding", "True");
    parameters_add_number(w, "Threshold ratio", o->threshold_ratio);
    parameters_add_number(w, "Threshold floor", o->threshold_floor);
}

static void add_mask(parameters_writer *w, const gesso_generate_options *o) {
    static const char *const FILLS[] = {"original", "fill", "latent noise", "latent nothing"};
    const int *m = o->outpaint;
    if (m[0] || m[1] || m[2] || m[3])
        parameters_add(w, "Outpaint", name_weight("%d %d %d %d", m[0], m[1], m[2], m[3]).chars);
    parameters_add(w, "Mask blur",
                   o->mask_blur == truncf(o->mask_blur) ? name_weight("%d", (int)o->mask_blur).chars
                                                        : label_number(o->mask_blur).chars);
    if (o->mask_by_alpha) parameters_add(w, "Mask alpha", "True");
    if (o->invert_mask) parameters_add(w, "Mask mode", "Inpaint not masked");
    if (o->mask_fill) parameters_add(w, "Masked content", FILLS[o->mask_fill]);
    if (!o->only_masked) return;
    parameters_add(w, "Inpaint area", "Only masked");
    parameters_add_integer(w, "Masked area padding", o->mask_padding);
}

// As A1111's ControlNet extension has it.
static void add_control(parameters_writer *w, const control *c, int index) {
    const gesso_control *o = &c->options;
    const char *lender = model_lender(c->owner, c->part);
    text list = {0};
    parameters_writer inner = {&list};
    parameters_add(&inner, "Module", o->filter == GESSO_FILTER_CANNY ? "canny" : "none");
    add_model_name(&inner, "Model", *lender ? lender : c->owner->source.name);
    parameters_add(&inner, "Weight", label_double(o->strength).chars);
    if (o->filter == GESSO_FILTER_CANNY) {
        parameters_add_integer(&inner, "Threshold A", o->canny_low);
        parameters_add_integer(&inner, "Threshold B", o->canny_high);
    }
    parameters_add(&inner, "Guidance Start", label_double(o->start).chars);
    parameters_add(&inner, "Guidance End", label_double(o->end).chars);
    if (!o->image) parameters_add(&inner, "Hint", "init image");
    if (control_config(c)->pooled) parameters_add(&inner, "Pooling", "average");
    add_list(w, name_weight("ControlNet %d", index).chars, &list);
}

static void add_pictures(parameters_writer *w, const request *r, const model *m) {
    const gesso_generate_options *o = &r->options;
    if (o->init_image && !m->family->upscales) parameters_add(w, "Denoising strength", label_double(o->strength).chars);
    if (o->resize == GESSO_RESIZE_CROP) parameters_add(w, "Resize mode", "Crop and resize");
    if (o->background != 0xffffff) parameters_add(w, "Background", name_weight("%06x", o->background & 0xffffff).chars);
    if (is_masked(r)) add_mask(w, o);
    if (o->hires_scale) {
        parameters_add(w, o->init_image ? "Hires strength" : "Denoising strength",
                       label_double(o->hires_strength).chars);
        parameters_add(w, "Hires upscale", label_double(o->hires_scale).chars);
        if (o->hires_steps) parameters_add_integer(w, "Hires steps", o->hires_steps);
        parameters_add(w, "Hires upscaler", r->enlarger->label);
    }
    if (r->refiner) {
        add_model_name(w, "Refiner", r->refiner->source.name);
        parameters_add(w, "Refiner switch at", label_double(o->refiner_at).chars);
    }
    if (m->family->upscales) {
        parameters_add_integer(w, "Noise level", o->noise_level);
        parameters_add_integer(w, "Tile size", o->tile_size);
    }
    for (int i = 0; i < r->control_count; i++) add_control(w, &r->controls[i], i);
}

// What `fast` chose is spelled out, so that the picture repeats whatever a later gesso would choose.
static void add_approximations(parameters_writer *w, const request *r, const model *m) {
    const gesso_generate_options *o = &r->options;
    if (m->parts[PART_UNET].weights.precision == DTYPE_I8) parameters_add(w, "Precision", "int8");
    if (o->guidance_start > 0) parameters_add(w, "CFG start", label_double(o->guidance_start).chars);
    if (o->guidance_end < 1) parameters_add(w, "CFG end", label_double(o->guidance_end).chars);
    if (o->cache_interval > 1) {
        parameters_add_integer(w, "Cache interval", o->cache_interval);
        parameters_add_integer(w, "Cache depth", o->cache_depth);
    }
    if (o->token_downsampling > 1) parameters_add_integer(w, "Token downsampling", o->token_downsampling);
    if (decodes_by_taesd(r)) {
        parameters_add(w, "VAE Decoder", "TAESD");
        add_model_name(w, "TAESD", r->taesd->source.name);
    }
}

void recipe_write(const request *r, const model *m, const recipe_files *files, text *out) {
    const gesso_generate_options *o = &r->options;
    parameters_writer w = begin_with_prompts(o, files->loras, out);
    parameters_add_integer(&w, "Steps", r->sampling.steps);
    parameters_add(&w, "Sampler", r->sampling.sampler->label);
    if (!r->sampling.sigmas) parameters_add(&w, "Schedule type", r->sampling.schedule->label);
    parameters_add_number(&w, "CFG scale", o->cfg_scale);
    parameters_add_integer(&w, "Seed", o->seed);
    parameters_add(&w, "Size", name_weight("%dx%d", o->width, o->height).chars);
    add_models(&w, m, files);
    if (o->noise_seed_delta) parameters_add_integer(&w, "ENSD", o->noise_seed_delta);
    if (o->rng == GESSO_RNG_CPU) parameters_add(&w, "RNG", "CPU");
    add_pictures(&w, r, m);
    add_addons(&w, files->loras, r->embeddings);
    add_solver(&w, &r->sampling);
    add_noise_and_guidance(&w, o);
    add_approximations(&w, r, m);
    if (o->plain_prompt) parameters_add(&w, "Plain prompt", "True");
    if (o->vae_tiling) parameters_add(&w, "VAE tiling", "True");
    parameters_add(&w, "Compat", as_a1111(r) ? "a1111" : "diffusers");
    parameters_add(&w, "Version", "gesso " GESSO_VERSION);
}
