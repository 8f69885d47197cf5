// Reading a request's fields into a job. A null is a field left out. After the first problem, which names its field,
// the readers change nothing more, so a handler checks once, at the end.
#pragma once

#include "http.h"

typedef struct {
    exchange *exchange;
    job *job; // may be NULL where nothing is kept or warned of
    const json_t *object;
    char prefix[96];       // of its fields' names, such as "controls[0]."
    const char *read[128]; // the keys that have been asked for
    size_t read_count;
} fields;

typedef struct {
    char chars[160];
} field_name;

fields fields_of(exchange *x, job *j);
// The fields of `value`, which is called `key`, or with an index of 0 or more is in an array of that name.
fields fields_within(const fields *f, const char *key, int index, const json_t *value);
field_name name_of(const fields *f, const char *key);
void refuse(const fields *f, const char *key, const char *format, ...) PRINTF_LIKE(3);

// Whether a call of the library went well. If not, that is the request's problem, and the key's, which may be NULL.
bool succeeded(const fields *f, const char *key, gesso_status status, const gesso_error *error);

static inline bool is_sound(const fields *f) {
    return !f->exchange->problem.status;
}

// Numbers and truths may come as strings, as they do in a form. Each gives `usual` where the field is left out.
const json_t *field_value(fields *f, const char *key);
const json_t *field_array(fields *f, const char *key);
const char *field_text(fields *f, const char *key, const char *usual);
// The same, but an empty one is left out too.
const char *field_word(fields *f, const char *key, const char *usual);
bool field_truth(fields *f, const char *key, bool usual);
double field_number(fields *f, const char *key, double usual, double least, double most);
int64_t field_integer(fields *f, const char *key, int64_t usual, int64_t least, int64_t most);
// `choices` have bars between them. Gives the place of one.
int field_choice(fields *f, const char *key, int usual, const char *choices);

// For what gesso has only one way of. `lacking` completes "gesso has no".
void field_must_be(fields *f, const char *key, double neutral, const char *lacking);
void field_must_be_empty(fields *f, const char *key, const char *lacking);
bool is_empty(const json_t *value);

// The keys, with bars between them, have no say in the picture.
void fields_pass_over(fields *f, const char *keys);
// For the keys that nobody has asked for.
void fields_refuse_unknown(const fields *f);
void fields_warn_of_unknown(const fields *f);

// ---- pictures.c ----

// A picture in base64, in a data: URL, or as a form's file. It belongs to the job. NULL if it is left out or empty.
gesso_image *field_picture(fields *f, const char *key);
gesso_image *read_picture(const fields *f, const char *key, const json_t *value);
// Also the job's.
gesso_image *resize_picture(const fields *f, const char *key, const gesso_image *image, int width, int height);
bool has_transparency(const gesso_image *image);
// To within a pixel.
bool has_proportions(const gesso_image *image, int width, int height);
// Keeps the middle of a picture.
void crop_to_proportions(gesso_image *image, int width, int height);

// ---- ordering.c ----

// What the three APIs read alike.
void order_prompts(fields *f);
void order_seed(fields *f);
void order_sampler(fields *f, const char *key, const char *name);
void order_schedule(fields *f, const char *key, const char *name);
void order_hires_upscaler(fields *f, const char *key, const char *name);
// Where the request does not say, as the command line chooses for the job's model.
void order_usual_sampling(fields *f);
// NULL if the name is.
const entry *find_entry(const fields *f, role r, const char *key, const char *name);
// Adds a ControlNet with the library's defaults. NULL after a problem.
gesso_control *order_control(fields *f, const char *key, const char *name);
// Has the library check the order so far. What is wrong is blamed on the key, which may be NULL.
void order_check(const fields *f, const char *key);
void order_check_size(const fields *f, const char *width_key, const char *height_key);
