#include "formats/digest.h"

#include "base/file.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

enum { PIECE_BYTES = 4 << 20 };

static bool begin(EVP_MD_CTX *state, digest_kind kind, size_t size) {
    if (kind == DIGEST_SHA256) return EVP_DigestInit(state, EVP_sha256());
    char heading[32];
    const int length = snprintf(heading, sizeof heading, "blob %zu", size);
    return EVP_DigestInit(state, EVP_sha1()) && EVP_DigestUpdate(state, heading, length + 1);
}

bool digest_of(digest_kind kind, bytes mapped, const atomic_bool *stop, char hex[SHA256_DIGITS + 1]) {
    EVP_MD_CTX *state = EVP_MD_CTX_new();
    bool ok = state && begin(state, kind, mapped.size);
    for (size_t at = 0; ok && at < mapped.size; at += PIECE_BYTES) {
        const size_t size = min64(PIECE_BYTES, (int64_t)(mapped.size - at));
        file_populate(mapped.data + at, size);
        ok = EVP_DigestUpdate(state, mapped.data + at, size) && !(stop && atomic_load(stop));
        file_evict(mapped.data + at, size);
    }
    uint8_t sum[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    ok = ok && EVP_DigestFinal(state, sum, &length);
    for (size_t i = 0; ok && i < length; i++) snprintf(hex + 2 * i, 3, "%02x", sum[i]);
    EVP_MD_CTX_free(state);
    return ok;
}

bool is_hex(const char *string, size_t digits) {
    return strlen(string) == digits && strspn(string, "0123456789abcdef") == digits;
}
