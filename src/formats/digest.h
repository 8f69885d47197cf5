// SHA checksums of mapped files, in hexadecimal.
#pragma once

#include "base/common.h"

#include <stdatomic.h>

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64 };

typedef enum { DIGEST_SHA256, DIGEST_GIT_BLOB } digest_kind; // the second is a SHA-1, over a heading and the content

// Evicts the pages as it goes. False if memory runs out, or once `stop`, which may be NULL, is set.
bool digest_of(digest_kind kind, bytes mapped, const atomic_bool *stop, char hex[SHA256_DIGITS + 1]);
bool is_hex(const char *string, size_t digits);
