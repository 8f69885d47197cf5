// A job: what was ordered, how far it has come, and what came of it.
#pragma once

#include "catalog.h"

#include <stdatomic.h>

enum { JOB_ID_DIGITS = 32, MAX_WARNINGS = 32, GALLERY_NAME_BYTES = 40 };
enum { MAX_INPUTS = GESSO_MAX_CONTROLS + 3 }; // the hints, a picture, and its mask at two sizes

typedef enum { TASK_PAINT, TASK_SWITCH, TASK_RESIZE } task;
typedef enum { JOB_WAITING, JOB_RUNNING, JOB_DONE, JOB_FAILED, JOB_CANCELLED, JOB_STATES } job_state;

// Why a job is to end early.
typedef enum { STOP_NONE, STOP_ASKED, STOP_CLIENT_LEFT, STOP_SHUTDOWN } stop_reason;

// Filled in before the job is submitted, and only read from then on.
typedef struct {
    task task;
    dialect api;
    model_choice choice;
    const char *model_field; // to blame if the model does not load
    gesso_generate_options options;
    int count;
    const entry *refiner, *nets[GESSO_MAX_CONTROLS]; // a net is NULL where it is the model's own
    gesso_control controls[GESSO_MAX_CONTROLS];
    const gesso_control *control_list[GESSO_MAX_CONTROLS];
    int final_width, final_height; // unless they are 0, each result is resized
    gesso_resampling resampling;
    gesso_save_options saving;
    bool previews;
    bool to_gallery;
    bool remembered; // it can be looked up by its id, also for a while after its end
    bool leased;     // it is cancelled once nobody asks after it
} order;

typedef struct {
    int width, height;
    int64_t seed;
    char *parameters;
    void *file; // NULL if it is in the gallery
    size_t size;
    char gallery_name[GALLERY_NAME_BYTES];
} picture;

// What changes. Readers take a copy, and may then read as many pictures and warnings as that counts.
typedef struct {
    unsigned version; // goes up with each change
    job_state state;
    int place;         // of a waiting job: how many are ahead, the running one included
    const char *stage; // a constant; NULL unless it runs
    int batch, step, steps;
    double fraction;
    double ends_at; // by clock_seconds; 0 while it is not known
    int picture_count, warning_count;
    unsigned preview_version;
    int preview_index;
} job_status;

typedef struct job {
    server *server;
    char id[JOB_ID_DIGITS + 1];
    order order;
    _Atomic stop_reason stop;
    atomic_bool skip; // the batch that is being sampled

    picture pictures[MAX_PICTURES];
    char *warnings[MAX_WARNINGS];
    problem problem; // for reading once it has ended

    // What the order points at.
    char *texts[8];
    gesso_image *inputs[MAX_INPUTS];
    int text_count, input_count;
    size_t input_bytes;

    // Under the queue's lock.
    job_status status;
    pthread_cond_t changed;
    gesso_image preview;
    struct job *next;
    int holders, followers;
    double submitted, started, ended, lease_ends;
} job;

// With the library's defaults, for the server's present model. The caller holds it, until job_release.
job *job_create(server *s, dialect api, problem *p);
void job_release(job *j);
void job_free_inputs(job *j);

// Copies that last as long as the job needs them. NULL stays NULL.
const char *job_keep_text(job *j, const char *text, problem *p);
// Takes the image, even as it fails. Refuses it while the jobs' pictures take too much memory.
gesso_image *job_keep_image(job *j, gesso_image *image, problem *p);

void job_warn(job *j, const char *format, ...) PRINTF_LIKE(2);
json_t *job_warnings(const job *j, const job_status *status);
// A picture as a JSON string, in base64. It must not be in the gallery.
json_t *job_picture_base64(const job *j, int index);

// It then has a problem.
static inline bool ended_badly(const job_status *status) {
    return status->state == JOB_FAILED || status->state == JOB_CANCELLED;
}

static inline bool has_ended(const job_status *status) {
    return status->state >= JOB_DONE;
}

const char *job_state_name(job_state state);
