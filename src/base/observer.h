// The caller's callbacks: the only way in which the library speaks. A zeroed observer ignores everything.
#pragma once

#include "base/error.h"

typedef struct {
    void *user;
    gesso_log_callback on_log;
    gesso_progress_callback on_progress;
    gesso_cancel_callback should_cancel;
    gesso_layer_callback on_layer;
    gesso_pass_callback on_pass;
} observer;

void report(const observer *o, gesso_log_level level, const char *format, ...) PRINTF_LIKE(3);
void report_progress(const observer *o, gesso_stage stage, const char *subject, int64_t done, int64_t total);
// False, with GESSO_CANCELLED, once the caller wants to stop.
bool may_continue(const observer *o, gesso_error *err);
// Sleeps, unless the caller cancels.
bool pause_for(const observer *o, double seconds, gesso_error *err);
// Takes the lock on `path`, waiting for whichever process holds it. Give it back with file_unlock.
bool wait_for_lock(const observer *o, const char *path, int *descriptor, gesso_error *err);
