#include "state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_REMEMBERED = 256, MAX_REMEMBERED_BYTES = 256 << 20, REMEMBERED_SECONDS = 3600 };
static const double RETURN_SECONDS = 2;        // for a follower that has left
static const double NEWEST_JOBS_WEIGHT = 0.25; // in recent_seconds

const double HISTOGRAM_LIMITS[HISTOGRAM_BUCKETS] = {0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000};

static queue *lock_queue_of(const job *j) {
    queue *q = &j->server->queue;
    pthread_mutex_lock(&q->lock);
    return q;
}

static void announce(job *j) {
    j->status.version++;
    pthread_cond_broadcast(&j->changed);
}

static void observe(histogram *h, double seconds) {
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++) h->counts[i] += seconds <= HISTOGRAM_LIMITS[i];
    h->count++;
    h->sum += seconds;
}

static void number_places(queue *q) {
    int place = q->running != NULL;
    for (job *j = q->waiting; j; j = j->next, place++) {
        if (j->status.place != place) announce(j);
        j->status.place = place;
    }
}

static void explain_stop(job *j) {
    j->problem = (problem){0};
    if (j->stop == STOP_SHUTDOWN)
        problem_set(&j->problem, HTTP_UNAVAILABLE, NULL, "the server is shutting down");
    else
        problem_set(&j->problem, HTTP_CONFLICT, NULL, j->stop == STOP_ASKED ? "cancelled" : "its client left");
}

// Every job that was accepted comes here once. The queue's hold on it goes to `remembered` or to `dropped`.
static void conclude(queue *q, job *j, job_state state, job **dropped) {
    if (state == JOB_CANCELLED) explain_stop(j);
    j->ended = clock_seconds();
    j->status.state = state;
    j->status.stage = NULL;
    j->status.place = 0;
    j->status.ends_at = 0;
    if (state == JOB_DONE) j->status.fraction = 1;
    free(j->preview.pixels);
    j->preview.pixels = NULL;
    job_free_inputs(j);
    q->figures.ended[state]++;
    q->figures.pictures += j->status.picture_count;
    job **list = j->order.remembered ? &q->remembered : dropped;
    j->next = *list;
    *list = j;
    announce(j);
    number_places(q);
}

// The newest stays whatever its size, so that its client can fetch it.
static void forget_old(queue *q, job **dropped) {
    const double now = clock_seconds();
    size_t count = 0, bytes = 0;
    job **place = &q->remembered;
    for (job *j; (j = *place) && count < MAX_REMEMBERED && now - j->ended < REMEMBERED_SECONDS; place = &j->next) {
        for (int i = 0; i < j->status.picture_count; i++) bytes += j->pictures[i].size;
        if (count++ && bytes > MAX_REMEMBERED_BYTES) break;
    }
    while (*place) {
        job *j = *place;
        *place = j->next;
        j->next = *dropped;
        *dropped = j;
    }
}

static void unlock_and_drop(queue *q, job *dropped) {
    forget_old(q, &dropped);
    pthread_mutex_unlock(&q->lock);
    for (job *next; dropped; dropped = next) {
        next = dropped->next;
        job_release(dropped);
    }
}

static void cancel(queue *q, job *j, stop_reason reason, job **dropped) {
    if (has_ended(&j->status)) return;
    if (!j->stop) j->stop = reason;
    job **place = &q->waiting;
    while (*place && *place != j) place = &(*place)->next;
    if (!*place) return;
    *place = j->next;
    q->figures.waiting--;
    conclude(q, j, JOB_CANCELLED, dropped);
}

void queue_init(queue *q) {
    pthread_cond_init(&q->has_work, NULL);
    pthread_mutex_init(&q->lock, NULL);
}

void queue_close(queue *q) {
    job *dropped = NULL;
    pthread_mutex_lock(&q->lock);
    q->closed = true;
    while (q->waiting) cancel(q, q->waiting, STOP_SHUTDOWN, &dropped);
    pthread_cond_broadcast(&q->has_work);
    unlock_and_drop(q, dropped);
}

void queue_destroy(queue *q) {
    pthread_mutex_lock(&q->lock);
    job *all = q->remembered;
    q->remembered = NULL;
    unlock_and_drop(q, all);
    pthread_cond_destroy(&q->has_work);
    pthread_mutex_destroy(&q->lock);
}

queue_figures queue_count(queue *q) {
    pthread_mutex_lock(&q->lock);
    const queue_figures figures = q->figures;
    pthread_mutex_unlock(&q->lock);
    return figures;
}

static bool is_abandoned(const job *j) {
    return j->order.leased && !j->followers && clock_seconds() > j->lease_ends;
}

void queue_tidy(queue *q) {
    job *dropped = NULL;
    pthread_mutex_lock(&q->lock);
    if (q->running && is_abandoned(q->running)) cancel(q, q->running, STOP_CLIENT_LEFT, &dropped);
    for (job *j = q->waiting, *next; j; j = next) {
        next = j->next;
        if (is_abandoned(j)) cancel(q, j, STOP_CLIENT_LEFT, &dropped);
    }
    unlock_and_drop(q, dropped);
}

