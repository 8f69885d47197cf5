// A line is a fingerprint in hexadecimal, the picture's size in bytes, and its path.
#include "journal.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define JOURNAL_NAME ".gesso-finished"

static int64_t size_of(const char *path) {
    struct stat found;
    return stat(path, &found) == 0 ? found.st_size : -1;
}

static label key_of(uint64_t fingerprint) {
    label key;
    snprintf(key.chars, sizeof key.chars, "%016" PRIx64, fingerprint);
    return key;
}

// So that what is added next does not run on from it.
static void end_last_line(FILE *file) {
    fseek(file, 0, SEEK_END);
    fputc('\n', file);
    fflush(file);
}

// A later line for the same path replaces an earlier one, and a line that was cut short matches no file.
static json_t *read_fingerprints_by_path(FILE *file) {
    json_t *by_path = must(json_object());
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, file) > 0;) {
        char *end;
        const uint64_t fingerprint = strtoull(line, &end, 16);
        const int64_t size = strtoll(end, &end, 10);
        if (!strchr(line, '\n')) end_last_line(file);
        if (*end++ != ' ') continue;
        end[strcspn(end, "\n")] = 0;
        if (size == size_of(end))
            json_object_set_new_nocheck(by_path, end, json_string(key_of(fingerprint).chars));
        else
            json_object_del(by_path, end);
    }
    free(line);
    return by_path;
}

journal journal_open(const char *picture) {
    const char *slash = strrchr(picture, '/');
    char path[PATH_BYTES + sizeof JOURNAL_NAME];
    snprintf(path, sizeof path, "%.*s" JOURNAL_NAME, slash ? (int)(slash + 1 - picture) : 0, picture);
    const journal j = {fopen(path, "a+"), must(json_object())};
    if (!j.file || fseek(j.file, 0, SEEK_SET) != 0) quit(EXIT_FAILED, "cannot write %s: %s", path, strerror(errno));
    json_t *by_path = read_fingerprints_by_path(j.file), *key;
    const char *name;
    json_object_foreach(by_path, name, key) {
        const char *fingerprint = json_string_value(key);
        if (!json_object_get(j.finished, fingerprint)) json_object_set_new(j.finished, fingerprint, json_array());
        json_array_append_new(json_object_get(j.finished, fingerprint), json_string_nocheck(name));
    }
    json_decref(by_path);
    return j;
}

bool journal_claim(journal *j, uint64_t fingerprint, file_name *path) {
    json_t *paths = json_object_get(j->finished, key_of(fingerprint).chars);
    if (!json_array_size(paths)) return false;
    snprintf(path->chars, sizeof path->chars, "%s", json_string_value(json_array_get(paths, 0)));
    json_array_remove(paths, 0);
    return true;
}

void journal_add(journal *j, uint64_t fingerprint, const char *path) {
    if (fprintf(j->file, "%s %" PRId64 " %s\n", key_of(fingerprint).chars, size_of(path), path) < 0 || fflush(j->file))
        quit(EXIT_FAILED, "cannot write " JOURNAL_NAME " beside %s: %s", path, strerror(errno));
}

void journal_close(journal *j) {
    fclose(j->file);
    json_decref(j->finished);
}
