// The socket, its connections, and how long each may take.
#include "http.h"

#include <errno.h>
#include <math.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_CONNECTIONS = 512, HEADER_BYTES = 128 << 10, SLOWEST_BYTES_PER_SECOND = 16 << 10 };

// libmicrohttpd's own time-out starts afresh with each byte, so a trickle would hold a connection for ever.
struct peer {
    int socket;
    _Atomic double deadline;
    peer *next;
};

struct listener {
    server *server;
    struct MHD_Daemon *daemon;
    pthread_mutex_t lock;
    peer *peers;
    atomic_int exchanges;
};

static double time_for(const server *s, size_t bytes) {
    return s->options->timeout + (double)bytes / SLOWEST_BYTES_PER_SECOND;
}

void expect_progress(exchange *x, size_t bytes) {
    x->peer->deadline = clock_seconds() + time_for(x->server, bytes);
}

void suspend_timeout(exchange *x) {
    x->peer->deadline = INFINITY;
}

bool client_has_left(const exchange *x) {
    return poll(&(struct pollfd){x->peer->socket, POLLRDHUP}, 1, 0) > 0;
}

void listener_drop_slow(listener *l) {
    const double now = clock_seconds();
    pthread_mutex_lock(&l->lock);
    for (const peer *p = l->peers; p; p = p->next)
        if (now > p->deadline) shutdown(p->socket, SHUT_RDWR);
    pthread_mutex_unlock(&l->lock);
}

bool listener_is_busy(listener *l) {
    return l->exchanges > 0;
}

// A socket is closed only after this has been told, so the list never holds one that is another's by now.
static void on_connection(void *user, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode event) {
    listener *l = user;
    peer *p = *context;
    pthread_mutex_lock(&l->lock);
    if (event == MHD_CONNECTION_NOTIFY_STARTED && (p = *context = malloc(sizeof *p))) {
        const int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        *p = (peer){socket, clock_seconds() + time_for(l->server, 0), l->peers};
        l->peers = p;
    } else if (p) {
        peer **place = &l->peers;
        while (*place != p) place = &(*place)->next;
        *place = p->next;
        free(p);
    }
    pthread_mutex_unlock(&l->lock);
}

static enum MHD_Result answer(exchange *x) {
    suspend_timeout(x);
    exchange_answer(x);
    if (!x->response) return MHD_NO;
    x->server->responses[x->status]++;
    return MHD_queue_response(x->connection, x->status, x->response);
}

// Called when the headers have come, then for each piece of the body, and then once more.
static enum MHD_Result on_request(void *user, struct MHD_Connection *connection, const char *path, const char *method,
                                  const char *version, const char *data, size_t *size, void **context) {
    listener *l = user;
    exchange *x = *context;
    if (!x) {
        peer *p = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
        if (!p || !(x = *context = malloc(sizeof *x))) return MHD_NO;
        *x = (exchange){l->server, connection, p, .began = clock_seconds()};
        l->exchanges++;
        expect_progress(x, 0);
        return exchange_begin(x, method, path) ? MHD_YES : answer(x);
    }
    if (!*size) return answer(x);
    exchange_receive(x, data, *size);
    *size = 0;
    x->peer->deadline = fmin(clock_seconds() + time_for(l->server, 0), x->began + time_for(l->server, x->received));
    // A body of unstated length is thrown away past the limit, but not without end.
    return x->received <= 2 * (size_t)MAX_BODY_BYTES ? MHD_YES : MHD_NO;
}

static void on_request_end(void *user, struct MHD_Connection *connection, void **context,
                           enum MHD_RequestTerminationCode how) {
    listener *l = user;
    exchange *x = *context;
    if (!x) return;
    expect_progress(x, 0);
    exchange_end(x);
    free(x);
    *context = NULL;
    l->exchanges--;
}

static bool is_loopback(const struct sockaddr *address) {
    if (address->sa_family == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static int bind_to(const struct addrinfo *address) {
    const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                   bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0))
        return fd;
    const int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

// The address for "all of them" is not one to open, so loopback stands in for it.
static void write_url(server *s, int fd) {
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char host[128] = "", port[8] = "";
    getsockname(fd, (struct sockaddr *)&address, &size);
    getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    const char *shown = host;
    if (strcmp(host, "0.0.0.0") == 0) shown = "127.0.0.1";
    if (strcmp(host, "::") == 0) shown = "::1";
    snprintf(s->url, sizeof s->url, strchr(shown, ':') ? "http://[%s]:%s" : "http://%s:%s", shown, port);
    server_log(s, GESSO_LOG_NOTE, "listening on %s, port %s", host, port);
}

// Of a name's addresses, the first for IPv4 is the one that most clients can reach.
static int open_socket(server *s, gesso_error *error) {
    const server_options *o = s->options;
    struct addrinfo *found;
    char port[16];
    snprintf(port, sizeof port, "%d", o->port);
    const int failure = getaddrinfo(o->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) {
        describe_error(error, GESSO_INVALID_ARGUMENT, "--host %s: %s", o->host, gai_strerror(failure));
        return -1;
    }
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *a = found->ai_next; a; a = a->ai_next)
        if (a->ai_family == AF_INET && chosen->ai_family != AF_INET) chosen = a;
    int fd = -1;
    if (!is_loopback(chosen->ai_addr) && !o->api_key && !o->no_auth)
        describe_error(error, GESSO_INVALID_ARGUMENT,
                       "--host %s lets other machines in; give --api-key, or --no-auth to let in anyone", o->host);
    else if ((fd = bind_to(chosen)) < 0)
        describe_error(error, GESSO_IO_ERROR, "cannot listen on %s, port %d: %s%s", o->host, o->port, strerror(errno),
                       errno == EADDRINUSE || errno == EACCES ? "; choose another with --port" : "");
    freeaddrinfo(found);
    return fd;
}

listener *listener_open(server *s, gesso_error *error) {
    const int fd = open_socket(s, error);
    if (fd < 0) return NULL;
    write_url(s, fd);
    listener *l = malloc(sizeof *l);
    if (l) {
        *l = (listener){s, .lock = PTHREAD_MUTEX_INITIALIZER};
        // clang-format off
        l->daemon = MHD_start_daemon(
            MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request, l,
            MHD_OPTION_LISTEN_SOCKET, fd,
            MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
            MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HEADER_BYTES,
            MHD_OPTION_NOTIFY_CONNECTION, on_connection, l,
            MHD_OPTION_NOTIFY_COMPLETED, on_request_end, l,
            MHD_OPTION_END);
        // clang-format on
    }
    if (l && l->daemon) return l;
    free(l);
    describe_error(error, GESSO_IO_ERROR, "libmicrohttpd cannot start");
    return NULL;
}

void listener_close(listener *l) {
    MHD_stop_daemon(l->daemon);
    free(l);
}
