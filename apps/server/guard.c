// Who may ask: other sites must not reach the server through the user's browser, nor strangers without the key.
#include "http.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static bool is_listed(const server_list *list, const char *text) {
    for (int i = 0; i < list->count; i++)
        if (strcasecmp(list->items[i], text) == 0) return true;
    return false;
}

// Another site can point a name of its own at this machine, and is then no other site to the browser. It cannot do so
// with an address, or with localhost.
static bool is_own_host(const server_options *o, const char *host) {
    char name[256];
    const bool bracketed = *host == '[';
    snprintf(name, sizeof name, "%.*s", (int)strcspn(host + bracketed, bracketed ? "]" : ":"), host + bracketed);
    return inet_pton(bracketed ? AF_INET6 : AF_INET, name, &(struct in6_addr){0}) == 1 ||
           strcasecmp(name, "localhost") == 0 || strcasecmp(name, o->host) == 0 || is_listed(&o->allowed_hosts, name) ||
           is_listed(&o->allowed_hosts, host);
}

static bool is_same_origin(const char *origin, const char *host) {
    const char *authority = strstr(origin, "://");
    return host && authority && strcasecmp(authority + 3, host) == 0;
}

// A browser sends no Origin for a picture that another site embeds, or for a link. Only the page may be linked to.
static bool is_embedded_elsewhere(const exchange *x) {
    const char *site = header_of(x, "Sec-Fetch-Site"), *mode = header_of(x, "Sec-Fetch-Mode");
    const bool opens_page = mode && strcmp(mode, "navigate") == 0 && x->route && strcmp(x->route->path, "/") == 0;
    return site && place_among(site, "same-origin|none") < 0 && !opens_page;
}

// With a key, any name will do: a browser keeps the key for the name that it was given for.
bool check_source(exchange *x) {
    const server_options *o = x->server->options;
    const char *host = header_of(x, "Host"), *origin = header_of(x, "Origin");
    if (host && !o->api_key && !is_own_host(o, host))
        return FAIL(&x->problem, HTTP_FORBIDDEN, "Host",
                    "this server does not answer to '%.200s'; start it with --allow-host or --api-key", host);
    if (origin && is_listed(&o->allowed_origins, origin)) {
        x->origin = origin;
        return true;
    }
    if (origin && !is_same_origin(origin, host))
        return FAIL(&x->problem, HTTP_FORBIDDEN, "Origin",
                    "%.200s may not use this server; start it with --allow-origin", origin);
    return origin || !is_embedded_elsewhere(x) ||
           FAIL(&x->problem, HTTP_FORBIDDEN, "Sec-Fetch-Site", "other sites may not use this server");
}

// Takes as long wherever the two differ.
static bool is_key(const char *key, const char *given, size_t length) {
    const size_t key_length = strlen(key);
    volatile unsigned difference = length != key_length;
    for (size_t i = 0; i < length; i++) difference |= (uint8_t)(given[i] ^ key[i % key_length]);
    return !difference;
}

static const char *after_scheme(const char *authorization, const char *scheme) {
    const size_t length = strlen(scheme);
    if (!authorization || !starts_in_any_case(authorization, scheme) || authorization[length] != ' ') return NULL;
    return authorization + length + strspn(authorization + length, " ");
}

// The key is the password of any user, or both together, as A1111's "user:password" is.
static bool is_basic_key(const char *key, const char *encoded) {
    buffer plain = {0};
    bool found = base64_decode(encoded, strlen(encoded), &plain);
    const char *colon = found ? memchr(plain.data, ':', plain.size) : NULL;
    found = found && (is_key(key, plain.data, plain.size) ||
                      (colon && is_key(key, colon + 1, plain.data + plain.size - colon - 1)));
    buffer_free(&plain);
    return found;
}

bool check_key(exchange *x) {
    const char *key = x->server->options->api_key, *given = header_of(x, "Authorization");
    if (!key) return true;
    const char *bearer = after_scheme(given, "Bearer"), *basic = after_scheme(given, "Basic");
    if ((bearer && is_key(key, bearer, strlen(bearer))) || (basic && is_basic_key(key, basic))) return true;
    return FAIL(&x->problem, HTTP_UNAUTHORIZED, "Authorization", "%s; give it as a Bearer token, or as a password",
                bearer || basic ? "that is not this server's key" : "this server needs its key");
}
