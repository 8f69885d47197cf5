// The server's life: its start, its clock and its end.
#include "gallery.h"
#include "http.h"
#include "painter.h"

#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

static const double TICK_SECONDS = 0.05, LAST_REPLIES_SECONDS = 5;

void server_log(server *s, gesso_log_level level, const char *format, ...) {
    const gesso_open_options *console = &s->options->opening;
    char message[1400];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    pthread_mutex_lock(&s->console);
    if (console->on_log) console->on_log(console->user, level, message);
    pthread_mutex_unlock(&s->console);
}

model_choice current_choice(server *s) {
    pthread_mutex_lock(&s->lock);
    const model_choice choice = s->choice;
    pthread_mutex_unlock(&s->lock);
    return choice;
}

preferences current_preferences(server *s) {
    pthread_mutex_lock(&s->lock);
    const preferences p = s->preferences;
    pthread_mutex_unlock(&s->lock);
    return p;
}

void keep_settings(server *s, const model_choice *choice, const preferences *p) {
    pthread_mutex_lock(&s->lock);
    if (choice) s->choice = *choice;
    if (p) s->preferences = *p;
    pthread_mutex_unlock(&s->lock);
}

typedef struct {
    painter painter;
    atomic_bool ended;
    gesso_status status;
    gesso_error *error;
} painting_thread;

static void *paint_until_stopped(void *argument) {
    painting_thread *t = argument;
    server *s = t->painter.server;
    t->status = painter_start(&t->painter, t->error);
    const char *first = t->status ? NULL : s->choice.model->name;
    if (first && atomic_compare_exchange_strong(&s->phase, &(phase){PHASE_STARTING}, PHASE_READY)) {
        pthread_mutex_lock(&s->console);
        s->options->on_ready(s->options->user, s->url, first);
        pthread_mutex_unlock(&s->console);
        painter_work(&t->painter);
    }
    if (t->status == GESSO_CANCELLED) t->status = GESSO_OK;
    painter_close(&t->painter);
    t->ended = true;
    return NULL;
}

static void tick(server *s, listener *l) {
    nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * TICK_SECONDS)}, NULL);
    queue_tidy(&s->queue);
    listener_drop_slow(l);
}

// Goes on answering meanwhile, so that a load balancer sees that it is not ready, and every job's client gets a reply.
static void wind_down(server *s, listener *l, const painting_thread *t) {
    const server_options *o = s->options;
    s->phase = PHASE_STOPPING;
    queue_close(&s->queue);
    if (queue_count(&s->queue).running && o->should_stop() == SERVER_FINISH)
        server_log(s, GESSO_LOG_NOTE, "stopping; the running job has %g s to finish", o->grace);
    for (const double limit = clock_seconds() + o->grace; !t->ended; tick(s, l)) {
        job *j = clock_seconds() > limit || o->should_stop() == SERVER_STOP_NOW ? queue_running(&s->queue) : NULL;
        if (j) queue_cancel(j, STOP_SHUTDOWN);
        job_release(j);
    }
    for (const double limit = clock_seconds() + LAST_REPLIES_SECONDS; listener_is_busy(l) && clock_seconds() < limit;)
        tick(s, l);
}

static gesso_status serve(server *s, gesso_error *error) {
    listener *l = listener_open(s, error);
    if (!l) return error->status;
    painting_thread t = {{s}, .error = error};
    pthread_t thread;
    if (pthread_create(&thread, NULL, paint_until_stopped, &t) == 0) {
        while (!t.ended && !s->options->should_stop()) tick(s, l);
        wind_down(s, l, &t);
        pthread_join(thread, NULL);
    } else {
        t.status = REFUSE(error, GESSO_OUT_OF_MEMORY, "cannot start a thread");
    }
    listener_close(l);
    return t.status;
}

// glibc would reserve 64 MB of addresses for each connection's own heap, and under a cap leave none for their stacks.
static void share_heaps(void) {
#ifdef M_ARENA_MAX
    mallopt(M_ARENA_MAX, 2);
#endif
}

gesso_status server_run(const server_options *options, gesso_error *error) {
    if (getentropy(&(char){0}, 1) != 0)
        return REFUSE(error, GESSO_IO_ERROR, "the system gives no random numbers: %s", strerror(errno));
    share_heaps();
    server s = {
        .options = options,
        .catalog.lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .preferences = {.eta_ancestral = 1, .previews = true, .format = "png", .quality = 80},
        .console = PTHREAD_MUTEX_INITIALIZER,
        .decoding = PTHREAD_MUTEX_INITIALIZER,
    };
    if (options->gallery && gallery_check(options->gallery, error)) return error->status;
    queue_init(&s.queue);
    const gesso_status status = serve(&s, error);
    queue_destroy(&s.queue);
    catalog_close(&s.catalog);
    return status;
}
