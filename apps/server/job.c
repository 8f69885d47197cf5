#include "state.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const size_t MAX_PICTURE_BYTES = (size_t)2 << 30;

job *job_create(server *s, dialect api, problem *p) {
    job *j = calloc(1, sizeof *j);
    if (!j) return NULL_AFTER(FAIL_MEMORY(p));
    j->server = s;
    j->holders = 1;
    random_hex(j->id, JOB_ID_DIGITS);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&j->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    order *o = &j->order;
    *o = (order){.api = api, .choice = current_choice(s), .model_field = "model", .count = 1};
    gesso_generate_options_init(&o->options);
    o->options.compat = GESSO_COMPAT_A1111;
    o->options.controls = o->control_list;
    gesso_save_options_init(&o->saving);
    o->saving.format = "png";
    return j;
}

void job_free_inputs(job *j) {
    while (j->input_count) gesso_image_free(j->inputs[--j->input_count]);
    j->server->picture_bytes -= j->input_bytes;
    j->input_bytes = 0;
}

void job_release(job *j) {
    if (!j || !queue_let_go(&j->server->queue, j)) return;
    job_free_inputs(j);
    for (int i = 0; i < j->text_count; i++) free(j->texts[i]);
    for (int i = 0; i < j->status.warning_count; i++) free(j->warnings[i]);
    for (int i = 0; i < j->status.picture_count; i++) {
        free(j->pictures[i].parameters);
        gesso_free(j->pictures[i].file);
    }
    free(j->preview.pixels);
    pthread_cond_destroy(&j->changed);
    free(j);
}

const char *job_keep_text(job *j, const char *text, problem *p) {
    if (!text) return NULL;
    char *copy = j->text_count < (int)COUNT_OF(j->texts) ? strdup(text) : NULL;
    if (!copy) {
        (void)FAIL_MEMORY(p);
        return "";
    }
    j->texts[j->text_count++] = copy;
    return copy;
}

gesso_image *job_keep_image(job *j, gesso_image *image, problem *p) {
    const size_t bytes = (size_t)image->width * image->height * image->channels;
    if (j->input_count == MAX_INPUTS || j->input_bytes + bytes > MAX_PICTURE_BYTES) {
        problem_set(p, HTTP_TOO_LARGE, NULL, "the request's pictures take over 2 GiB once they are decoded");
    } else if (j->server->picture_bytes + bytes > MAX_PICTURE_BYTES) {
        problem_set(p, HTTP_BUSY, NULL, "the waiting jobs' pictures fill the memory that is set aside for them");
    } else {
        j->server->picture_bytes += bytes;
        j->input_bytes += bytes;
        return j->inputs[j->input_count++] = image;
    }
    gesso_image_free(image);
    return NULL;
}

void job_warn(job *j, const char *format, ...) {
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    job_status *status = queue_begin_change(j);
    bool keep = status->warning_count < MAX_WARNINGS;
    for (int i = 0; keep && i < status->warning_count; i++) keep = strcmp(j->warnings[i], message) != 0;
    if (keep && (j->warnings[status->warning_count] = strdup(message))) status->warning_count++;
    queue_end_change(j);
}

json_t *job_warnings(const job *j, const job_status *status) {
    json_t *list = json_array();
    for (int i = 0; i < status->warning_count; i++) json_array_append_new(list, json_utf8(j->warnings[i]));
    return list;
}

json_t *job_picture_base64(const job *j, int index) {
    return json_base64("", j->pictures[index].file, j->pictures[index].size);
}

const char *job_state_name(job_state state) {
    static const char *const NAMES[] = {"waiting", "running", "done", "failed", "cancelled"};
    return NAMES[state];
}
