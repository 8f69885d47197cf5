// White space, word characters and numbers in zero-terminated UTF-8, as Python sees them, whatever the host program's
// locale. A1111's text formats are defined in those terms.
#pragma once

#include "base/common.h"

// The length in bytes of the character here if it is of that class, or else 0.
size_t space_at(const char *c);
size_t word_character_at(const char *c); // a letter, a digit or an underscore

const char *skip_spaces(const char *c);

typedef struct {
    const char *start, *end;
} span;

span trim_span(span s);

static inline size_t span_length(span s) {
    return (size_t)(s.end - s.start);
}

// Reads such as "-1", "2.", ".5" or "1e-3", and returns where it ends, or NULL if there is no number.
const char *read_decimal(const char *c, double *value);
