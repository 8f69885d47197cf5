// Downloads that go on where they broke off, and are checked before they count.
#pragma once

#include "formats/digest.h"
#include "formats/http.h"

typedef struct {
    http_request request;
    const char *name; // for progress
    // The SHA-256 of a large file, or Git's SHA-1 of a small one, in hexadecimal.
    char checksum[SHA256_DIGITS + 1];
    int64_t size;
} download;

// Asks the server for the checksum and the size.
bool download_describe(download *d, http_response *response, gesso_error *err);
// Until it is whole and right, the file is PATH.incomplete.
bool download_to(const download *d, const char *path, http_response *response, gesso_error *err);

bool fetch_with_retries(const http_request *request, int attempts, http_response *response, gesso_error *err);
