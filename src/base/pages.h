// Large buffers, taken from and given back to the operating system.
#pragma once

#include "base/error.h"

// Zeroed and page-aligned, on huge pages where the system has them.
void *pages_alloc(size_t size, gesso_error *err);
void pages_free(void *pages, size_t size);
