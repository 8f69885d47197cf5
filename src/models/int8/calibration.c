#include "models/int8/calibration.h"

#include "base/file.h"
#include "base/text.h"
#include "formats/json.h"
#include "models/documents.h"
#include "models/parts.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

enum { TABLE_VERSION = 1, KEY_BYTES = 1024 };

static bool read_ranges(calibration_table *t, const json_t *list, calibrated_layer *l, gesso_error *err) {
    l->inputs = (int64_t)json_array_size(list);
    float *ranges = arena_alloc(&t->memory, l->inputs, sizeof(float), err);
    for (int64_t i = 0; ranges && i < l->inputs; i++) {
        const double range = json_is_number(json_array_get(list, i)) ? json_number_value(json_array_get(list, i)) : -1;
        if (range < 0 || range > FLT_MAX)
            return FAIL(err, GESSO_BAD_FILE, "the ranges of %s must be numbers from 0 up", l->weight);
        ranges[i] = (float)range;
    }
    return (l->smoothing.ranges = ranges);
}

static bool read_layer(calibration_table *t, json_t *entry, calibrated_layer *l, gesso_error *err) {
    const char *part = string_at(entry, "part"), *weight = string_at(entry, "weight"), *key;
    const json_t *ranges = json_object_get(entry, "ranges"), *in_int8 = json_object_get(entry, "int8");
    const json_t *smoothing = json_object_get(entry, "smoothing");
    const double share = json_is_number(smoothing) ? json_number_value(smoothing) : -1;
    if (!*part || !*weight || !ranges || !json_is_boolean(in_int8) || share < 0 || share > 1)
        return FAIL(err, GESSO_BAD_FILE,
                    "layer %d needs a part, a weight, int8 as true or false, a smoothing from 0 to 1, and ranges",
                    t->count + 1);
    if (!part_named(part, &(part_id){0}, err))
        return FAIL(err, GESSO_BAD_FILE, "layer %d: %s", t->count + 1, err->message);
    *l = (calibrated_layer){.smoothing.share = (float)share, .in_int8 = json_is_true(in_int8)};
    return (l->part = arena_format(&t->memory, err, "%s", part)) &&
           (l->weight = arena_format(&t->memory, err, "%s", weight)) && read_ranges(t, ranges, l, err) &&
           (key = arena_format(&t->memory, err, "%s %s", part, weight)) &&
           map_put_name(&t->by_name, &t->memory, key, t->count++, err);
}

static bool read_table(calibration_table *t, const json_t *root, gesso_error *err) {
    const json_int_t version = json_integer_value(json_object_get(root, "gesso_calibration"));
    const json_t *layers = json_object_get(root, "layers");
    if (version > TABLE_VERSION) return FAIL(err, GESSO_UNSUPPORTED, "the table is from a later gesso");
    if (version < 1 || !json_array_size(layers))
        return FAIL(err, GESSO_BAD_FILE, "this is not a calibration table of gesso's");
    bool ok = (t->layers = arena_alloc(&t->memory, json_array_size(layers), sizeof *t->layers, err));
    for (size_t i = 0; ok && i < json_array_size(layers); i++)
        ok = read_layer(t, json_array_get(layers, i), &t->layers[i], err);
    return ok;
}

bool calibration_read(calibration_table *t, const char *path, gesso_error *err) {
    bytes file;
    if (!(t->path = arena_format(&t->memory, err, "%s", path)) || !file_map(path, &file, err)) return false;
    t->checksum = XXH3_64bits(file.data, file.size);
    json_t *root = json_read_object(file, path, err);
    const bool ok = root && (read_table(t, root, err) || FAIL_WITHIN(err, "%s", path));
    json_decref(root);
    file_unmap(file);
    return ok;
}

void calibration_free(calibration_table *t) {
    arena_free(&t->memory);
}

const calibrated_layer *calibration_find(const calibration_table *t, const char *part, const char *weight) {
    char key[KEY_BYTES];
    snprintf(key, sizeof key, "%s %s", part, weight);
    const int index = map_get_name(&t->by_name, key);
    return index == MAP_ABSENT ? NULL : &t->layers[index];
}

static bool append_layer(const calibrated_layer *l, text *out, gesso_error *err) {
    json_t *ranges = json_array();
    for (int64_t i = 0; i < l->inputs; i++) json_push(&ranges, json_real(l->smoothing.ranges[i]));
    json_t *entry = json_pack("{s:s, s:s, s:b, s:f, s:f}", "part", l->part, "weight", l->weight, "int8", l->in_int8,
                              "error", l->error, "smoothing", (double)l->smoothing.share);
    json_put(&entry, "ranges", ranges);
    char *line = entry ? json_print(entry, JSON_REAL_PRECISION(4)) : NULL;
    const bool ok = line;
    if (ok) text_printf(out, "%s", line);
    free(line);
    json_decref(entry);
    return ok || FAIL_MEMORY(err);
}

// A line for each layer, so that an editor can find and change one.
bool calibration_write(const calibrated_layer *layers, int count, const char *path, gesso_error *err) {
    text out = {0};
    bool ok = true;
    text_printf(&out, "{\"gesso_calibration\": %d, \"layers\": [\n", TABLE_VERSION);
    for (int i = 0; ok && i < count; i++) {
        ok = append_layer(&layers[i], &out, err);
        text_printf(&out, i + 1 < count ? ",\n" : "\n]}\n");
    }
    ok = ok && text_finish(&out, err) && file_write(path, out.chars, out.length, err);
    text_free(&out);
    return ok;
}
