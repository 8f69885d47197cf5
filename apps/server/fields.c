#include "fields.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

fields fields_of(exchange *x, job *j) {
    return (fields){x, j, x->json};
}

fields fields_within(const fields *f, const char *key, int index, const json_t *value) {
    fields inner = {f->exchange, f->job, value};
    char own[sizeof f->prefix / 2];
    snprintf(own, sizeof own, index < 0 ? "%.32s" : "%.32s[%d]", key, index);
    if (value && !json_is_object(value)) refuse(f, own, "must be an object");
    snprintf(inner.prefix, sizeof inner.prefix, "%.46s%.47s.", f->prefix, own);
    return inner;
}

field_name name_of(const fields *f, const char *key) {
    field_name name = {""};
    if (key) snprintf(name.chars, sizeof name.chars, "%s%.60s", f->prefix, key);
    return name;
}

void refuse(const fields *f, const char *key, const char *format, ...) {
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    problem_set(&f->exchange->problem, HTTP_UNPROCESSABLE, name_of(f, key).chars, "%s", message);
}

bool succeeded(const fields *f, const char *key, gesso_status status, const gesso_error *error) {
    if (status) problem_from(f->exchange->server, &f->exchange->problem, error, name_of(f, key).chars);
    return status == GESSO_OK;
}

void fields_pass_over(fields *f, const char *keys) {
    if (f->read_count < COUNT_OF(f->read)) f->read[f->read_count++] = keys;
}

const json_t *field_value(fields *f, const char *key) {
    fields_pass_over(f, key);
    const json_t *value = json_object_get(f->object, key);
    return is_sound(f) && !json_is_null(value) ? value : NULL;
}

const json_t *field_array(fields *f, const char *key) {
    const json_t *value = field_value(f, key);
    if (value && !json_is_array(value)) refuse(f, key, "must be an array");
    return json_is_array(value) ? value : NULL;
}

// A form's strings have not been checked.
static const char *text_of(const json_t *value) {
    const char *text = json_string_value(value);
    if (!text || strlen(text) != json_string_length(value)) return NULL;
    return is_utf8(text) ? text : NULL;
}

const char *field_text(fields *f, const char *key, const char *usual) {
    const json_t *value = field_value(f, key);
    const char *text = text_of(value);
    if (value && !text) refuse(f, key, json_is_string(value) ? "must be text in UTF-8" : "must be a string");
    return text ? text : usual;
}

const char *field_word(fields *f, const char *key, const char *usual) {
    const char *text = field_text(f, key, "");
    return *text ? text : usual;
}

// NaN if it is none.
static double number_of(const json_t *value) {
    const char *text = text_of(value);
    if (!text) return json_is_number(value) ? json_number_value(value) : NAN;
    char *end;
    const double number = strtod(text, &end);
    return end == text || *end ? NAN : number;
}

// As number_of, with 0 and 1 for the truths.
static double level_of(const json_t *value) {
    if (json_is_boolean(value)) return json_is_true(value);
    const int word = text_of(value) ? place_among(text_of(value), "false|true") : -1;
    return word >= 0 ? word : number_of(value);
}

bool field_truth(fields *f, const char *key, bool usual) {
    const json_t *value = field_value(f, key);
    const double level = value ? level_of(value) : usual;
    if (level == 0 || level == 1) return level == 1;
    refuse(f, key, "must be true or false");
    return usual;
}

double field_number(fields *f, const char *key, double usual, double least, double most) {
    const json_t *value = field_value(f, key);
    const double number = number_of(value);
    if (number >= least && number <= most) return number;
    if (value) refuse(f, key, "must be a number from %g to %g", least, most);
    return usual;
}

// A seed has more digits than a double does.
static bool integer_of(const json_t *value, int64_t *integer) {
    const char *text = text_of(value);
    char *end = NULL;
    errno = 0;
    *integer = text ? strtoll(text, &end, 10) : json_integer_value(value);
    if (text ? end != text && !*end && !errno : json_is_integer(value)) return true;
    const double number = number_of(value);
    const bool is_whole = number == trunc(number) && fabs(number) < 0x1p63;
    if (is_whole) *integer = (int64_t)number;
    return is_whole;
}

int64_t field_integer(fields *f, const char *key, int64_t usual, int64_t least, int64_t most) {
    const json_t *value = field_value(f, key);
    int64_t integer;
    if (integer_of(value, &integer) && integer >= least && integer <= most) return integer;
    if (value) refuse(f, key, "must be a whole number from %" PRId64 " to %" PRId64, least, most);
    return usual;
}

int field_choice(fields *f, const char *key, int usual, const char *choices) {
    const char *word = field_word(f, key, NULL);
    const int place = word ? place_among(word, choices) : -1;
    if (word && place < 0) refuse(f, key, "gesso takes %s, not '%.100s'", choices, word);
    return place < 0 ? usual : place;
}

void field_must_be(fields *f, const char *key, double neutral, const char *lacking) {
    const json_t *value = field_value(f, key);
    if (value && level_of(value) != neutral) refuse(f, key, "gesso has no %s; leave this out", lacking);
}

bool is_empty(const json_t *value) {
    if (json_is_string(value)) return !json_string_length(value) || place_among(json_string_value(value), "none") == 0;
    return !value || json_is_null(value) || (json_is_array(value) && !json_array_size(value)) ||
           (json_is_object(value) && !json_object_size(value));
}

void field_must_be_empty(fields *f, const char *key, const char *lacking) {
    if (!is_empty(field_value(f, key))) refuse(f, key, "gesso has no %s; leave this out", lacking);
}

// place_among takes any case, but a key that differs in its case has not been read.
static bool was_read(const fields *f, const char *key) {
    for (size_t i = 0; i < f->read_count; i++)
        if (place_among(key, f->read[i]) >= 0 && strstr(f->read[i], key)) return true;
    return false;
}

static void for_unknown(const fields *f, void (*tell)(const fields *f, const char *key)) {
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)f->object, key, value) {
        if (is_sound(f) && !json_is_null(value) && !was_read(f, key)) tell(f, key);
    }
}

static void refuse_key(const fields *f, const char *key) {
    refuse(f, key, "there is no such field; /openapi.json lists them");
}

static void warn_of_key(const fields *f, const char *key) {
    job_warn(f->job, "%s is unknown to gesso, and has no effect", name_of(f, key).chars);
}

void fields_refuse_unknown(const fields *f) {
    for_unknown(f, refuse_key);
}

void fields_warn_of_unknown(const fields *f) {
    for_unknown(f, warn_of_key);
}
