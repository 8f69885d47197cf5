// HTTP, on libmicrohttpd: each connection has a thread, so a handler may wait for its job.
#pragma once

#include "state.h"

#include <microhttpd.h>

enum { MAX_BODY_BYTES = 64 << 20 };

typedef struct exchange exchange;

// Either replies, or describes a problem. Returns which.
typedef bool handler(exchange *x);

enum {
    PUBLIC = 1,     // needs no key, and any site may ask
    ANY_PHASE = 2,  // answers while the server starts and stops
    TAKES_FORM = 4, // as well as JSON
};

typedef struct {
    const char *method;
    const char *path; // with up to two {parameters}; one at the end may hold slashes
    handler *handle;
    unsigned flags;
    const char *takes; // the name of a schema in schemas.json, or NULL if it has no body
    const char *gives; // likewise, or a media type; NULL if it has none
    const char *summary;
    const char *query; // the names of its optional arguments, with bars between them
    const char *fixed; // for reply_fixed
} route;

extern const route ROUTES[]; // up to one without a method

typedef struct peer peer;

struct exchange {
    server *server;
    struct MHD_Connection *connection;
    peer *peer;
    const route *route;
    dialect api;
    char parameters[2][512];
    char methods[32];   // that the path has
    const char *origin; // of another site that may read the reply, or NULL

    double began;
    size_t received, body_counted;
    buffer body;
    json_t *json; // an object, where the route takes a body
    bool is_form; // its pictures are then bytes, not base64

    problem problem;
    int status;
    struct MHD_Response *response;
};

// ---- listener.c ----

typedef struct listener listener;

listener *listener_open(server *s, gesso_error *error);
// Hangs up on the clients that are past their time.
void listener_drop_slow(listener *l);
// Whether any request is yet to be answered in full.
bool listener_is_busy(listener *l);
void listener_close(listener *l);
// From now, the client has the time-out, and what so many bytes take on a slow line.
void expect_progress(exchange *x, size_t bytes);
// While it is the server that the client waits for.
void suspend_timeout(exchange *x);
bool client_has_left(const exchange *x);

// ---- exchange.c ----

// Finds the route, and checks all that the headers show. Returns false if the body is not worth receiving.
bool exchange_begin(exchange *x, const char *method, const char *path);
void exchange_receive(exchange *x, const char *data, size_t size);
// Leaves a response, unless memory has run out.
void exchange_answer(exchange *x);
void exchange_end(exchange *x);
dialect dialect_of(const char *path);
const char *header_of(const exchange *x, const char *name);
const char *argument_of(const exchange *x, const char *name);

// ---- form.c ----

// A form's fields as an object of strings, which may hold any bytes. A repeated field becomes an array.
json_t *read_form(exchange *x);

// ---- guard.c ----

// Whether the request comes from where it may, and then whether it has the key.
bool check_source(exchange *x);
bool check_key(exchange *x);

// ---- reply.c ----

// `response` is NULL if it could not be made, and `size` is that of its body.
bool reply_with(exchange *x, int status, const char *type, struct MHD_Response *response, size_t size);
// These take the value, and the buffer's bytes.
bool reply_json(exchange *x, int status, json_t *value);
bool reply_buffer(exchange *x, int status, const char *type, buffer *content);
bool reply_bytes(exchange *x, const char *type, const void *data, size_t size);
bool reply_file(exchange *x, const char *type, const char *path);
bool reply_nothing(exchange *x);
handler reply_fixed;
void reply_problem(exchange *x);
json_t *describe_problem(const problem *p, dialect api);
void add_header(exchange *x, const char *name, const char *value);
// Adds the headers that every reply has.
void finish_reply(exchange *x);

// ---- stream.c ----

// Server-sent events about a job.
typedef struct stream {
    job *job;
    job_status seen; // as it was at the last call of `tell`
    // Adds events for what has changed. It is called at least once, and for the last time when the job has ended.
    void (*tell)(struct stream *s, const job_status *now);
    int previews_wanted, previews_sent;

    exchange *exchange;
    buffer pending;
    size_t sent;
} stream;

// Takes the caller's hold on the job. If the client leaves, so does a follower; a job that is not remembered ends then.
bool reply_stream(exchange *x, stream plan);
// Takes the value.
void send_event(stream *s, const char *name, json_t *value);

// Submits the job, and waits for its end. If the client leaves, that cancels it. False unless it is done.
bool run_for_client(exchange *x, job *j, job_status *status);
