#include "base/observer.h"

#include "base/file.h"
#include "base/machine.h"

#include <stdarg.h>
#include <stdio.h>

void report(const observer *o, gesso_log_level level, const char *format, ...) {
    if (!o->on_log) return;
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    o->on_log(o->user, level, message);
}

void report_progress(const observer *o, gesso_stage stage, const char *subject, int64_t done, int64_t total) {
    if (o->on_progress) o->on_progress(o->user, &(gesso_progress){stage, subject, done, total});
}

bool may_continue(const observer *o, gesso_error *err) {
    return !o->should_cancel || !o->should_cancel(o->user) || FAIL(err, GESSO_CANCELLED, "cancelled");
}

bool pause_for(const observer *o, double seconds, gesso_error *err) {
    for (const double until = seconds_now() + seconds; seconds_now() < until; sleep_seconds(0.02))
        if (!may_continue(o, err)) return false;
    return true;
}

bool wait_for_lock(const observer *o, const char *path, int *descriptor, gesso_error *err) {
    for (int attempt = 0; file_try_lock(path, descriptor, err); attempt++) {
        if (*descriptor >= 0) return true;
        if (attempt == 10) report(o, GESSO_LOG_NOTE, "waiting for the process that holds %s", path);
        if (!pause_for(o, 0.1, err)) break;
    }
    return false;
}
