// A1111's "parameters" text, which pictures carry and people paste:
//
//     the prompt, on any number of lines
//     Negative prompt: likewise, if there is one
//     Steps: 20, Sampler: Euler a, Lora hashes: "a value with a comma, colon or line break is a JSON string"
#pragma once

#include "base/arena.h"
#include "base/text.h"

// All of it is valid UTF-8.
typedef struct {
    const char *prompt, *negative_prompt; // never NULL
    gesso_setting *settings;              // in the text's order; none if its last line has fewer than three
    int count;
    arena memory;
} parameters;

// Any text can be read, so this fails only for want of memory. Free the result either way.
bool parameters_read(const char *source, parameters *p, gesso_error *err);
// The value of the last setting with this key, or NULL.
const char *parameters_get(const parameters *p, const char *key);
void parameters_free(parameters *p);

// To write, begin with the prompts, and add at least three settings. A key is two or more letters, digits, spaces,
// hyphens and slashes, and starts with a letter or a digit.
//
// Values read back exactly. Prompts do too, but for two things that change no token: white space at the ends of lines
// is lost, and a line that would be taken for the start of the negative prompt gets a small first letter.
typedef struct {
    text *out;
    int count;
} parameters_writer;

parameters_writer parameters_begin(text *out, const char *prompt, const char *negative_prompt);
void parameters_add(parameters_writer *w, const char *key, const char *value);
void parameters_add_integer(parameters_writer *w, const char *key, int64_t value);
void parameters_add_number(parameters_writer *w, const char *key, float value);

typedef struct {
    char chars[40];
} number_label;

// As Python prints it, with the fewest digits that read back as the same number.
number_label label_number(float value);
number_label label_double(double value);
