// Saving, checking, refitting and loading a model's weights.
#include "api/api.h"

#include "formats/file_kind.h"
#include "models/engines/engine.h"
#include "models/engines/engine_write.h"
#include "models/refit.h"

static pool *start_threads(const gesso_model *m, gesso_error *err) {
    return require(m, "model", err) ? pool_create(m->options.target.threads, err) : NULL;
}

static bool save_engine(gesso_model *m, session *s, const char *path, gesso_error *err) {
    // An engine must not carry documents that would fail only once a picture is asked for.
    pipeline *trial = m->info.width ? pipeline_create(m->model, &m->options, false, err) : NULL;
    if (m->info.width && !trial) return false;
    pipeline_destroy(trial);
    for (size_t i = 0; i < m->part_count; i++)
        if (!session_tune(s, &m->parts[i].part->network, err)) return false;
    return engine_write(m->model, path, NULL, session_threads(s), &m->options.observer, err);
}

gesso_status gesso_save_engine(gesso_model *m, const char *path, gesso_error *error) {
    gesso_error err;
    session *s = NULL;
    const bool ok = require(m, "model", &err) && require(path, "path", &err) &&
                    model_check_output(m->model, path, true, &err) && file_check_writable(path, &err) &&
                    (s = session_create(&m->options, &err)) && save_engine(m, s, path, &err);
    session_destroy(s);
    return conclude(ok, &err, error);
}

bool verify_parts(const model *m, gesso_error *err) {
    for (const model_part *part = m->parts; part < m->parts + PART_COUNT; part++)
        if (part->present && !engine_verify(part->source, part->id_in_source, err)) return false;
    return true;
}

gesso_status gesso_verify(gesso_model *m, gesso_error *error) {
    gesso_error err;
    const bool ok = require(m, "model", &err) &&
                    (m->info.engine_version ||
                     FAIL(&err, GESSO_UNSUPPORTED, "%s is not an engine, and has no checksums", m->info.name)) &&
                    verify_parts(m->model, &err);
    return conclude(ok, &err, error);
}

gesso_status gesso_save_calibration(gesso_model *m, const char *path, gesso_calibration_callback on_layer, void *user,
                                    gesso_error *error) {
    gesso_error err;
    const bool ok = require(m, "model", &err) && require(path, "path", &err) &&
                    (m->calibrator || FAIL(&err, GESSO_INVALID_ARGUMENT, "the model was not opened to calibrate")) &&
                    model_check_output(m->model, path, false, &err) &&
                    calibrator_save(m->calibrator, path, &m->options.observer, on_layer, user, &err);
    return conclude(ok, &err, error);
}

static bool refit(gesso_model *m, const char *part, const checkpoint *tensors, bool mapped, gesso_error *err) {
    pool *threads = start_threads(m, err);
    const bool ok = threads && model_refit(m->model, part, tensors, mapped, threads, err);
    pool_destroy(threads);
    return ok;
}

gesso_status gesso_refit(gesso_model *m, const char *part, const gesso_tensor *weights, size_t count,
                         gesso_error *error) {
    gesso_error err;
    checkpoint tensors = {0};
    bool ok = require(weights, "list of weights", &err);
    for (const gesso_tensor *t = weights; ok && t < weights + count; t++) {
        tensor_view view;
        ok = require(t->name, "name of a weight", &err) && require(t->data, "data of a weight", &err) &&
             view_of_tensor(t, &view, &err) && checkpoint_add(&tensors, t->name, &view, &err);
    }
    ok = ok && refit(m, part, &tensors, false, &err);
    checkpoint_free(&tensors);
    return conclude(ok, &err, error);
}

static bool refit_from_onnx(gesso_model *m, const char *part, const char *path, gesso_error *err) {
    pool *threads = start_threads(m, err);
    const bool ok = threads && model_refit_from_onnx(m->model, part, path, threads, err);
    pool_destroy(threads);
    return ok;
}

gesso_status gesso_refit_file(gesso_model *m, const char *part, const char *path, gesso_error *error) {
    gesso_error err;
    checkpoint tensors = {0};
    bytes file = {0};
    bool ok = require(path, "path", &err) && file_map(path, &file, &err);
    if (ok && file_kind_of(file) == FILE_ONNX)
        ok = refit_from_onnx(m, part, path, &err);
    else
        ok = ok && checkpoint_read(&tensors, file, path, &err) &&
             (refit(m, part, &tensors, true, &err) || FAIL_WITHIN(&err, "%s", path));
    checkpoint_free(&tensors);
    file_unmap(file);
    return conclude(ok, &err, error);
}

// What form a card needs each weight in is known only from a plan.
static bool load_onto_card(gesso_model *m, const network *n, gesso_error *err) {
    const input_shapes shapes =
        n->profile.given ? n->profile.min : network_shapes(n, 1, m->model->width, m->model->height);
    session *s = session_create(&m->options, err);
    plan *p = s ? session_bind(s, n, &shapes, err) : NULL;
    const bool ok = p && accelerator_hold(p->home.card, &p->card_weights, session_threads(s), err);
    if (ok) accelerator_release(p->home.card, &p->card_weights);
    session_destroy(s);
    return ok || (s && !p && err->status == GESSO_INVALID_ARGUMENT); // the guessed shapes do not suit an imported graph
}

static bool load_part(gesso_model *m, part_record *r, gesso_error *err) {
    if (r->part->weights.home.card) return load_onto_card(m, &r->part->network, err);
    if (r->held) return true;
    pool *threads = start_threads(m, err);
    r->held = threads && weights_hold(&r->part->weights, threads, &m->options.observer, err);
    pool_destroy(threads);
    return r->held;
}

static void unload_part(gesso_model *m, part_record *r) {
    weight_set *weights = &r->part->weights;
    if (r->held) weights_release(weights);
    r->held = false;
    for (int i = 0; i < MAX_CARDS; i++)
        if (m->cards[i]) accelerator_vacate(m->cards[i], weights);
}

static bool set_loaded(gesso_model *m, const char *part, bool loaded, gesso_error *err) {
    part_record *r = find_record(m, part, err);
    if (!r) return false;
    pthread_mutex_lock(&m->lock);
    const bool ok = !loaded || load_part(m, r, err);
    if (!loaded) unload_part(m, r);
    pthread_mutex_unlock(&m->lock);
    return ok;
}

gesso_status gesso_load_part(gesso_model *m, const char *part, gesso_error *error) {
    gesso_error err;
    return conclude(set_loaded(m, part, true, &err), &err, error);
}

gesso_status gesso_unload_part(gesso_model *m, const char *part, gesso_error *error) {
    gesso_error err;
    return conclude(set_loaded(m, part, false, &err), &err, error);
}
