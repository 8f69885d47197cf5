// A function that can fail returns false or NULL, and says why in the caller's gesso_error.
#pragma once

#include "base/common.h"
#include "gesso.h"

void error_set(gesso_error *err, gesso_status status, const char *format, ...) PRINTF_LIKE(3);
// Appends what errno says, and picks the status from it.
void error_set_system(gesso_error *err, const char *format, ...) PRINTF_LIKE(2);
// Puts "context: " in front of the message.
void error_prefix(gesso_error *err, const char *format, ...) PRINTF_LIKE(2);

#define FAIL(...) (error_set(__VA_ARGS__), false)
#define FAIL_SYSTEM(...) (error_set_system(__VA_ARGS__), false)
#define FAIL_WITHIN(...) (error_prefix(__VA_ARGS__), false)
#define FAIL_MEMORY(err) FAIL(err, GESSO_OUT_OF_MEMORY, "out of memory")
// For a function that returns a pointer: return NULL_AFTER(FAIL(...)).
#define NULL_AFTER(failure) ((void)(failure), NULL)

// Zeroed memory for free(), or NULL with the error set.
void *allocate(size_t count, size_t size, gesso_error *err);
