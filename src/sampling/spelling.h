// Names of samplers and schedules, as different tools spell them.
#pragma once

#include <stdbool.h>

// Returns what follows `spelling` at the start of `name`, or NULL if it does not start so, or if `spelling` is NULL.
// Letter case, spaces, hyphens and underscores do not count, and "pp" is "++".
const char *after_spelling(const char *name, const char *spelling);
// Whether nothing follows.
bool is_spelled(const char *name, const char *spelling);
