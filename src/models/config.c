#include "models/config.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

config config_open(bytes file, const char *path, gesso_error *err) {
    json_t *root = json_read_object(file, path, err);
    return (config){root, path, !root, err};
}

bool config_close(config *c) {
    json_decref(c->root);
    return !c->failed;
}

void config_refuse(config *c, gesso_status status, const char *key, const char *format, ...) {
    if (c->failed) return;
    c->failed = true;
    char problem[512], value[128] = "";
    va_list args;
    va_start(args, format);
    vsnprintf(problem, sizeof problem, format, args);
    va_end(args);
    if (config_get(c, key)) json_dumpb(config_get(c, key), value, sizeof value - 1, JSON_ENCODE_ANY);
    error_set(c->err, status, "%s: %s%s%s, but %s", c->path, key, *value ? " is " : " is not set", value, problem);
}

json_t *config_get(const config *c, const char *key) {
    json_t *value = json_object_get(c->root, key);
    return json_is_null(value) ? NULL : value;
}

static const json_t *value_at(config *c, const char *key, int level) {
    const json_t *value = config_get(c, key);
    if (!json_is_array(value) || level < 0) return value;
    if ((size_t)level >= json_array_size(value))
        config_refuse(c, GESSO_BAD_FILE, key, "it needs an entry for each level");
    return json_array_get(value, level);
}

int config_int_at_layer(config *c, const char *key, int level, int layer, int fallback, int low, int high) {
    const json_t *value = value_at(c, key, level);
    if (layer >= 0 && json_array_get(value, layer)) value = json_array_get(value, layer);
    if (!value) return fallback;
    const double x = json_number_value(value);
    if (json_is_number(value) && x >= low && x <= high && x == (int)x) return (int)x;
    config_refuse(c, GESSO_BAD_FILE, key, "gesso needs whole numbers from %d to %d", low, high);
    return fallback;
}

int config_int_at(config *c, const char *key, int level, int fallback, int low, int high) {
    return config_int_at_layer(c, key, level, -1, fallback, low, high);
}

int config_int(config *c, const char *key, int fallback, int low, int high) {
    return config_int_at(c, key, -1, fallback, low, high);
}

double config_number(config *c, const char *key, double fallback, double low, double high) {
    const json_t *value = config_get(c, key);
    if (!value) return fallback;
    const double x = json_number_value(value);
    if (json_is_number(value) && x >= low && x <= high) return x;
    config_refuse(c, GESSO_BAD_FILE, key, "gesso needs a number from %g to %g", low, high);
    return fallback;
}

bool config_flag_at(config *c, const char *key, int level, bool fallback) {
    const json_t *value = value_at(c, key, level);
    if (value && !json_is_boolean(value)) config_refuse(c, GESSO_BAD_FILE, key, "gesso needs true or false");
    return value ? json_is_true(value) : fallback;
}

bool config_flag(config *c, const char *key, bool fallback) {
    return config_flag_at(c, key, -1, fallback);
}

int config_choice_at(config *c, const char *key, int level, int fallback, const char *const *choices) {
    const json_t *value = value_at(c, key, level);
    if (!value) return fallback;
    char known[256] = "";
    for (int i = 0; choices[i]; i++) {
        if (json_is_string(value) && same_string(json_string_value(value), choices[i])) return i;
        list_word(known, sizeof known, choices[i]);
    }
    config_refuse(c, GESSO_UNSUPPORTED, key, "gesso supports only %s", known);
    return fallback;
}

int config_choice(config *c, const char *key, const char *const *choices) {
    return config_choice_at(c, key, -1, 0, choices);
}

int config_length(config *c, const char *key, int fallback, int limit) {
    const json_t *value = config_get(c, key);
    if (!value) return fallback;
    const size_t length = json_array_size(value);
    if (length >= 1 && length <= (size_t)limit) return (int)length;
    config_refuse(c, GESSO_BAD_FILE, key, "gesso needs a list of 1 to %d entries", limit);
    return fallback;
}

static bool means(const json_t *value, const json_t *wanted) {
    if (json_is_number(value) && json_is_number(wanted)) return json_number_value(value) == json_number_value(wanted);
    if (!json_is_array(value)) return json_equal(value, wanted);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_equal(json_array_get(value, i), wanted)) return false;
    return true;
}

void config_expect(config *c, const char *expected) {
    json_t *settings = json_literal(expected), *wanted;
    if (!settings && !c->failed) {
        (void)FAIL_MEMORY(c->err);
        c->failed = true;
    }
    const char *key;
    json_object_foreach(settings, key, wanted) {
        if (config_get(c, key) && !means(config_get(c, key), wanted))
            config_refuse(c, GESSO_UNSUPPORTED, key, "gesso does not support that");
    }
    json_decref(settings);
}
