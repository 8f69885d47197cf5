// From the options of a run to its pictures.
#include "api/api.h"

#include "diffusion/paint.h"
#include "diffusion/picture_options.h"
#include "diffusion/shortcuts.h"

#include <stdlib.h>

enum { MAX_PICTURES = 10000 };

static const gesso_generate_options DEFAULTS = {.size = sizeof DEFAULTS,
                                                .steps = 20,
                                                .cfg_scale = 7,
                                                .seed = -1,
                                                .eta = -1,
                                                .threshold_ratio = 0.995f,
                                                .threshold_floor = 1,
                                                .strength = -1,
                                                .background = 0xffffff,
                                                .mask_padding = 32,
                                                .refiner_at = 0.8,
                                                .hires_strength = 0.7,
                                                .noise_level = 20,
                                                .tile_size = 256,
                                                .batch_size = 1,
                                                .guidance_end = -1};

static const gesso_control CONTROL_DEFAULTS = {
    .size = sizeof CONTROL_DEFAULTS, .strength = 1, .end = 1, .canny_low = 100, .canny_high = 200};

void gesso_generate_options_defaults(gesso_generate_options *options, size_t size) {
    write_options(options, size, &DEFAULTS);
}

void gesso_control_defaults(gesso_control *options, size_t size) {
    write_options(options, size, &CONTROL_DEFAULTS);
}

static bool read_controls(request *r, gesso_error *err) {
    const gesso_generate_options *o = &r->options;
    if (o->control_count > MAX_CONTROLS)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "a run takes up to %d ControlNets", MAX_CONTROLS);
    for (size_t i = 0; i < o->control_count; i++) {
        gesso_control *own = &r->controls[r->control_count++].options;
        *own = CONTROL_DEFAULTS;
        if (!require(o->controls, "list of controls", err) || !require(o->controls[i], "control", err) ||
            !read_options(own, o->controls[i], err))
            return false;
    }
    return true;
}

static bool read_request(const gesso_generate_options *options, request *r, gesso_error *err) {
    gesso_generate_options o = DEFAULTS;
    return read_options(&o, options, err) && request_read(&o, r, err) && read_controls(r, err) &&
           picture_options_read(r, err) && shortcuts_check(r, err);
}

gesso_status gesso_generate_check(const gesso_generate_options *options, gesso_error *error) {
    gesso_error err;
    request r;
    return conclude(read_request(options, &r, &err), &err, error);
}

// PART_COUNT if no ControlNet is called so.
static part_id control_part_named(const char *name) {
    part_id id = PART_CONTROLNET;
    while (id < PART_COUNT && !same_string(name, PARTS[id].name)) id++;
    return id;
}

static bool find_models(const gesso_model *m, request *r, gesso_error *err) {
    if (r->options.refiner) r->refiner = r->options.refiner->model;
    if (r->options.taesd) {
        r->taesd = r->options.taesd->model;
        r->taesd_options = &r->options.taesd->options;
    }
    for (control *c = r->controls; c < r->controls + r->control_count; c++) {
        const char *name = c->options.part ? c->options.part : PARTS[PART_CONTROLNET].name;
        c->owner = c->options.net ? c->options.net->model : m->model;
        c->part = control_part_named(name);
        if (c->part == PART_COUNT || !c->owner->parts[c->part].present)
            return FAIL(err, GESSO_INVALID_ARGUMENT, "%s has no %s; name a ControlNet with --control-net",
                        c->owner->source.name, name);
    }
    return true;
}

static bool open_pipeline(gesso_model *m, gesso_error *err) {
    return m->pipeline || (m->pipeline = pipeline_create(m->model, &m->options, m->keep_parts, err));
}

typedef struct {
    gesso_model *model;
    const request *request;
    gesso_image_callback on_image;
    void *user;
    gesso_image *kept; // in place of the callback
    int index;
} delivery;

static bool hand_over(void *user, gesso_image *image, gesso_error *err) {
    delivery *d = user;
    if (!add_parameters(d->model, d->request, image, err)) return false;
    if (d->on_image)
        return d->on_image(d->user, image, d->index++) || FAIL(err, GESSO_CANCELLED, "the run was stopped");
    *d->kept = *image;
    *image = (gesso_image){0};
    return true;
}

static bool run_locked(gesso_model *m, request *r, int count, const picture_sink *sink, gesso_error *err) {
    gesso_model *refiner = r->options.refiner;
    if (!open_pipeline(m, err) || !find_models(m, r, err) || !check_request_suits(r, m->model, err) ||
        (refiner && !open_pipeline(refiner, err)))
        return false;
    bool ok = begin_addons(m, r, err);
    if (ok && m->model->family->upscales)
        ok = upscale(m->pipeline, r, count, sink, err);
    else if (ok)
        ok = paint(m->pipeline, refiner ? refiner->pipeline : NULL, r, count, sink, err);
    return end_addons(m, ok, err);
}

static bool generate(const gesso_generate_options *options, int count, delivery *d, gesso_error *err) {
    request r;
    if (!require(d->model, "model", err) || !read_request(options, &r, err)) return false;
    if (count < 1 || count > MAX_PICTURES)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "%d pictures: choose 1 to %d", count, MAX_PICTURES);
    if (r.options.seed > INT64_MAX - (count - 1)) return FAIL(err, GESSO_INVALID_ARGUMENT, "the seed is too large");
    d->request = &r;
    // In one order, so that two models which refine each other cannot wait for each other.
    gesso_model *other = r.options.refiner ? r.options.refiner : d->model;
    gesso_model *first = (uintptr_t)other < (uintptr_t)d->model ? other : d->model;
    gesso_model *second = first == other ? d->model : other;
    pthread_mutex_lock(&first->lock);
    if (second != first) pthread_mutex_lock(&second->lock);
    const bool ok = run_locked(d->model, &r, count, &(picture_sink){hand_over, d}, err);
    if (second != first) pthread_mutex_unlock(&second->lock);
    pthread_mutex_unlock(&first->lock);
    d->request = NULL;
    return ok;
}

gesso_status gesso_generate(gesso_model *m, const gesso_generate_options *options, gesso_image **image,
                            gesso_error *error) {
    gesso_error err;
    delivery d = {m};
    const bool ok = require(image, "place for the image", &err) && (d.kept = allocate(1, sizeof *d.kept, &err)) &&
                    generate(options, 1, &d, &err);
    if (!ok) gesso_image_free(d.kept);
    if (image) *image = ok ? d.kept : NULL;
    return conclude(ok, &err, error);
}

gesso_status gesso_generate_many(gesso_model *m, const gesso_generate_options *options, int count,
                                 gesso_image_callback on_image, void *user, gesso_error *error) {
    gesso_error err;
    return conclude((on_image || FAIL(&err, GESSO_INVALID_ARGUMENT, "the callback is NULL")) &&
                        generate(options, count, &(delivery){m, NULL, on_image, user}, &err),
                    &err, error);
}
