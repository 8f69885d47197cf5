#include "api/api.h"

enum { MAX_OPTIONS_BYTES = 4096 }; // a size beyond this was never set

const char *gesso_version(void) {
    return GESSO_VERSION;
}

gesso_status conclude(bool ok, const gesso_error *err, gesso_error *error) {
    if (error) *error = ok ? (gesso_error){GESSO_OK} : *err;
    return ok ? GESSO_OK : err->status;
}

bool require(const void *argument, const char *name, gesso_error *err) {
    return argument || FAIL(err, GESSO_INVALID_ARGUMENT, "the %s is NULL", name);
}

static size_t size_of_options(const void *options) {
    return *(const size_t *)options;
}

bool read_options(void *ours, const void *theirs, gesso_error *err) {
    if (!theirs) return true;
    const size_t known = size_of_options(ours), given = size_of_options(theirs);
    if (given <= sizeof(size_t) || given > MAX_OPTIONS_BYTES)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "the options were not initialised");
    for (size_t i = known; i < given; i++)
        if (((const char *)theirs)[i])
            return FAIL(err, GESSO_UNSUPPORTED, "an option needs a newer gesso than " GESSO_VERSION);
    memcpy((size_t *)ours + 1, (const size_t *)theirs + 1, (given < known ? given : known) - sizeof(size_t));
    return true;
}

void write_options(void *theirs, size_t size, const void *ours) {
    if (!theirs || size < sizeof size) return;
    memset(theirs, 0, size);
    memcpy(theirs, ours, size < size_of_options(ours) ? size : size_of_options(ours));
    memcpy(theirs, &size, sizeof size);
}

gesso_status gesso_check_writable(const char *path, gesso_error *error) {
    gesso_error err;
    return conclude(require(path, "path", &err) && file_check_writable(path, &err), &err, error);
}
