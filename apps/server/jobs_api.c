// gesso's own jobs: submit one, follow it, and cancel it.
#include "gallery.h"
#include "handlers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define JOBS "/api/v1/jobs/"

static json_t *describe_picture(const job *j, int index) {
    const picture *p = &j->pictures[index];
    const bool saved = *p->gallery_name;
    return json_pack("{s:s?, s:o, s:i, s:i, s:I, s:o}", "name", saved ? p->gallery_name : NULL, "url",
                     saved ? gallery_url(p->gallery_name) : json_sprintf(JOBS "%s/pictures/%d", j->id, index), "width",
                     p->width, "height", p->height, "seed", (json_int_t)p->seed, "parameters",
                     json_utf8(p->parameters));
}

static json_t *describe_job(const job *j, const job_status *s) {
    json_t *pictures = json_array();
    for (int i = 0; i < s->picture_count; i++) json_array_append_new(pictures, describe_picture(j, i));
    json_t *left = s->ends_at ? json_real(fmax(s->ends_at - clock_seconds(), 0)) : json_null();
    json_t *error = ended_badly(s) ? describe_problem(&j->problem, API_GESSO) : json_null();
    return json_pack("{s:s, s:s, s:i, s:s?, s:i, s:i, s:f, s:o, s:i, s:o, s:o, s:o}", "id", j->id, "state",
                     job_state_name(s->state), "ahead", s->place, "stage", s->stage, "step", s->step, "steps", s->steps,
                     "progress", s->fraction, "seconds_left", left, "count", j->order.count, "pictures", pictures,
                     "warnings", job_warnings(j, s), "error", error);
}

// Lets go of the job.
static bool reply_job(exchange *x, int status, job *j) {
    const job_status now = queue_status(j);
    json_t *described = describe_job(j, &now);
    job_release(j);
    return reply_json(x, status, described);
}

bool submit_job(exchange *x) {
    job *j = job_create(x->server, API_GESSO, &x->problem);
    if (!j) return false;
    fields f = fields_of(x, j);
    read_job(&f);
    if (!is_sound(&f) || !queue_submit(j, &x->problem)) {
        job_release(j);
        return false;
    }
    char location[sizeof JOBS + JOB_ID_DIGITS];
    snprintf(location, sizeof location, JOBS "%s", j->id);
    if (!reply_job(x, HTTP_ACCEPTED, j)) return false;
    add_header(x, "Location", location);
    return true;
}

static job *find_job(exchange *x) {
    job *j = queue_find(&x->server->queue, x->parameters[0]);
    if (!j) problem_set(&x->problem, HTTP_NOT_FOUND, "id", "there is no such job, or it ended too long ago");
    return j;
}

bool show_job(exchange *x) {
    job *j = find_job(x);
    return j && reply_job(x, HTTP_OK, j);
}

bool cancel_job(exchange *x) {
    job *j = find_job(x);
    if (j) queue_cancel(j, STOP_ASKED);
    return j && reply_job(x, HTTP_OK, j);
}

static void tell_of_job(stream *s, const job_status *now) {
    if (!s->seen.version) buffer_printf(&s->pending, "retry: 500\n"); // a browser then returns before the lease ends
    gesso_image preview =
        now->preview_version != s->seen.preview_version ? queue_copy_preview(s->job) : (gesso_image){0};
    if (preview.pixels)
        send_event(s, "preview",
                   json_pack("{s:o, s:i, s:i, s:i}", "image", json_picture("data:image/png;base64,", &preview, "png"),
                             "index", now->preview_index, "width", preview.width, "height", preview.height));
    free(preview.pixels);
    send_event(s, has_ended(now) ? "end" : "progress", describe_job(s->job, now));
}

bool follow_job(exchange *x) {
    job *j = find_job(x);
    return j && reply_stream(x, (stream){j, .tell = tell_of_job});
}

static bool send_picture(exchange *x, const job *j, const picture *p) {
    char path[PATH_BYTES];
    if (p->file) return reply_bytes(x, media_type_of(j->order.saving.format), p->file, p->size);
    if (gallery_path(x->server->options->gallery, p->gallery_name, path))
        return reply_file(x, media_type_of(path), path);
    return FAIL(&x->problem, HTTP_NOT_FOUND, "index", "the picture has been deleted");
}

bool send_job_picture(exchange *x) {
    job *j = find_job(x);
    if (!j) return false;
    char *end;
    const long index = strtol(x->parameters[1], &end, 10);
    const bool ok = !*end && index >= 0 && index < queue_status(j).picture_count
                        ? send_picture(x, j, &j->pictures[index])
                        : FAIL(&x->problem, HTTP_NOT_FOUND, "index", "the job has no such picture");
    job_release(j);
    return ok;
}
