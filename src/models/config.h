// Reads a JSON configuration. A key that is absent or null gives the default. The first error sticks, and a value that
// is refused gives the default too, so that it cannot drive a loop or a division.
#pragma once

#include "formats/json.h"

typedef struct {
    json_t *root;
    const char *path;
    bool failed;
    gesso_error *err;
} config;

config config_open(bytes file, const char *path, gesso_error *err);
// Returns whether all went well.
bool config_close(config *c);
void config_refuse(config *c, gesso_status status, const char *key, const char *format, ...) PRINTF_LIKE(4);

json_t *config_get(const config *c, const char *key);
int config_int(config *c, const char *key, int fallback, int low, int high);
double config_number(config *c, const char *key, double fallback, double low, double high);
bool config_flag(config *c, const char *key, bool fallback);
// The index of the value among `choices`, which end with NULL. The first is the default.
int config_choice(config *c, const char *key, const char *const *choices);

// For a key that holds one value for every level of a network, or a list with one for each.
int config_int_at(config *c, const char *key, int level, int fallback, int low, int high);
int config_choice_at(config *c, const char *key, int level, int fallback, const char *const *choices);
bool config_flag_at(config *c, const char *key, int level, bool fallback);
// The same, where a level's entry may itself be a list with one value for each layer.
int config_int_at_layer(config *c, const char *key, int level, int layer, int fallback, int low, int high);
int config_length(config *c, const char *key, int fallback, int limit);

// Refuses settings that gesso does not follow. `expected` is a JSON object with the only value that each may have.
void config_expect(config *c, const char *expected);

#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})
