// A thread pool that hands out pieces of work one at a time, so that unequal cores finish together.
#pragma once

#include "base/error.h"

typedef struct pool pool;

// `thread` is below the pool's size, and picks the scratch memory that this piece may use.
typedef void (*pool_task)(void *job, int64_t piece, int thread);

// The calling thread is one of the `threads`.
pool *pool_create(int threads, gesso_error *err);
void pool_destroy(pool *p);
int pool_size(const pool *p);
// Returns once every piece is done. One thread at a time may call this.
void pool_run(pool *p, int64_t pieces, pool_task task, void *job);

// Running totals, for profiles.
typedef struct {
    int64_t pieces;
    double parallel_seconds; // spent in runs of more than one piece
} pool_totals;

pool_totals pool_tally(const pool *p);
