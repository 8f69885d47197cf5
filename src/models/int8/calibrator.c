#include "models/int8/calibrator.h"

#include "models/int8/trial.h"

#include <math.h>
#include <stdlib.h>

// The worst twentieth stays in float, and whatever else is this bad.
enum { WORST_SHARE = 20 };
static const double WORST_ERROR = 0.05;

typedef struct {
    const weight_set *set;
    const stored_weight *weight;
    float *ranges, *sample; // the second is [SAMPLE_ROWS][inputs], and each row that was seen is as likely to be there
    int64_t rows_seen;
} watched_layer;

struct calibrator {
    backend backend;
    target plain;
    pthread_mutex_t lock;
    watched_layer *layers;
    int count;
    uint64_t dice;
    arena memory;
};

// ---- Watching ----

static float input_element(const op_call *call, int64_t row, int64_t channel, int64_t channels, const float *affine) {
    const float x = joined_element(call, row, channel);
    const float y = affine ? x * affine[channel] + affine[channels + channel] : x;
    return call->attrs.dense.act ? (float)apply_activation(call->attrs.dense.act, y) : y;
}

// Reservoir sampling, with Knuth's linear congruential generator. A place past the sample's end leaves the row out.
static int64_t place_in_sample(calibrator *c, int64_t rows_seen) {
    c->dice = c->dice * 6364136223846793005u + 1442695040888963407u;
    return rows_seen < SAMPLE_ROWS ? rows_seen : (int64_t)(c->dice >> 16) % (rows_seen + 1);
}

static void observe(calibrator *c, watched_layer *l, const op_call *call) {
    const int64_t channels = joined_channels(call), rows = row_count(call->in), pixels = rows / extent(call->in, 0);
    const bool is_plain =
        !present(&call->in[DENSE_TAIL]) && !present(&call->in[DENSE_AFFINE]) && !call->attrs.dense.act;
    const float *x = call->in->data;
    for (int64_t row = 0; row < rows; row++, l->rows_seen++) {
        const int64_t place = place_in_sample(c, l->rows_seen);
        const float *affine = call->in[DENSE_AFFINE].data;
        if (affine) affine += row / pixels * 2 * channels;
        for (int64_t i = 0; i < channels; i++) {
            const float value = is_plain ? x[row * channels + i] : input_element(call, row, i, channels, affine);
            if (fabsf(value) > l->ranges[i]) l->ranges[i] = fabsf(value);
            if (place < SAMPLE_ROWS) l->sample[place * channels + i] = value;
        }
    }
}

typedef struct {
    program *plain;
    const step *steps;
} watched_program;

static calibrator *calibrator_of(const device *d) {
    return (calibrator *)d->target.backend;
}

static program *prepare(device *d, const step *steps, int count, void *workspace, gesso_error *err) {
    watched_program *p = allocate(1, sizeof *p, err);
    if (p) *p = (watched_program){cpu_backend.prepare(d, steps, count, workspace, err), steps};
    if (p && p->plain) return (program *)p;
    free(p);
    return NULL;
}

static bool launch(device *d, program *prepared, int first, int end, gesso_error *err) {
    const watched_program *p = (watched_program *)prepared;
    calibrator *c = calibrator_of(d);
    for (int index = first; index < end; index++) {
        const op_call *call = &p->steps[index].call;
        pthread_mutex_lock(&c->lock);
        for (watched_layer *l = c->layers; call->op == OP_LINEAR && l < c->layers + c->count; l++)
            if (l->weight->data == call->in[DENSE_KERNEL].data) observe(c, l, call);
        pthread_mutex_unlock(&c->lock);
        if (!cpu_backend.launch(d, p->plain, index, index + 1, err)) return false;
    }
    return true;
}

static void discard(device *d, program *p) {
    cpu_backend.discard(d, ((watched_program *)p)->plain);
    free(p);
}

static const char *kernel_name(const program *p, int index) {
    return cpu_backend.kernel_name(((const watched_program *)p)->plain, index);
}

