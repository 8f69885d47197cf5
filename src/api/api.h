// What the files behind gesso.h share.
#pragma once

#include "diffusion/pipeline.h"
#include "models/summary.h"

// A gesso_part, with the lists that hang from it.
typedef struct {
    gesso_part public;
    gesso_port inputs[MAX_INPUTS];
    gesso_weight *weights;
    model_part *part;
    bool loaded; // by gesso_load_part
} part_record;

struct gesso_model {
    model *model;
    session_options options;
    bool keep_parts, describe_only;

    pthread_mutex_t lock; // for the pipeline, and the records' `loaded`
    pipeline *pipeline;

    model_summary summary;
    gesso_model_info info;
    part_record parts[PART_COUNT];
    size_t part_count;
    arena memory;
};

bool describe_model(gesso_model *m, gesso_error *err);
part_record *find_record(gesso_model *m, const char *part, gesso_error *err);

// Ends a public call: hands the error over, if the caller wants it.
gesso_status conclude(bool ok, const gesso_error *err, gesso_error *error);
bool require(const void *argument, const char *name, gesso_error *err);

// Copies a caller's options over the defaults in `ours`. Both start with their size: an older caller's are shorter,
// and a newer caller's longer.
bool read_options(void *ours, const void *theirs, gesso_error *err);
void write_options(void *theirs, size_t size, const void *ours);

// Checks the number type and the shape. The data may be NULL.
bool view_of_tensor(const gesso_tensor *t, tensor_view *view, gesso_error *err);
gesso_tensor tensor_of_view(const char *name, const tensor_view *view);
