#include "runtime/check.h"

#include "base/memo.h"
#include "runtime/check_scenes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_RESULTS = 96, MAX_SCENE_WEIGHTS = 32 };

typedef struct {
    const char *name;
    dtype arithmetic;
    bool may_round;
    double limit; // a few times what rounding the result alone would give, or in int8 the operand
    bool in_int8;
} precision;

static const precision PRECISIONS[] = {{"fp32", DTYPE_F32, false, 1e-5},
                                       {"int8", DTYPE_F32, false, 3e-2, true},
                                       {"fp16", DTYPE_F16, false, 1e-3},
                                       {"tf32", DTYPE_F32, true, 2e-3},
                                       {"bf16", DTYPE_BF16, false, 8e-3}};
enum { PRECISIONS_OF_CPU = 2, PRECISIONS_OF_ANY_CARD = 3 };

typedef struct {
    const observer *observer;
    const precision *precision;
    gesso_check results[MAX_RESULTS];
    int count;
} tally;

static void note_layer(void *user, const gesso_layer *layer) {
    tally *t = user;
    if (t->precision->in_int8 && !same_string(layer->precision, "int8")) return;
    const bool is_transfer = same_string(layer->kernel, "upload") || same_string(layer->kernel, "download");
    if (is_transfer || same_string(layer->kernel, "reference")) return;
    gesso_check *r = t->results;
    while (r < t->results + t->count && !(r->op == layer->op && same_string(r->kernel, layer->kernel))) r++;
    if (r == t->results + MAX_RESULTS) return;
    if (r == t->results + t->count)
        t->results[t->count++] =
            (gesso_check){layer->op, layer->kernel, t->precision->name, .limit = t->precision->limit};
    r->cases++;
    r->error = isnan(layer->error) ? INFINITY : fmax(r->error, layer->error);
}

static bool is_cancelled(void *user) {
    return !may_continue(((tally *)user)->observer, &(gesso_error){0});
}

// ---- A scene's numbers ----

static void fill(float *values, int64_t count, float scale, uint64_t *state) {
    for (int64_t i = 0; i < count; i++) {
        *state = *state * 6364136223846793005u + 1442695040888963407u;
        values[i] = scale * (float)(int32_t)(*state >> 32) * 0x1p-31f;
    }
}

typedef struct {
    arena memory;
    map index;
    tensor_view views[MAX_SCENE_WEIGHTS];
    uint64_t state;
} seeded_weights;

static bool seed_weight(void *weights, const char *name, weight_role role, tensor_type *type, gesso_error *err) {
    seeded_weights *w = weights;
    const int64_t count = shape_count(&type->shape);
    const int index = (int)w->index.count;
    const char *kept = arena_format(&w->memory, err, "%s", name);
    float *values = kept ? arena_alloc(&w->memory, count, sizeof(float), err) : NULL;
    if (!values || !map_put_name(&w->index, &w->memory, kept, index, err)) return false;
    fill(values, count, role == ROLE_KERNEL ? 2 / sqrtf((float)count / (float)type->shape.dims[0]) : 1, &w->state);
    w->views[index] = (tensor_view){*type, values};
    return true;
}

static bool find_seeded(const void *weights, const char *name, tensor_view *source, gesso_error *err) {
    const seeded_weights *w = weights;
    *source = w->views[map_get_name(&w->index, name)];
    return true;
}

// Building the scene once tells its weights' shapes.
static bool seed_weights(const network *n, seeded_weights *w, gesso_error *err) {
    builder b;
    graph g = {0};
    const scope root = builder_begin(&b, seed_weight, w);
    tensor inputs[MAX_INPUTS];
    for (int i = 0; i < n->input_count; i++)
        inputs[i] = input(root, n->inputs[i].name, DTYPE_F32, n->inputs[i].shape, false);
    n->build(root, n->config, inputs);
    const bool ok = builder_finish(&b, &g, err);
    graph_free(&g);
    return ok;
}

// ---- Running ----

static bool run_seeded(session *s, const network *n, uint64_t *state, gesso_error *err) {
    const input_shapes shapes = network_shapes(n, 1, 1, 1);
    plan *p = session_bind(s, n, &shapes, err);
    bool ok = p && session_start(s, p, err);
    for (int i = 0; ok && i < n->input_count; i++) {
        float *values = allocate(shape_count(&shapes.of[i]), sizeof(float), err);
        if (values) fill(values, shape_count(&shapes.of[i]), 2, state);
        ok = values && session_write(s, i, DTYPE_F32, values, err);
        free(values);
    }
    ok = ok && session_run(s, err);
    session_stop(s);
    session_forget(s, n);
    return ok;
}

