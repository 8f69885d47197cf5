// Python's pickle, protocols 0 to 5. Nothing is imported or called: a call becomes a record of what would be called.
#pragma once

#include "base/arena.h"
#include "formats/cursor.h"
#include "formats/limits.h"

typedef enum {
    PICKLE_NONE, // also bytes, and whatever else nobody looks into
    PICKLE_INTEGER,
    PICKLE_LONG, // too wide for `integer`; `text` is as it was written
    PICKLE_REAL,
    PICKLE_STRING,
    PICKLE_GLOBAL,
    PICKLE_LIST, // also tuples and sets
    PICKLE_DICT,
    PICKLE_CALL,
    PICKLE_PERSISTENT, // a reference to something outside the pickle, described by `arguments`
} pickle_kind;

// Values may be shared, and may contain themselves.
typedef struct pickled {
    pickle_kind kind;
    int count;
    struct pickled **items; // a list's; or keys and values in turn, of a dict or of a call that was filled like one
    int mark;               // zero, and the reader's to use
    union {
        int64_t integer;
        double real;
        struct {
            bytes text, module;
        };
        struct {
            const struct pickled *callee;
            struct pickled *arguments, *state;
        };
    };
} pickled;

typedef struct {
    pickled *root;
    pickled *persistent; // a list of every PICKLE_PERSISTENT
    size_t size;         // of the program
} pickle;

// Reads up to the next STOP. Strings point into the input. If the input ends too soon, `in->needed` says so.
bool pickle_read(cursor *in, pickle *out, arena *memory, gesso_error *err);

// These take NULL, and values of any kind.
pickled *pickled_item(const pickled *list, int index);
bool pickled_is_string(const pickled *v, const char *string);
bool pickled_is_global(const pickled *v, const char *module, const char *name);

static inline bool pickled_is(const pickled *v, pickle_kind kind) {
    return v && v->kind == kind;
}
