// A network is a description, which can build its graph for any shapes of its inputs, and a set of weights.
#pragma once

#include "runtime/weights.h"

enum { MAX_INPUTS = 24 };

// In a port's shape, these stand for the axes whose size is free.
enum { ANY_BATCH = -1, ANY_HEIGHT = -2, ANY_WIDTH = -3, ANY_LENGTH = -4, ONE_OR_BATCH = -5 };

typedef struct {
    const char *name;
    dtype dtype;
    shape shape;
    bool fixed;          // the same at every step of a picture
    int64_t index_limit; // integers must be below this, unless it is 0
    int64_t length;      // the usual size of an ANY_LENGTH axis
    bool optional;       // given the shape ABSENT, it reaches the network's builder as NO_TENSOR
} port;

#define ABSENT ((shape){0})

// Shapes for all of a network's inputs, in order.
typedef struct {
    shape of[MAX_INPUTS];
} input_shapes;

typedef struct {
    bool given;
    input_shapes min, opt, max;
} shape_profile;

typedef struct {
    const char *name;
    port inputs[MAX_INPUTS];
    int input_count;
    void (*build)(scope root, const void *config, const tensor *inputs);
    const void *config;
    weight_set *weights;
    int pixels_per_cell;  // of its picture inputs: 8 for latents, say
    int rows_per_picture; // of its batch, with guidance
    shape_profile profile;
} network;

void network_add_input(network *n, port p);
// -1, with the error set, if there is none of that name.
int network_find_input(const network *n, const char *name, gesso_error *err);
// The shapes for a batch of `rows` at a picture size.
input_shapes network_shapes(const network *n, int64_t rows, int64_t width, int64_t height);
// Against the ports, and the profile if there is one.
bool network_check_shapes(const network *n, const input_shapes *shapes, gesso_error *err);
bool network_build(const network *n, const input_shapes *shapes, graph *g, gesso_error *err);
