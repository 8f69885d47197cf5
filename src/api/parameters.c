// Settings as text.
#include "api/api.h"

#include "formats/parameters.h"
#include "formats/saved_text.h"

#include <stdlib.h>

typedef struct {
    gesso_parameters public;
    parameters read;
} parameters_record;

gesso_status gesso_parameters_read(const char *source, gesso_parameters **out, gesso_error *error) {
    gesso_error err;
    parameters_record *r = NULL;
    const bool ok = require(source, "text", &err) && require(out, "place for the result", &err) &&
                    (r = allocate(1, sizeof *r, &err)) && parameters_read(source, &r->read, &err);
    if (ok)
        r->public = (gesso_parameters){r->read.prompt, r->read.negative_prompt, r->read.settings, r->read.count};
    else
        gesso_parameters_free((gesso_parameters *)r);
    if (out) *out = ok ? &r->public : NULL;
    return conclude(ok, &err, error);
}

const char *gesso_parameters_get(const gesso_parameters *p, const char *key) {
    return p && key ? parameters_get(&((const parameters_record *)p)->read, key) : NULL;
}

void gesso_parameters_free(gesso_parameters *p) {
    if (p) parameters_free(&((parameters_record *)p)->read);
    free(p);
}

gesso_status gesso_text_decode(const void *data, size_t size, char **out, bool *guessed, gesso_error *error) {
    gesso_error err;
    text decoded = {0};
    const bool ok = (!size || require(data, "data", &err)) && require(out, "place for the text", &err) &&
                    saved_text_read((bytes){data, size}, &decoded, guessed ? guessed : &(bool){0}, &err);
    if (!ok) text_free(&decoded);
    if (out) *out = decoded.chars;
    return conclude(ok, &err, error);
}

void gesso_text_free(char *decoded) {
    free(decoded);
}
