// From flags and signals to the server.
#include "cli.h"

#ifdef GESSO_SERVER
#include "../server/server.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { USUAL_PORT = 7860, MAX_PORT = 65535, USUAL_TIMEOUT = 30, USUAL_GRACE = 20 };

static atomic_int stop_asked; // a server_stop
static atomic_bool by_keyboard;

// Only a first SIGTERM lets the running job finish.
static void on_signal(int number) {
    by_keyboard = number == SIGINT;
    stop_asked = number == SIGTERM && !stop_asked ? SERVER_FINISH : SERVER_STOP_NOW;
}

static server_stop should_stop(void) {
    return (server_stop)stop_asked;
}

static void watch_signals(void) {
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_RESETHAND}, NULL);
    signal(SIGPIPE, SIG_IGN);
}

static void announce(const void *flags, const char *url, const char *model) {
    const settings *s = flags;
    note("%s is ready. Open this address in a browser, or give it to a client; Ctrl-C stops the server", model);
    if (!s->json) puts(url);
    print_json(s, json_pack("{s:s, s:o}", "url", url, "model", json_text(model)));
    fflush(stdout);
}

static server_list list_of(const string_list *flags) {
    return (server_list){flags->items, flags->count};
}

static const char *choose_key(const settings *s) {
    const char *key = s->api_key ? s->api_key : getenv("GESSO_API_KEY");
    if (s->api_key && !*key) quit(EXIT_USAGE, "--api-key is empty");
    if (!key || !*key) return NULL;
    if (s->no_auth) quit(EXIT_USAGE, "--no-auth contradicts %s", s->api_key ? "--api-key" : "GESSO_API_KEY");
    return key;
}

static const char *choose_gallery(const settings *s) {
    static file_name usual;
    if (s->gallery && s->no_gallery) quit(EXIT_USAGE, "--no-gallery contradicts --gallery");
    if (s->gallery && !*s->gallery) quit(EXIT_USAGE, "--gallery is empty");
    if (s->gallery || s->no_gallery) return s->gallery;
    const char *data = getenv("XDG_DATA_HOME"), *home = getenv("HOME");
    const bool has_data = data && *data == '/';
    if (!has_data && !(home && *home)) quit(EXIT_USAGE, "there is no home folder; give --gallery or --no-gallery");
    snprintf(usual.chars, PATH_BYTES, has_data ? "%s/gesso/gallery" : "%s/.local/share/gesso/gallery",
             has_data ? data : home);
    return usual.chars;
}

// A1111's and ComfyUI's folders of models have these inside. NULL if there is none.
static const char *find_subfolder(const char *folder, const char *const *names, file_name *found) {
    for (; folder && *names; names++) {
        snprintf(found->chars, PATH_BYTES, "%s/%s", folder, *names);
        struct stat facts;
        if (stat(found->chars, &facts) == 0 && S_ISDIR(facts.st_mode)) return found->chars;
    }
    return NULL;
}

static gesso_open_options choose_opening(const settings *s) {
    static file_name loras, embeddings;
    gesso_open_options o = open_options(s);
    if (!o.lora_dir)
        o.lora_dir = find_subfolder(s->models_dir, (const char *[]){"Lora", "lora", "loras", NULL}, &loras);
    if (!o.embedding_dir)
        o.embedding_dir = find_subfolder(s->models_dir, (const char *[]){"embeddings", NULL}, &embeddings);
    return o;
}

static void check_flags(const settings *s) {
    if (s->port < 0 || s->port > MAX_PORT) quit(EXIT_USAGE, "--port goes from 0 to %d", MAX_PORT);
    if (s->queue_size > SERVER_MAX_WAITING) quit(EXIT_USAGE, "--queue goes from 1 to %d", SERVER_MAX_WAITING);
    if (s->timeout <= 0) quit(EXIT_USAGE, "--timeout must be above 0");
    if (s->grace < 0) quit(EXIT_USAGE, "--grace must not be negative");
    for (int i = 0; i < s->allowed_origins.count; i++) {
        const char *origin = s->allowed_origins.items[i], *host = strstr(origin, "://");
        if (!host || !host[3] || strpbrk(host + 3, "/*"))
            quit(EXIT_USAGE, "--allow-origin takes one site, such as https://example.com, not '%s'", origin);
    }
}

void run_serve(const settings *s) {
    check_flags(s);
    gesso_lora *loras = list_loras(s);
    const server_options options = {
        .host = s->host ? s->host : "127.0.0.1",
        .port = was_given(s, "port") ? (int)s->port : USUAL_PORT,
        .api_key = choose_key(s),
        .no_auth = s->no_auth,
        .allowed_hosts = list_of(&s->allowed_hosts),
        .allowed_origins = list_of(&s->allowed_origins),
        .model = s->model || s->models_dir ? s->model : GESSO_DEFAULT_MODEL,
        .models_dir = s->models_dir,
        .control_nets = list_of(&s->offered_nets),
        .refiners = list_of(&s->offered_refiners),
        .upscalers = list_of(&s->offered_upscalers),
        .opening = choose_opening(s),
        .loras = loras,
        .lora_count = s->loras.count,
        .gallery = choose_gallery(s),
        .max_waiting = s->queue_size ? s->queue_size : SERVER_MAX_WAITING,
        .timeout = given_or(s->timeout, USUAL_TIMEOUT),
        .grace = given_or(s->grace, USUAL_GRACE),
        .user = s,
        .on_ready = announce,
        .should_stop = should_stop,
    };
    watch_signals();
    gesso_error error;
    check(server_run(&options, &error), &error);
    free_loras(s, loras);
    if (by_keyboard) quit(EXIT_INTERRUPTED, "interrupted");
}

#else

void run_serve(const settings *s) {
    quit(EXIT_FAILED, "this build has no server; install libmicrohttpd, and build with -DGESSO_SERVER=ON");
}

#endif