calibrator *calibrator_create(target *t, gesso_error *err) {
    calibrator *c = allocate(1, sizeof *c, err);
    if (!c) return NULL;
    *c = (calibrator){cpu_backend, *t};
    pthread_mutex_init(&c->lock, NULL);
    c->backend.prepare = prepare;
    c->backend.launch = launch;
    c->backend.discard = discard;
    c->backend.kernel_name = kernel_name;
    t->backend = &c->backend;
    return c;
}

void calibrator_destroy(calibrator *c) {
    if (!c) return;
    pthread_mutex_destroy(&c->lock);
    arena_free(&c->memory);
    free(c);
}

static bool watch_layer(calibrator *c, const weight_set *set, const stored_weight *w, gesso_error *err) {
    const int64_t inputs = w->type.shape.dims[1];
    float *room = arena_alloc(&c->memory, (1 + SAMPLE_ROWS) * inputs, sizeof(float), err);
    watched_layer *layers = room ? arena_grow(&c->memory, c->layers, c->count, sizeof *layers, err) : NULL;
    if (!layers) return false;
    c->layers = layers;
    layers[c->count++] = (watched_layer){set, w, room, room + inputs};
    return true;
}

bool calibrator_watch(calibrator *c, const model *m, gesso_error *err) {
    for (const model_part *part = m->parts; part < m->parts + PART_COUNT; part++) {
        const weight_set *set = &part->weights;
        if (set->precision == DTYPE_I8)
            return FAIL(err, GESSO_INVALID_ARGUMENT, "%s is in int8 already; calibrate the float model",
                        m->source.name);
        for (const stored_weight *w = set->items; w < set->items + set->count; w++)
            if (suits_int8(&part->int8, w) && !watch_layer(c, set, w, err)) return false;
    }
    return true;
}

// ---- Judging ----

static void leave_the_worst_in_float(calibrated_layer *layers, int count) {
    for (calibrated_layer *l = layers; l < layers + count; l++) {
        int worse = 0;
        for (const calibrated_layer *other = layers; other < layers + count; other++) worse += other->error > l->error;
        l->in_int8 = worse >= count / WORST_SHARE && l->error <= WORST_ERROR;
    }
}

static bool try_layers(const calibrator *c, const observer *o, calibrated_layer *results, int *count,
                       gesso_error *err) {
    pool *threads = pool_create(c->plain.threads, err);
    bool ok = threads;
    for (const watched_layer *l = c->layers; ok && l < c->layers + c->count; l++) {
        if (!l->rows_seen) continue;
        calibrated_layer *r = &results[(*count)++];
        *r = (calibrated_layer){l->set->name, l->weight->name, l->weight->type.shape.dims[1], {l->ranges}};
        const tensor_view sample = {{DTYPE_F32, LAYOUT_PLAIN, SHAPE(min64(l->rows_seen, SAMPLE_ROWS), r->inputs)},
                                    l->sample};
        ok = may_continue(o, err) && try_in_int8(&(device){c->plain, threads, o}, l->set, l->weight, &sample, r, err);
    }
    pool_destroy(threads);
    return ok && (*count || FAIL(err, GESSO_INVALID_ARGUMENT,
                                 "no layer that suits int8 has run, so there is nothing to calibrate"));
}

bool calibrator_save(calibrator *c, const char *path, const observer *o, gesso_calibration_callback on_layer,
                     void *user, gesso_error *err) {
    calibrated_layer *results = allocate(c->count, sizeof *results, err);
    int count = 0;
    bool ok = results && try_layers(c, o, results, &count, err);
    if (ok) leave_the_worst_in_float(results, count);
    ok = ok && calibration_write(results, count, path, err);
    for (const calibrated_layer *r = results; ok && on_layer && r < results + count; r++) {
        gesso_calibrated_layer shown = {r->part, r->weight, 0, r->error, r->in_int8};
        for (int64_t i = 0; i < r->inputs; i++) shown.range = fmax(shown.range, r->smoothing.ranges[i]);
        on_layer(user, &shown);
    }
    free(results);
    return ok;
}
