// Views whose values do not lie in C order in a mapped file. Their descriptions live in an arena.
#pragma once

#include "base/arena.h"
#include "base/tensor.h"

#include <pthread.h>

// Element [i, j, ...] of `shape` is element i * strides[0] + j * strides[1] + ... of `base`.
typedef struct {
    tensor_view base;
    shape shape;
    int64_t strides[MAX_RANK];
} strided_tensor;

// Bytes that are made when they are first read, and freed when they are evicted.
typedef struct deferred_bytes {
    bool (*make)(const struct deferred_bytes *d, void *to, gesso_error *err);
    bytes source; // in a mapped file
    size_t size;
    uint32_t checksum;
    int tensors; // how many share them
    struct deferred_bytes *next;

    pthread_mutex_t lock; // over the rest
    void *made;
    int readers;
} deferred_bytes;

void deferred_free(deferred_bytes *d);

// The caller has checked that the strides stay inside `base`. Strides in C order cost nothing.
bool tensor_strided(tensor_view *out, const tensor_view *base, const shape *s, const int64_t *strides, arena *a,
                    gesso_error *err);
// A matrix's transpose. No value is read or copied.
bool tensor_transposed(tensor_view *out, const tensor_view *matrix, arena *a, gesso_error *err);
// Makes `v`, which keeps its shape, a view of a type that gesso does not read.
bool tensor_foreign(tensor_view *v, const char *type_name, arena *a, gesso_error *err);
