#include "base/pool.h"

#include "base/machine.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

// Long enough to bridge the gap between two layers, short enough that an idle pool costs nothing.
#define SPIN_SECONDS 1e-3

typedef struct {
    pool *owner;
    int index;
    pthread_t thread;
} worker;

// Pieces are tickets, numbered on from one run to the next. A thread that holds a ticket knows that its run has not
// ended, so no run has to wait for a thread that overslept.
struct pool {
    _Atomic int64_t issued, claimed, finished;
    atomic_bool closing;
    int64_t first_ticket;
    pool_task task;
    void *job;
    double parallel_seconds;

    pthread_mutex_t lock;
    pthread_cond_t wake;
    int size;
    worker workers[];
};

static bool has_work(pool *p) {
    return atomic_load(&p->claimed) < atomic_load(&p->issued);
}

static void drain(pool *p, int thread) {
    int64_t ticket = atomic_load(&p->claimed);
    while (ticket < atomic_load(&p->issued)) {
        if (!atomic_compare_exchange_weak(&p->claimed, &ticket, ticket + 1)) continue;
        p->task(p->job, ticket - p->first_ticket, thread);
        atomic_fetch_add(&p->finished, 1);
        ticket = atomic_load(&p->claimed);
    }
}

static void await_work(pool *p) {
    for (const double until = seconds_now() + SPIN_SECONDS; seconds_now() < until; sched_yield())
        if (has_work(p) || atomic_load(&p->closing)) return;
    pthread_mutex_lock(&p->lock);
    while (!has_work(p) && !atomic_load(&p->closing)) pthread_cond_wait(&p->wake, &p->lock);
    pthread_mutex_unlock(&p->lock);
}

static void wake_workers(pool *p) {
    pthread_mutex_lock(&p->lock);
    pthread_cond_broadcast(&p->wake);
    pthread_mutex_unlock(&p->lock);
}

static void *work(void *argument) {
    const worker *self = argument;
    while (!atomic_load(&self->owner->closing)) {
        await_work(self->owner);
        drain(self->owner, self->index);
    }
    return NULL;
}

pool *pool_create(int threads, gesso_error *err) {
    pool *p = allocate(1, sizeof *p + threads * sizeof(worker), err);
    if (!p) return NULL;
    pthread_mutex_init(&p->lock, NULL);
    pthread_cond_init(&p->wake, NULL);
    for (p->size = 1; p->size < threads; p->size++) {
        worker *w = &p->workers[p->size];
        *w = (worker){.owner = p, .index = p->size};
        errno = pthread_create(&w->thread, NULL, work, w);
        if (errno) {
            error_set_system(err, "cannot start %d threads", threads);
            pool_destroy(p);
            return NULL;
        }
    }
    return p;
}

void pool_destroy(pool *p) {
    if (!p) return;
    atomic_store(&p->closing, true);
    wake_workers(p);
    for (int i = 1; i < p->size; i++) pthread_join(p->workers[i].thread, NULL);
    pthread_cond_destroy(&p->wake);
    pthread_mutex_destroy(&p->lock);
    free(p);
}

int pool_size(const pool *p) {
    return p->size;
}

void pool_run(pool *p, int64_t pieces, pool_task task, void *job) {
    const double start = seconds_now();
    p->task = task;
    p->job = job;
    p->first_ticket = atomic_load(&p->issued);
    atomic_store(&p->issued, p->first_ticket + pieces);
    if (pieces > 1) wake_workers(p);
    drain(p, 0);
    while (atomic_load(&p->finished) < p->first_ticket + pieces) sched_yield();
    if (pieces > 1) p->parallel_seconds += seconds_now() - start;
}

pool_totals pool_tally(const pool *p) {
    return (pool_totals){atomic_load(&p->issued), p->parallel_seconds};
}
