// A picture's settings: checked and completed.
#pragma once

#include "imaging/resample.h"
#include "models/addons/embedding.h"
#include "runtime/session.h"
#include "sampling/sampler.h"

enum { MAX_BATCH_SIZE = 64, MAX_CONTROLS = GESSO_MAX_CONTROLS };

typedef struct {
    gesso_control options;
    const model *owner;
    part_id part;
} control;

static inline const controlnet_config *control_config(const control *c) {
    return &c->owner->controls[c->part - PART_CONTROLNET];
}

// How the hires fix enlarges.
typedef struct {
    const char *name, *label; // the label is A1111's
    filter filter;
    bool of_latents;
} enlarger;

typedef struct {
    gesso_generate_options options; // with no NULL prompt, and a seed
    sampling sampling;
    embedding_list *embeddings; // that its prompts may name, or NULL
    control controls[MAX_CONTROLS];
    int control_count;
    const model *refiner, *taesd;
    const session_options *taesd_options; // that it was opened with
    const enlarger *enlarger;
} request;

// A NaN is in no range.
bool check_range(const char *name, double value, double low, double high, gesso_error *err);
// Checks all that can be checked without a model.
bool request_read(const gesso_generate_options *options, request *r, gesso_error *err);
// Takes the size from a picture or the model where none was given, and checks that it suits the model.
bool request_fit(request *r, const model *m, gesso_error *err);

static inline bool as_a1111(const request *r) {
    return r->options.compat == GESSO_COMPAT_A1111;
}

static inline bool is_guided(const request *r, const model *m) {
    return r->options.cfg_scale > 1 && !m->unet.guidance_width;
}

static inline bool decodes_by_taesd(const request *r) {
    return r->taesd && !r->options.taesd_previews_only;
}

static inline bool is_masked(const request *r) {
    const gesso_generate_options *o = &r->options;
    return o->mask || o->mask_by_alpha || o->outpaint[0] || o->outpaint[1] || o->outpaint[2] || o->outpaint[3];
}

// Whether the size is that of a picture that goes in, and so need not be a whole number of cells.
static inline bool takes_any_size(const request *r) {
    return r->options.init_image ? !r->options.only_masked : r->options.control_count > 0;
}

// The noise levels of one run, and those of training, as the request overrides them.
typedef struct {
    training_schedule training;
    noise_levels levels;
} run_schedule;

// For r->sampling.steps steps. A request that left the schedule to the model learns which that is.
bool request_schedule(request *r, const training_schedule *trained, run_schedule *out, gesso_error *err);