static bool choose_all(const void *chooser, stored_weight *w) {
    return true;
}

static bool run_scene(session *s, network *n, accelerator *card, const precision *p, gesso_error *err) {
    seeded_weights seeded = {.state = 1};
    const dtype floats = p->arithmetic == DTYPE_F32 ? DTYPE_F32 : DTYPE_F16;
    weight_set weights;
    weights_init(&weights, n->name, p->in_int8 ? DTYPE_I8 : floats, find_seeded, &seeded);
    weights.choose_int8 = choose_all;
    weights.home = (weight_home){card, p->arithmetic, p->may_round};
    weights.in_memory = true;
    n->weights = &weights;
    const bool ok = seed_weights(n, &seeded, err) && run_seeded(s, n, &seeded.state, err);
    n->weights = NULL;
    weights_free(&weights);
    arena_free(&seeded.memory);
    return ok;
}

typedef struct {
    int precisions, last_variant, scenes;
    gesso_check_callback on_result;
    void *user;
} extent_of_check;

static void judge(const tally *t, const extent_of_check *e, const char *device_name, gesso_error *verdict) {
    for (const gesso_check *r = t->results; r < t->results + t->count; r++) {
        if (e->on_result) e->on_result(e->user, r);
        if (r->error > r->limit && !verdict->status)
            error_set(verdict, GESSO_DEVICE_ERROR,
                      "on %s, the kernel '%s' gives a wrong %s in %s: its error is %.1e, where %.0e is allowed",
                      device_name, r->kernel, r->op, r->precision, r->error, r->limit);
    }
}

static bool check(const target *host, accelerator *card, const observer *o, const extent_of_check *e,
                  gesso_error *err) {
    tally t = {o};
    session_options options = {*host, .compare_layers = true, .compare_every_row = true, .wishes.no_fallback = true,
                               .observer = {&t, .should_cancel = is_cancelled, .on_layer = note_layer}};
    session *s = session_create(&options, err);
    gesso_error verdict = {GESSO_OK};
    bool ok = s;
    for (t.precision = PRECISIONS; ok && t.precision < PRECISIONS + e->precisions; t.precision++, t.count = 0) {
        network n;
        for (options.card_variant = VARIANT_OWN_KERNEL; ok && options.card_variant <= e->last_variant;
             options.card_variant++)
            for (int i = 0; ok && i < e->scenes && describe_scene(i, &n); i++)
                ok = run_scene(s, &n, card, t.precision, err);
        if (ok) judge(&t, e, card ? accelerator_name(card) : host->isa, &verdict);
    }
    session_destroy(s);
    if (ok && verdict.status) *err = verdict;
    return ok && !verdict.status;
}

bool check_kernels(const target *host, accelerator *card, const observer *o, gesso_check_callback on_result, void *user,
                   gesso_error *err) {
    extent_of_check e = {PRECISIONS_OF_CPU, VARIANT_OWN_KERNEL, INT32_MAX, on_result, user};
    if (card) {
        e.precisions = has_bf16(accelerator_target(card)) ? COUNT_OF(PRECISIONS) : PRECISIONS_OF_ANY_CARD;
        e.last_variant = VARIANT_LAST_OFFER;
    }
    return check(host, card, o, &e, err);
}

bool check_card_quickly(const target *host, accelerator *card, const observer *o, gesso_error *err) {
    memo passed = {"checked-devices.txt"};
    text identity = {0};
    memo_recall(&passed);
    bool ok = accelerator_identify(card, &identity, err);
    if (ok && memo_get(&passed, identity.chars) == MAP_ABSENT) {
        report(o, GESSO_LOG_NOTE, "checking the %s, once for this driver and build", accelerator_target(card)->title);
        ok = check(host, card, o, &(extent_of_check){PRECISIONS_OF_ANY_CARD, VARIANT_FIRST_OFFER, QUICK_SCENES}, err) &&
             memo_put(&passed, identity.chars, true, err);
        memo_save(&passed, o);
    }
    text_free(&identity);
    memo_free(&passed);
    return ok;
}
