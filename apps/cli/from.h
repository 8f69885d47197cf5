// What the readers of a parameters text's keys share.
#pragma once

#include "cli.h"

typedef struct {
    settings *settings;
    const gesso_parameters *text;
    bool is_ours;
} origin;

// Returns whether the value is honoured.
typedef bool key_reader(const origin *o, const char *flag, const char *value);

typedef struct {
    const char *key;
    key_reader *read;
    const char *flag;
} known_key;

key_reader as_it_is, no_effect;
// A model of this name in the current folder. A1111's hash may follow the name, in brackets.
bool find_model(const char *name, file_name *path);

// ---- from_pictures.c ----

// NULL unless the key concerns the pictures that go in, the hires fix, the refiner or a ControlNet.
const known_key *find_picture_key(const char *key);
// Comes before the keys.
void repeat_controls(const origin *o);
void note_missing_pictures(const origin *o);
