// A route's path, a line break and a body, sent to a server of this process's own on loopback. Its queue is closed, so
// an order is read and checked in full, and then turned away.
#include "http.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The server's names clash with the library's, so this target does without the harness.
#define expect(condition) ((condition) ? (void)0 : (fprintf(stderr, "expected %s\n", #condition), abort()))

enum { PATIENCE_SECONDS = 20 };

static int start_server(void) {
    static server_options options = {.host = "127.0.0.1", .max_waiting = 1, .timeout = 60};
    static server s = {&options,
                       PHASE_READY,
                       .catalog.lock = PTHREAD_MUTEX_INITIALIZER,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .preferences = {.format = "png", .quality = 80},
                       .console = PTHREAD_MUTEX_INITIALIZER,
                       .decoding = PTHREAD_MUTEX_INITIALIZER};
    static listener *running;
    sigset_t alarm; // libFuzzer's own, which would break off a call on a socket
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    gesso_error error;
    options.models_dir = getenv("GESSO_FUZZ_MODELS");
    gesso_open_options_init(&options.opening);
    queue_init(&s.queue);
    queue_close(&s.queue);
    expect(!catalog_open(&s, &options.opening, &s.choice.model, &error) && (running = listener_open(&s, &error)));
    return (int)strtol(strrchr(s.url, ':') + 1, NULL, 10);
}

static const route *route_named(const uint8_t *path, size_t length) {
    for (const route *r = ROUTES; r->method; r++)
        if (r->takes && strlen(r->path) == length && memcmp(r->path, path, length) == 0) return r;
    return NULL;
}

static int status_for(const route *r, const uint8_t *body, size_t size) {
    static int port;
    if (!port) port = start_server();
    const struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    const int client = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){PATIENCE_SECONDS}, sizeof(struct timeval));
    expect(connect(client, (const struct sockaddr *)&address, sizeof address) == 0);
    dprintf(client, "%s %s HTTP/1.0\r\nHost: 127.0.0.1\r\nContent-Type: %s\r\nContent-Length: %zu\r\n\r\n", r->method,
            r->path, size && *body == '-' ? "multipart/form-data; boundary=cut" : "application/json", size);
    expect(send(client, body, size, MSG_NOSIGNAL) == (ssize_t)size);
    char line[sizeof "HTTP/1.1 200"] = "", rest[4096];
    expect(recv(client, line, sizeof line - 1, MSG_WAITALL) == sizeof line - 1);
    while (recv(client, rest, sizeof rest, 0) > 0) continue;
    setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)); // or ports would run out
    close(client);
    return (int)strtol(line + sizeof "HTTP/1.1", NULL, 10);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *end = memchr(data, '\n', size);
    const route *r = end ? route_named(data, end - data) : NULL;
    if (r) expect(status_for(r, end + 1, data + size - end - 1) != HTTP_SERVER_ERROR);
    return 0;
}
