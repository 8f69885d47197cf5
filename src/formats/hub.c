#include "formats/hub.h"

#include "base/machine.h"
#include "base/text.h"
#include "formats/download.h"
#include "formats/json.h"

#include <stdio.h>
#include <stdlib.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

enum { COMMIT_DIGITS = SHA1_DIGITS, NAME_BYTES = 256, LISTING_ATTEMPTS = 3 };

struct hub {
    char repository[NAME_BYTES], subfolder[NAME_BYTES]; // the subfolder ends in a slash, or is empty
    char cache_name[NAME_BYTES + 16], commit[COMMIT_DIGITS + 1], token[512];
    file_path endpoint, cache;
    json_t *listing; // NULL when working from the cache alone
    const observer *observer;
};

static bool is_plain_path(const char *path) {
    for (size_t length; (length = strspn(path, NAME_LETTERS)) && *path != '.'; path += length + 1)
        if (path[length] != '/') return !path[length];
    return false;
}

bool is_hub_name(const char *name) {
    return strchr(name, '/') && strlen(name) < NAME_BYTES - 1 && is_plain_path(name);
}

static void copy_first_word(char *to, size_t size, bytes from) {
    size_t used = 0;
    for (size_t i = 0; i < from.size && used + 1 < size && (from.data[i] > ' ' || !used); i++)
        if (from.data[i] > ' ') to[used++] = (char)from.data[i];
    to[used] = 0;
}

static void read_first_word(const char *path, char *to, size_t size) {
    gesso_error ignored;
    bytes file;
    if (!file_map(path, &file, &ignored)) return;
    copy_first_word(to, size, file);
    file_unmap(file);
}

static bool path_from_environment(const char *variable, const char *parent, const char *child, file_path *path,
                                  gesso_error *err) {
    const char *value = environment(variable);
    if (value && starts_with(value, "~/") && environment("HOME"))
        return path_format(path, err, "%s%s", environment("HOME"), value + 1);
    if (value) return path_format(path, err, "%s", value);
    return parent && path_format(path, err, "%s/%s", parent, child);
}

static bool read_settings(hub *h, gesso_error *err) {
    file_path user_cache, home, token;
    const char *cache = path_of_user_cache(&user_cache, err) ? user_cache.chars : NULL;
    const char *parent = path_from_environment("HF_HOME", cache, "huggingface", &home, err) ? home.chars : NULL;
    const char *secret = environment("HF_TOKEN"), *endpoint = environment("HF_ENDPOINT");
    if (secret)
        copy_first_word(h->token, sizeof h->token, (bytes){(const uint8_t *)secret, strlen(secret)});
    else if (path_from_environment("HF_TOKEN_PATH", parent, "token", &token, err))
        read_first_word(token.chars, h->token, sizeof h->token);
    if (!endpoint) endpoint = "https://huggingface.co";
    return path_from_environment("HF_HUB_CACHE", parent, "hub", &h->cache, err) &&
           path_format(&h->endpoint, err, "%.*s", (int)strlen(endpoint) - ends_with(endpoint, "/"), endpoint);
}

static bool is_offline(void) {
    const char *value = environment("HF_HUB_OFFLINE");
    return value && (strchr("1TtYy", value[0]) || (strchr("Oo", value[0]) && (value[1] | 0x20) == 'n'));
}

// NULL if the hub may be asked.
static const char *why_offline(bool allow_network) {
    if (!allow_network) return "allow_network is not set";
    return is_offline() ? "HF_HUB_OFFLINE is set" : http_absence();
}

static void split_name(hub *h, const char *name) {
    const int owner = (int)strcspn(name, "/"), model = (int)strcspn(name + owner + 1, "/");
    const char *rest = name + owner + 1 + model;
    snprintf(h->repository, sizeof h->repository, "%.*s", owner + 1 + model, name);
    snprintf(h->cache_name, sizeof h->cache_name, "models--%.*s--%.*s", owner, name, model, name + owner + 1);
    if (*rest) snprintf(h->subfolder, sizeof h->subfolder, "%s/", rest + 1);
}

static http_request request_for(const hub *h, const file_path *url) {
    return (http_request){.url = url->chars, .token = *h->token ? h->token : NULL, .observer = h->observer};
}

static bool explain(const hub *h, const char *what, const http_response *response, gesso_error *err) {
    if (err->status != GESSO_HUB_ERROR) return false;
    if (response->status == 401 || response->status == 403)
        return FAIL(
            err, GESSO_HUB_ERROR,
            "the model hub refused %s (%s). Check the name; if the model is gated or private, ask for access at "
            "%s/%s and %s. Or give -m a folder, or try -m demo",
            what, err->message, h->endpoint.chars, h->repository, *h->token ? "check your token" : "set HF_TOKEN");
    if (response->status == 404)
        return FAIL(
            err, GESSO_HUB_ERROR,
            "%s is not on this computer, and the model hub does not serve it (%s). Check the name, or give -m a "
            "folder",
            what, err->message);
    return FAIL(
        err, GESSO_HUB_ERROR,
        "cannot get %s from the model hub at %s: %s. Check the connection and run this again, or give -m a folder",
        what, h->endpoint.chars, err->message);
}

static bool collect(void *body, int64_t offset, bytes part, gesso_error *err) {
    text *t = body;
    t->length = offset; // a repeated request starts again
    text_append(t, part.data, part.size);
    return t->length <= MAX_DOCUMENT_BYTES || FAIL(err, GESSO_HUB_ERROR, "its answer is over 100 MB");
}

