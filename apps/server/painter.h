// The thread that owns the open models, and runs the jobs one after another.
#pragma once

#include "state.h"

typedef struct {
    const entry *entry;
    gesso_model *model;
} guest;

typedef struct {
    server *server;
    gesso_model *model;
    model_choice loaded;
    guest guests[GESSO_MAX_CONTROLS + 1]; // ControlNets and a refiner

    job *job;              // NULL at the start
    int next_picture;      // of the job, counting those that were skipped
    int passes;            // that the present batch has been through
    double sampling_began; // 0 until it has
    double fraction_then;  // of the job that was done by then
} painter;

// Fills the catalog, and loads the first model.
gesso_status painter_start(painter *p, gesso_error *error);
// Returns once the queue is closed.
void painter_work(painter *p);
void painter_close(painter *p);

// ---- loading.c ----

// After a failure, the painter still has the model that it had.
gesso_status load_model(painter *p, model_choice choice, gesso_error *error);
// Opens the job's refiner and ControlNets, and puts them in its options.
gesso_status attach_guests(painter *p, gesso_generate_options *options, gesso_control *controls, gesso_error *error);
void close_guests(painter *p);

// ---- progress.c ----

// Sets the callbacks through which the library reports to the painter's job, or at the start to the console.
void observe_model(painter *p, gesso_open_options *options);
void show_preview(void *user, const gesso_preview *preview);
void set_stage(job *j, const char *stage);
