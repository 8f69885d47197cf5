// From the library's callbacks to a job's status.
#include "painter.h"

#include <stdlib.h>
#include <string.h>

// Decoding a picture takes about as long as two of its usual twenty steps.
static const double SAMPLING_SHARE = 0.92;

void set_stage(job *j, const char *stage) {
    queue_begin_change(j)->stage = stage;
    queue_end_change(j);
}

// How much of the present batch is done. A hires fix is a second pass, which costs more by its steps and its area.
static double batch_fraction(const painter *p, double of_pass) {
    const gesso_generate_options *o = &p->job->order.options;
    const double second = o->hires_scale * o->hires_scale * (o->hires_steps ? (double)o->hires_steps / o->steps : 1);
    return SAMPLING_SHARE * (p->passes ? 1 + second * of_pass : of_pass) / (1 + second);
}

static void note_step(painter *p, const gesso_progress *progress, job_status *status) {
    const order *o = &p->job->order;
    const int together = o->options.batch_size, batches = (o->count + together - 1) / together;
    const double now = clock_seconds();
    status->batch = p->next_picture / together;
    status->step = (int)progress->done;
    status->steps = (int)progress->total;
    status->fraction = (status->batch + batch_fraction(p, (double)status->step / status->steps)) / batches;
    if (!p->sampling_began) {
        p->sampling_began = now;
        p->fraction_then = status->fraction;
    }
    const double gained = status->fraction - p->fraction_then;
    if (gained > 0) status->ends_at = now + (now - p->sampling_began) * (1 - status->fraction) / gained;
    if (progress->done == progress->total) p->passes++;
}

static const char *stage_name(gesso_stage stage) {
    switch (stage) {
    case GESSO_STAGE_DOWNLOAD:
    case GESSO_STAGE_LOAD: return "loading";
    case GESSO_STAGE_SAMPLE: return "sampling";
    case GESSO_STAGE_DECODE: return "decoding";
    default: return "preparing";
    }
}

static void on_progress(void *user, const gesso_progress *progress) {
    painter *p = user;
    const gesso_open_options *console = &p->server->options->opening;
    if (p->job) {
        job_status *status = queue_begin_change(p->job);
        status->stage = stage_name(progress->stage);
        if (progress->stage == GESSO_STAGE_SAMPLE && progress->total) note_step(p, progress, status);
        queue_end_change(p->job);
    } else if (console->on_progress) {
        pthread_mutex_lock(&p->server->console);
        console->on_progress(console->user, progress);
        pthread_mutex_unlock(&p->server->console);
    }
}

static void on_log(void *user, gesso_log_level level, const char *message) {
    const painter *p = user;
    if (p->job && level == GESSO_LOG_WARNING) job_warn(p->job, "%s", for_client(p->server, message).chars);
    server_log(p->server, p->job ? GESSO_LOG_DEBUG : level, "%s", message);
}

static bool should_cancel(void *user) {
    const painter *p = user;
    return p->job ? p->job->stop || p->job->skip : p->server->phase == PHASE_STOPPING;
}

void observe_model(painter *p, gesso_open_options *options) {
    options->user = p;
    options->on_log = on_log;
    options->on_progress = on_progress;
    options->should_cancel = should_cancel;
}

// Of each batch's first picture.
void show_preview(void *user, const gesso_preview *preview) {
    const painter *p = user;
    job *j = p->job;
    const gesso_image *image = preview->image;
    const size_t size = (size_t)image->width * image->height * image->channels;
    uint8_t *pixels = preview->index % j->order.options.batch_size ? NULL : malloc(size);
    if (!pixels) return;
    memcpy(pixels, image->pixels, size);
    job_status *status = queue_begin_change(j);
    free(j->preview.pixels);
    j->preview = (gesso_image){image->width, image->height, image->channels, pixels};
    status->preview_version++;
    status->preview_index = p->next_picture;
    queue_end_change(j);
}