static bool adopt_listing(hub *h, const text *body, gesso_error *err) {
    json_t *listing = json_read_object((bytes){(const uint8_t *)body->chars, body->length}, "its answer", err);
    const char *commit = json_string_value(json_object_get(listing, "sha"));
    if (!commit || !is_hex(commit, COMMIT_DIGITS)) {
        json_decref(listing);
        return FAIL(err, GESSO_HUB_ERROR, "its answer is not a description of a model");
    }
    memcpy(h->commit, commit, sizeof h->commit);
    h->listing = listing;
    return true;
}

static bool ask_for_listing(hub *h, int attempts, gesso_error *err) {
    file_path url;
    if (!path_format(&url, err, "%s/api/models/%s/revision/main", h->endpoint.chars, h->repository)) return false;
    text body = {0};
    http_request request = request_for(h, &url);
    request.receive = collect;
    request.receiver = &body;
    http_response response;
    const bool ok = fetch_with_retries(&request, attempts, &response, err) && text_finish(&body, err) &&
                    adopt_listing(h, &body, err);
    text_free(&body);
    return ok || explain(h, h->repository, &response, err);
}

static bool locate_reference(const hub *h, file_path *path, gesso_error *err) {
    return path_format(path, err, "%s/%s/refs/main", h->cache.chars, h->cache_name);
}

static bool find_commit(hub *h, bool allow_network, gesso_error *err) {
    file_path reference;
    if (!locate_reference(h, &reference, err)) return false;
    read_first_word(reference.chars, h->commit, sizeof h->commit);
    const bool cached = is_hex(h->commit, COMMIT_DIGITS);
    const char *offline = why_offline(allow_network);
    if (offline)
        return cached || FAIL(err, GESSO_HUB_ERROR, "%s is neither a path nor in the hub's cache at %s, and %s",
                              h->repository, h->cache.chars, offline);
    if (ask_for_listing(h, cached ? 1 : LISTING_ATTEMPTS, err)) return true;
    if (!cached || err->status != GESSO_HUB_ERROR) return false;
    report(h->observer, GESSO_LOG_NOTE, "the model hub gave no news of %s, so the cached copy is used", h->repository);
    return true;
}

hub *hub_open(const char *name, bool allow_network, const observer *o, file_path *folder, gesso_error *err) {
    hub *h = allocate(1, sizeof *h, err);
    if (!h) return NULL;
    h->observer = o;
    split_name(h, name);
    if (read_settings(h, err) && find_commit(h, allow_network, err) &&
        path_format(folder, err, "%s/%s/snapshots/%s%s%.*s", h->cache.chars, h->cache_name, h->commit,
                    *h->subfolder ? "/" : "", (int)max64(0, (int64_t)strlen(h->subfolder) - 1), h->subfolder))
        return h;
    hub_close(h);
    return NULL;
}

void hub_close(hub *h) {
    if (h) json_decref(h->listing);
    free(h);
}

bool hub_was_reached(const hub *h) {
    return h->listing;
}

bool hub_offers(const hub *h, const char *file) {
    size_t index;
    json_t *sibling;
    json_array_foreach(json_object_get(h->listing, "siblings"), index, sibling) {
        const char *path = json_string_value(json_object_get(sibling, "rfilename"));
        if (path && starts_with(path, h->subfolder) && same_string(path + strlen(h->subfolder), file))
            return is_plain_path(path);
    }
    return false;
}

void hub_list(const hub *h, const char *subfolder, name_visitor visit, void *visitor) {
    size_t index;
    json_t *sibling;
    json_array_foreach(json_object_get(h->listing, "siblings"), index, sibling) {
        const char *path = json_string_value(json_object_get(sibling, "rfilename"));
        if (!path || !starts_with(path, h->subfolder) || !starts_with(path + strlen(h->subfolder), subfolder)) continue;
        const char *name = path + strlen(h->subfolder) + strlen(subfolder);
        if (!strchr(name, '/') && is_plain_path(path)) visit(visitor, name);
    }
}

static bool link_into_snapshot(const hub *h, const char *path, const char *checksum, gesso_error *err) {
    text target = {0};
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) text_printf(&target, "../");
    text_printf(&target, "../../blobs/%s", checksum);
    file_path link, reference;
    const bool ok = text_finish(&target, err) &&
                    path_format(&link, err, "%s/%s/snapshots/%s/%s", h->cache.chars, h->cache_name, h->commit, path) &&
                    make_link(link.chars, target.chars, err) && locate_reference(h, &reference, err) &&
                    file_write(reference.chars, h->commit, COMMIT_DIGITS, err);
    text_free(&target);
    return ok;
}

static bool fetch_blob(const hub *h, const char *path, const file_path *url, http_response *response,
                       gesso_error *err) {
    download d = {.request = request_for(h, url), .name = path};
    file_path blob, lock;
    if (!download_describe(&d, response, err) ||
        !path_format(&blob, err, "%s/%s/blobs/%s", h->cache.chars, h->cache_name, d.checksum) ||
        !path_format(&lock, err, "%s/.locks/%s/%s.lock", h->cache.chars, h->cache_name, d.checksum))
        return false;
    int held;
    if (!wait_for_lock(h->observer, lock.chars, &held, err)) return false;
    const bool ok = (path_examine(blob.chars).kind == PATH_FILE || download_to(&d, blob.chars, response, err)) &&
                    link_into_snapshot(h, path, d.checksum, err);
    file_unlock(held);
    return ok;
}

bool hub_fetch(hub *h, const char *file, gesso_error *err) {
    file_path what, url;
    if (!path_format(&what, err, "%s/%s%s", h->repository, h->subfolder, file)) return false;
    const char *path = what.chars + strlen(h->repository) + 1;
    if (!path_format(&url, err, "%s/%s/resolve/%s/%s", h->endpoint.chars, h->repository, h->commit, path)) return false;
    http_response response = {0};
    return fetch_blob(h, path, &url, &response, err) || explain(h, what.chars, &response, err);
}
