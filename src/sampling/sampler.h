// The samplers, and the choice of one with its settings. A sampler knows nothing of models or devices.
#pragma once

#include "sampling/schedule.h"

enum {
    TAKES_ETA = 1,
    TAKES_SOLVER_TYPE = 2,
    SOLVES_AS_HEUN = 4,      // unless told otherwise
    TAKES_LOWER_ORDER = 8,   // lowers its order for the last steps, unless told not to
    FOLLOWS_MODEL = 16,      // prefers the model's own schedule to its usual one
    UNIT_VARIANCE = 32,      // its reference keeps the latents' variance at one, which shows at a run's two ends
    ENDS_AS_DDIM = 64,       // where the model says how DDIM ends, it does so too
    IN_K_DIFFUSION = 128,    // so it can run as A1111 runs it
    DROPS_LEAST_SIGMA = 256, // A1111 gives it a level more, and takes the last one out
    CALLS_MODEL_TWICE = 512, // in every step but one that ends without noise
};

typedef struct planner planner;

typedef struct {
    const char *name, *label; // the label is A1111's, where A1111 has the sampler
    void (*plan_step)(planner *p);
    const char *usual_schedule;
    spacing spacing;
    unsigned flags;
    double usual_eta;
    int usual_order, max_order; // the order is a setting where there is a greatest
    bool ends_at_floor;
    const char *alias;
} sampler;

extern const sampler SAMPLERS[]; // up to one without a name; the first is the default

typedef struct {
    const char *sampler;  // in any tool's spelling, where a schedule may follow; NULL: the default
    const char *schedule; // NULL or "automatic": the sampler's usual one
    int steps;
    const double *sigmas; // in place of the schedule and the steps: falling, and the last is where the run ends
    int sigma_count;
    int order;               // 0: the sampler's usual one
    const char *solver_type; // "midpoint", "heun" or NULL
    bool keep_order;         // do not lower it for the last steps
    bool has_eta;
    double eta;
    bool as_a1111; // A1111's noise levels, not diffusers'
} sampling_options;

// The options, checked and completed.
typedef struct {
    const sampler *sampler;
    const schedule *schedule; // NULL if that is left to the model
    int steps, order;
    const double *sigmas; // not copied
    bool heun, lower_order, as_a1111;
    double eta;
    char ignored[64]; // the options that this sampler has no use for, as a list for a warning
} sampling;

// Needs no model.
bool sampling_read(const sampling_options *options, sampling *s, gesso_error *err);
void sampling_levels(const sampling *s, const training_schedule *training, noise_levels *levels);
