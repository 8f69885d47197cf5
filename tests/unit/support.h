// What the unit tests share. They run in the tests folder.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/file.h"
#include "formats/json.h"
#include "ir/listing.h"

#include <math.h>
#include <stdlib.h>

static gesso_error err __attribute__((unused));

// cmocka leaves a failed test by a long jump, which the analyser cannot see.
#define must(condition)                                                                                                \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            fail_msg("%s; the last error was: %s", #condition, err.message);                                           \
            abort();                                                                                                   \
        }                                                                                                              \
    } while (0)

#define must_fail(call, words)                                                                                         \
    do {                                                                                                               \
        must(!(call));                                                                                                 \
        must(strstr(err.message, words));                                                                              \
    } while (0)

static inline double relative_error(const float *actual, const float *expected, int64_t count) {
    double error = 0, norm = 0;
    for (int64_t i = 0; i < count; i++) {
        error += pow(actual[i] - expected[i], 2);
        norm += pow(expected[i], 2);
    }
    return error == 0 ? 0 : sqrt(error / norm);
}

static inline graph parse(const char *listing) {
    graph g;
    must(graph_parse(listing, &g, &err));
    return g;
}

static inline int count_ops(const graph *g, op_id op) {
    int count = 0;
    for (node_id id = 1; id < g->node_count; id++) count += g->nodes[id].op == op;
    return count;
}

static inline json_t *read_json(const char *path) {
    json_t *root = json_load_file(path, 0, NULL);
    must(root);
    return root;
}
