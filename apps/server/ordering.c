// The parts of an order that every API has. The library judges each as it is set, so that its message names a field.
#include "fields.h"

#include <string.h>

enum { MAX_PROMPT_BYTES = 64 << 10 };

static const char *keep(const fields *f, const char *text) {
    return job_keep_text(f->job, text, &f->exchange->problem);
}

static void check(const fields *f, const char *key, const gesso_generate_options *options) {
    gesso_error error;
    if (is_sound(f)) succeeded(f, key, gesso_generate_check(options, &error), &error);
}

static gesso_generate_options usual_options(void) {
    gesso_generate_options options;
    gesso_generate_options_init(&options);
    return options;
}

void order_check(const fields *f, const char *key) {
    check(f, key, &f->job->order.options);
}

void order_check_size(const fields *f, const char *width_key, const char *height_key) {
    const gesso_generate_options *o = &f->job->order.options;
    gesso_generate_options trial = usual_options();
    if ((o->init_image || o->control_count) && !o->only_masked) return; // any size will do
    trial.width = o->width;
    check(f, width_key, &trial);
    trial.height = o->height;
    check(f, height_key, &trial);
}

static const char *read_prompt(fields *f, const char *key) {
    const char *prompt = field_text(f, key, "");
    if (strlen(prompt) > MAX_PROMPT_BYTES) refuse(f, key, "is over the limit of 64 KiB");
    return keep(f, is_sound(f) ? prompt : "");
}

void order_prompts(fields *f) {
    gesso_generate_options *o = &f->job->order.options;
    o->prompt = read_prompt(f, "prompt");
    o->negative_prompt = read_prompt(f, "negative_prompt");
}

// A random seed is chosen here, so that it is known even if pictures are skipped.
void order_seed(fields *f) {
    uint32_t random;
    random_bytes(&random, sizeof random);
    const int64_t seed = field_integer(f, "seed", -1, -1, INT64_MAX - MAX_PICTURES);
    f->job->order.options.seed = seed < 0 ? random : seed;
}

void order_sampler(fields *f, const char *key, const char *name) {
    if (!name) return;
    gesso_generate_options *o = &f->job->order.options;
    gesso_generate_options trial = usual_options();
    o->sampler = trial.sampler = keep(f, name);
    o->schedule = NULL;
    check(f, key, &trial);
}

void order_schedule(fields *f, const char *key, const char *name) {
    if (!name) return;
    gesso_generate_options *o = &f->job->order.options;
    gesso_generate_options trial = usual_options();
    trial.sampler = o->sampler;
    o->schedule = trial.schedule = keep(f, name);
    check(f, key, &trial);
}

void order_hires_upscaler(fields *f, const char *key, const char *name) {
    gesso_generate_options trial = usual_options();
    f->job->order.options.hires_upscaler = trial.hires_upscaler = keep(f, name);
    check(f, key, &trial);
}

void order_usual_sampling(fields *f) {
    gesso_generate_options *o = &f->job->order.options;
    const entry *model = f->job->order.choice.model;
    if (*model->sampler) o->sampler = model->sampler;
    if (*model->schedule) o->schedule = model->schedule;
    o->steps = (int)field_integer(f, "steps", model->steps ? model->steps : o->steps, 1, MAX_STEPS);
    o->cfg_scale = (float)field_number(f, "cfg_scale", model->cfg_scale ? model->cfg_scale : o->cfg_scale,
                                       -MAX_CFG_SCALE, MAX_CFG_SCALE);
    order_sampler(f, "sampler", field_word(f, "sampler", NULL));
    order_schedule(f, "schedule", field_word(f, "schedule", NULL));
}

const entry *find_entry(const fields *f, role r, const char *key, const char *name) {
    exchange *x = f->exchange;
    return name && is_sound(f) ? catalog_find(x->server, r, name, name_of(f, key).chars, &x->problem) : NULL;
}

gesso_control *order_control(fields *f, const char *key, const char *name) {
    order *o = &f->job->order;
    const size_t index = o->options.control_count;
    if (index == GESSO_MAX_CONTROLS) refuse(f, key, "a job takes up to %d ControlNets", GESSO_MAX_CONTROLS);
    if (!name) refuse(f, key, "name a ControlNet");
    if (!name || !is_sound(f)) return NULL;
    gesso_control *c = &o->controls[index];
    gesso_control_init(c);
    const char *own;
    for (int i = 0; (own = own_net_name(o->choice.model, i)); i++)
        if (strcmp(own, name) == 0) c->part = own;
    if (!c->part && !(o->nets[index] = find_entry(f, ROLE_CONTROL_NET, key, name))) return NULL;
    o->control_list[o->options.control_count++] = c;
    return c;
}
