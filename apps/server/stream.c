// Waiting for a job on a client's behalf: with server-sent events, or in silence.
#include "http.h"

#include <stdlib.h>
#include <string.h>

enum { EVENT_BLOCK_BYTES = 32 << 10 };
// How often a waiting handler looks whether its client is still there, and a quiet stream shows proxies that it lives.
static const double GLANCE_SECONDS = 0.05, HEARTBEAT_SECONDS = 10;

void send_event(stream *s, const char *name, json_t *value) {
    buffer_printf(&s->pending, "event: %s\ndata: ", name);
    buffer_json(&s->pending, value);
    buffer_printf(&s->pending, "\n\n");
}

// Waits until there is something to send. False if the client leaves first.
static bool await_news(stream *s) {
    buffer_free(&s->pending);
    s->sent = 0;
    suspend_timeout(s->exchange);
    for (const double heartbeat = clock_seconds() + HEARTBEAT_SECONDS; !s->pending.size && !has_ended(&s->seen);) {
        const job_status now = queue_watch(s->job, s->seen.version, GLANCE_SECONDS);
        if (client_has_left(s->exchange)) return false;
        if (now.version != s->seen.version) s->tell(s, &now);
        s->seen = now;
        if (clock_seconds() > heartbeat) buffer_printf(&s->pending, ":\n\n");
    }
    expect_progress(s->exchange, s->pending.size);
    return !s->pending.failed;
}

static ssize_t read_stream(void *user, uint64_t position, char *to, size_t room) {
    stream *s = user;
    if (s->sent == s->pending.size && !await_news(s)) return MHD_CONTENT_READER_END_WITH_ERROR;
    const size_t left = s->pending.size - s->sent, size = left < room ? left : room;
    if (!size) return MHD_CONTENT_READER_END_OF_STREAM;
    memcpy(to, s->pending.data + s->sent, size);
    s->sent += size;
    return (ssize_t)size;
}

static void leave_job(job *j) {
    queue_unfollow(j);
    if (!j->order.remembered) queue_cancel(j, STOP_CLIENT_LEFT);
    job_release(j);
}

static void close_stream(void *user) {
    stream *s = user;
    leave_job(s->job);
    buffer_free(&s->pending);
    free(s);
}

bool reply_stream(exchange *x, stream plan) {
    queue_follow(plan.job);
    stream *s = malloc(sizeof *s);
    if (!s) {
        leave_job(plan.job);
        return FAIL_MEMORY(&x->problem);
    }
    *s = plan;
    s->exchange = x;
    struct MHD_Response *response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, EVENT_BLOCK_BYTES, read_stream, s, close_stream);
    if (!response) close_stream(s);
    if (!reply_with(x, HTTP_OK, "text/event-stream", response, 0)) return false;
    add_header(x, "X-Accel-Buffering", "no"); // nginx would hold the events back
    return true;
}

bool run_for_client(exchange *x, job *j, job_status *status) {
    *status = (job_status){0};
    if (x->problem.status || !queue_submit(j, &x->problem)) return false;
    while (!has_ended(status)) {
        *status = queue_watch(j, status->version, GLANCE_SECONDS);
        if (!j->stop && client_has_left(x)) queue_cancel(j, STOP_CLIENT_LEFT);
    }
    x->problem = j->problem;
    return status->state == JOB_DONE;
}