bool queue_submit(job *j, problem *p) {
    const server_options *o = j->server->options;
    queue *q = lock_queue_of(j);
    if (q->closed) {
        problem_set(p, HTTP_UNAVAILABLE, NULL, "the server is shutting down");
    } else if (q->figures.waiting >= o->max_waiting) {
        q->figures.refused++;
        problem_set(p, HTTP_BUSY, NULL, "the queue is full, with %d jobs waiting", q->figures.waiting);
    } else {
        job **end = &q->waiting;
        while (*end) end = &(*end)->next;
        *end = j;
        j->holders++;
        j->submitted = clock_seconds();
        j->lease_ends = j->submitted + o->timeout;
        q->figures.waiting++;
        q->figures.accepted++;
        number_places(q);
        announce(j);
        pthread_cond_signal(&q->has_work);
    }
    pthread_mutex_unlock(&q->lock);
    return !p->status;
}

static job *find_in(job *list, const char *id) {
    while (list && !(list->order.remembered && strcmp(list->id, id) == 0)) list = list->next;
    return list;
}

job *queue_find(queue *q, const char *id) {
    pthread_mutex_lock(&q->lock);
    job *found = find_in(q->running, id);
    if (!found) found = find_in(q->waiting, id);
    if (!found) found = find_in(q->remembered, id);
    if (found) found->holders++;
    pthread_mutex_unlock(&q->lock);
    return found;
}

job *queue_running(queue *q) {
    pthread_mutex_lock(&q->lock);
    job *j = q->running;
    if (j) j->holders++;
    pthread_mutex_unlock(&q->lock);
    return j;
}

void queue_cancel(job *j, stop_reason reason) {
    job *dropped = NULL;
    queue *q = lock_queue_of(j);
    cancel(q, j, reason, &dropped);
    unlock_and_drop(q, dropped);
}

job_status queue_watch(job *j, unsigned version, double seconds) {
    const double until = clock_seconds() + seconds;
    const struct timespec limit = {(time_t)until, (long)(1e9 * (until - floor(until)))};
    queue *q = lock_queue_of(j);
    while (seconds > 0 && j->status.version == version && pthread_cond_timedwait(&j->changed, &q->lock, &limit) == 0)
        continue;
    j->lease_ends = clock_seconds() + j->server->options->timeout;
    const job_status status = j->status;
    pthread_mutex_unlock(&q->lock);
    return status;
}

job_status queue_status(job *j) {
    return queue_watch(j, 0, 0);
}

gesso_image queue_copy_preview(job *j) {
    queue *q = lock_queue_of(j);
    gesso_image copy = j->preview;
    const size_t size = (size_t)copy.width * copy.height * copy.channels;
    if (copy.pixels && (copy.pixels = malloc(size))) memcpy(copy.pixels, j->preview.pixels, size);
    pthread_mutex_unlock(&q->lock);
    return copy;
}

void queue_follow(job *j) {
    queue *q = lock_queue_of(j);
    j->followers++;
    pthread_mutex_unlock(&q->lock);
}

void queue_unfollow(job *j) {
    queue *q = lock_queue_of(j);
    j->followers--;
    j->lease_ends = clock_seconds() + RETURN_SECONDS;
    pthread_mutex_unlock(&q->lock);
}

bool queue_let_go(queue *q, job *j) {
    pthread_mutex_lock(&q->lock);
    const bool last = --j->holders == 0;
    pthread_mutex_unlock(&q->lock);
    return last;
}

job *queue_take(queue *q) {
    pthread_mutex_lock(&q->lock);
    while (!q->waiting && !q->closed) pthread_cond_wait(&q->has_work, &q->lock);
    job *j = q->running = q->waiting;
    if (j) {
        q->waiting = j->next;
        q->figures.waiting--;
        q->figures.running = 1;
        j->next = NULL;
        j->started = clock_seconds();
        j->status.state = JOB_RUNNING;
        j->status.stage = "preparing";
        observe(&q->figures.wait_seconds, j->started - j->submitted);
        announce(j);
    }
    pthread_mutex_unlock(&q->lock);
    return j;
}

job_status *queue_begin_change(job *j) {
    lock_queue_of(j);
    return &j->status;
}

void queue_end_change(job *j) {
    announce(j);
    pthread_mutex_unlock(&j->server->queue.lock);
}

void queue_finish(job *j) {
    job *dropped = NULL;
    queue *q = lock_queue_of(j);
    queue_figures *f = &q->figures;
    const double seconds = clock_seconds() - j->started;
    f->recent_seconds += (seconds - f->recent_seconds) * (f->run_seconds.count ? NEWEST_JOBS_WEIGHT : 1);
    observe(&f->run_seconds, seconds);
    f->running = 0;
    q->running = NULL;
    const job_state bad_end = j->stop ? JOB_CANCELLED : JOB_FAILED;
    conclude(q, j, j->problem.status ? bad_end : JOB_DONE, &dropped);
    unlock_and_drop(q, dropped);
}
