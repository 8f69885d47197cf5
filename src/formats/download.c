#include "formats/download.h"

#include "base/file.h"
#include "base/text.h"

#include <stdio.h>

enum { ATTEMPTS = 4 };

static bool back_off(const observer *o, int failures, gesso_error *err) {
    const double seconds = 0.25 * (1 << failures);
    report(o, GESSO_LOG_NOTE, "%s; trying again in %g s", err->message, seconds);
    return pause_for(o, seconds, err);
}

bool fetch_with_retries(const http_request *request, int attempts, http_response *response, gesso_error *err) {
    for (int failures = 1; !http_fetch(request, response, err); failures++)
        if (!response->transient || failures == attempts || !back_off(request->observer, failures, err)) return false;
    return true;
}

bool download_describe(download *d, http_response *response, gesso_error *err) {
    http_request head = d->request;
    head.head = true;
    if (!fetch_with_retries(&head, ATTEMPTS, response, err)) return false;
    if (response->size < 0 || !(is_hex(response->etag, SHA1_DIGITS) || is_hex(response->etag, SHA256_DIGITS)))
        return FAIL(err, GESSO_HUB_ERROR, "it gave no checksum or no size for the file");
    memcpy(d->checksum, response->etag, sizeof d->checksum);
    d->size = response->size;
    return true;
}

typedef struct {
    const download *download;
    const char *path;
    FILE *file;
    int64_t size;
} partial_file;

static bool store(void *receiver, int64_t offset, bytes part, gesso_error *err) {
    partial_file *p = receiver;
    const download *d = p->download;
    if (offset + (int64_t)part.size > d->size) return FAIL(err, GESSO_HUB_ERROR, "it sent more than the file's size");
    // A server that ignores the range starts again from the first byte.
    if (!p->file) p->file = fopen(p->path, offset ? "abe" : "wbe");
    if (!p->file || fwrite(part.data, 1, part.size, p->file) != part.size)
        return FAIL_SYSTEM(err, "cannot write %s", p->path);
    p->size = offset + (int64_t)part.size;
    report_progress(d->request.observer, GESSO_STAGE_DOWNLOAD, d->name, p->size, d->size);
    return true;
}

static bool fetch_rest(partial_file *p, http_response *response, gesso_error *err) {
    http_request request = p->download->request;
    request.from_byte = p->size;
    request.receive = store;
    request.receiver = p;
    bool ok = http_fetch(&request, response, err);
    if (p->file && fclose(p->file) != 0) {
        ok = FAIL_SYSTEM(err, "cannot write %s", p->path);
        response->transient = false;
    }
    p->file = NULL;
    if (!ok || p->size == p->download->size) return ok;
    response->transient = true;
    return FAIL(err, GESSO_HUB_ERROR, "the download ended early");
}

// A file that fails is removed, so that the next attempt starts afresh.
static bool verify(partial_file *p, http_response *response, gesso_error *err) {
    bytes file;
    char found[SHA256_DIGITS + 1] = "";
    if (!file_map(p->path, &file, err)) return false;
    const digest_kind kind = strlen(p->download->checksum) == SHA1_DIGITS ? DIGEST_GIT_BLOB : DIGEST_SHA256;
    const bool digested = digest_of(kind, file, NULL, found);
    file_unmap(file);
    if (!digested) return FAIL_MEMORY(err);
    if (same_string(found, p->download->checksum)) return true;
    remove(p->path);
    p->size = 0;
    response->transient = true;
    return FAIL(err, GESSO_HUB_ERROR, "the download fails its checksum");
}

bool download_to(const download *d, const char *path, http_response *response, gesso_error *err) {
    file_path incomplete;
    if (!path_format(&incomplete, err, "%s.incomplete", path) || !make_parent_folders(path, err)) return false;
    if (!d->size && !file_write(incomplete.chars, "", 0, err)) return false;
    partial_file p = {d, incomplete.chars, NULL, path_examine(incomplete.chars).size};
    int64_t furthest = p.size;
    for (int failures = 1; !((p.size >= d->size || fetch_rest(&p, response, err)) && verify(&p, response, err));
         failures++) {
        if (p.size > furthest) { // a download that gets further is worth going on with
            furthest = p.size;
            failures = 1;
        }
        if (!response->transient || failures == ATTEMPTS || !back_off(d->request.observer, failures, err)) return false;
    }
    return rename(incomplete.chars, path) == 0 || FAIL_SYSTEM(err, "cannot write %s", path);
}
