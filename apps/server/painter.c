#include "painter.h"

#include "gallery.h"

#include <stdlib.h>
#include <string.h>

gesso_status painter_start(painter *p, gesso_error *error) {
    server *s = p->server;
    gesso_open_options observer = {0};
    observe_model(p, &observer);
    model_choice first = {0};
    if (catalog_open(s, &observer, &first.model, error) || load_model(p, first, error)) return error->status;
    keep_settings(s, &first, NULL);
    return GESSO_OK;
}

void painter_close(painter *p) {
    gesso_close(p->model);
    close_guests(p);
}

static bool fail_job(job *j, const gesso_error *error, const char *field) {
    problem_from(j->server, &j->problem, error, field);
    return false;
}

// A picture that the gallery cannot take is still the job's.
static bool store(job *j, const gesso_image *image) {
    picture made = {image->width, image->height, image->seed};
    gesso_error error;
    if (j->order.to_gallery && gallery_add(j->server->options->gallery, image, made.gallery_name, &error)) {
        job_warn(j, "the gallery cannot keep this picture, so download it now");
        server_log(j->server, GESSO_LOG_WARNING, "%s", error.message);
    }
    if (!*made.gallery_name && gesso_image_encode(image, &j->order.saving, &made.file, &made.size, &error))
        return fail_job(j, &error, NULL);
    made.parameters = image->parameters ? strdup(image->parameters) : NULL;
    job_status *status = queue_begin_change(j);
    j->pictures[status->picture_count++] = made;
    queue_end_change(j);
    return true;
}

static bool resize_and_store(job *j, const gesso_image *image) {
    const order *o = &j->order;
    if (!o->final_width) return store(j, image);
    gesso_image *resized;
    gesso_error error;
    if (gesso_image_resize(image, o->final_width, o->final_height, o->resampling, &resized, &error))
        return fail_job(j, &error, NULL);
    gesso_image labelled = *resized;
    labelled.seed = image->seed;
    labelled.parameters = image->parameters;
    const bool ok = store(j, &labelled);
    gesso_image_free(resized);
    return ok;
}

static bool take_picture(void *user, const gesso_image *image, int index) {
    painter *p = user;
    p->next_picture++;
    p->passes = 0;
    return resize_and_store(p->job, image);
}

static bool was_skipped(job *j, gesso_status status) {
    return status == GESSO_CANCELLED && !j->stop && !j->problem.status && atomic_exchange(&j->skip, false);
}

static gesso_status paint(painter *p, gesso_error *error) {
    job *j = p->job;
    const order *o = &j->order;
    gesso_generate_options options = o->options;
    gesso_control controls[GESSO_MAX_CONTROLS];
    const gesso_control *list[GESSO_MAX_CONTROLS];
    for (size_t i = 0; i < options.control_count; i++) {
        controls[i] = o->controls[i];
        list[i] = &controls[i];
    }
    options.controls = list;
    options.user = p;
    const entry *vae = o->choice.vae ? o->choice.vae : o->choice.model;
    options.on_preview = o->previews && vae->encodes ? show_preview : NULL; // previews are fitted with the encoder
    if (attach_guests(p, &options, controls, error)) return error->status;
    p->next_picture = 0;
    p->sampling_began = 0;
    while (p->next_picture < o->count) {
        p->passes = 0;
        options.seed = o->options.seed + p->next_picture;
        const gesso_status status =
            gesso_generate_many(p->model, &options, o->count - p->next_picture, take_picture, p, error);
        if (!was_skipped(j, status)) return status;
        job_warn(j, "batch %d was skipped", p->next_picture / options.batch_size + 1);
        p->next_picture += options.batch_size - p->next_picture % options.batch_size;
    }
    return GESSO_OK;
}

// The job's problem is worded for its client. Returns the cause in full, for the log, or NULL if all went well.
static const char *run_job(painter *p, gesso_error *error) {
    job *j = p->job;
    const order *o = &j->order;
    if (o->task == TASK_RESIZE) return resize_and_store(j, o->options.init_image) ? NULL : j->problem.message;
    if (load_model(p, o->choice, error)) {
        fail_job(j, error, o->model_field);
        return error->message;
    }
    if (o->task == TASK_SWITCH) {
        keep_settings(p->server, &o->choice, NULL);
        return NULL;
    }
    if (!paint(p, error)) return NULL;
    if (j->problem.status) return j->problem.message; // a picture could not be stored
    fail_job(j, error, NULL);
    // It is the request's size that does not fit, and a client would repeat it after a server's error.
    if (error->status == GESSO_OUT_OF_MEMORY) j->problem.status = HTTP_UNPROCESSABLE;
    return error->message;
}

static void log_job(job *j, const char *failure, double seconds) {
    const int count = queue_status(j).picture_count;
    if (failure && j->stop)
        server_log(j->server, GESSO_LOG_NOTE, "job %.8s: cancelled after %.1f s", j->id, seconds);
    else if (failure)
        server_log(j->server, GESSO_LOG_WARNING, "job %.8s failed: %s", j->id, failure);
    else if (j->order.task == TASK_SWITCH)
        server_log(j->server, GESSO_LOG_NOTE, "job %.8s: loaded %s in %.1f s", j->id, j->order.choice.model->name,
                   seconds);
    else
        server_log(j->server, GESSO_LOG_NOTE, "job %.8s: %d picture%s in %.1f s", j->id, count, count == 1 ? "" : "s",
                   seconds);
}

void painter_work(painter *p) {
    while ((p->job = queue_take(&p->server->queue))) {
        const double began = clock_seconds();
        gesso_error error;
        const char *failure = run_job(p, &error);
        log_job(p->job, failure, clock_seconds() - began);
        queue_finish(p->job);
    }
}
