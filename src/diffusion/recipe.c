// A setting has A1111's key where A1111 has the setting, and is left out where it has its default.
#include "diffusion/recipe.h"

#include "formats/parameters.h"

static void add_sigmas(parameters_writer *w, const sampling *s) {
    text list = {0};
    for (int i = 0; i <= s->steps; i++) text_printf(&list, "%s%s", i ? " " : "", label_double(s->sigmas[i]).chars);
    w->out->failed |= list.failed;
    if (!list.failed) parameters_add(w, "Sigmas", list.chars);
    text_free(&list);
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

void recipe_write(const request *r, const model *m, text *out) {
    const gesso_generate_options *o = &r->options;
    parameters_writer w = parameters_begin(out, o->prompt, o->negative_prompt);
    parameters_add_integer(&w, "Steps", r->sampling.steps);
    parameters_add(&w, "Sampler", r->sampling.sampler->label);
    if (!r->sampling.sigmas) parameters_add(&w, "Schedule type", r->sampling.schedule->label);
    parameters_add_number(&w, "CFG scale", o->cfg_scale);
    parameters_add_integer(&w, "Seed", o->seed);
    parameters_add(&w, "Size", name_weight("%dx%d", o->width, o->height).chars);
    parameters_add(&w, "Model", m->source.name);
    if (*m->vae_source.name) parameters_add(&w, "VAE", m->vae_source.name);
    if (*m->text_source.name) parameters_add(&w, "Text encoder", m->text_source.name);
    if (m->clip_skip > 1) parameters_add_integer(&w, "Clip skip", m->clip_skip);
    if (o->noise_seed_delta) parameters_add_integer(&w, "ENSD", o->noise_seed_delta);
    if (o->rng == GESSO_RNG_CPU) parameters_add(&w, "RNG", "CPU");
    add_solver(&w, &r->sampling);
    add_noise_and_guidance(&w, o);
    if (o->plain_prompt) parameters_add(&w, "Plain prompt", "True");
    if (o->vae_tiling) parameters_add(&w, "VAE tiling", "True");
    parameters_add(&w, "Compat", as_a1111(r) ? "a1111" : "diffusers");
    parameters_add(&w, "Version", "gesso " GESSO_VERSION);
}
