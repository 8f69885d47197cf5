#include "gallery.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// Names begin with the time in UTC, such as 20260131-235959-999999, so their order outlives a copy of the folder.
enum { STAMP_LENGTH = 22, MICROSECOND_DIGITS = 6, RANDOM_DIGITS = 8 };

typedef struct {
    char key[STAMP_LENGTH + NAME_MAX + 1]; // its time, and then its name
} listed;

static void write_stamp(char text[STAMP_LENGTH + 1], struct timespec when) {
    struct tm utc = {0};
    gmtime_r(&when.tv_sec, &utc);
    const size_t to_seconds = STAMP_LENGTH - MICROSECOND_DIGITS;
    if (strftime(text, STAMP_LENGTH + 1, "%Y%m%d-%H%M%S-", &utc) != to_seconds) memset(text, '0', STAMP_LENGTH);
    snprintf(text + to_seconds, MICROSECOND_DIGITS + 1, "%06u", (unsigned)(when.tv_nsec / 1000) % 1000000);
}

static bool has_stamp(const char *name) {
    static const char FORM[] = "00000000-000000-000000";
    for (int i = 0; i < STAMP_LENGTH; i++)
        if (FORM[i] == '-' ? name[i] != '-' : name[i] < '0' || name[i] > '9') return false;
    return true;
}

static bool join(const char *folder, const char *name, char path[PATH_BYTES]) {
    return snprintf(path, PATH_BYTES, "%s/%s", folder, name) < PATH_BYTES;
}

gesso_status gallery_check(const char *folder, gesso_error *error) {
    char path[PATH_BYTES];
    gesso_error cause = {.message = "the path is too long"};
    if (join(folder, "picture.png", path) && !gesso_check_writable(path, &cause)) return GESSO_OK;
    return REFUSE(error, GESSO_IO_ERROR, "cannot keep a gallery: %s; give another --gallery, or --no-gallery",
                  cause.message);
}

gesso_status gallery_add(const char *folder, const gesso_image *image, char name[GALLERY_NAME_BYTES],
                         gesso_error *error) {
    char stamp[STAMP_LENGTH + 1], tail[RANDOM_DIGITS + 1], path[PATH_BYTES];
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    write_stamp(stamp, now);
    random_hex(tail, RANDOM_DIGITS);
    snprintf(name, GALLERY_NAME_BYTES, "%s-%s.png", stamp, tail);
    const gesso_status status = join(folder, name, path) ? gesso_image_save(image, path, error)
                                                         : REFUSE(error, GESSO_IO_ERROR, "the path is too long");
    if (status) *name = 0;
    return status;
}

static bool is_picture_name(const char *name) {
    return *name != '.' && !strchr(name, '/') && extension_among(name, "png|jpg|jpeg|webp");
}

bool gallery_path(const char *folder, const char *name, char path[PATH_BYTES]) {
    struct stat file;
    return folder && is_picture_name(name) && join(folder, name, path) && lstat(path, &file) == 0 &&
           S_ISREG(file.st_mode);
}

static json_t *json_escaped(const char *prefix, const char *name) {
    buffer text = {0};
    buffer_printf(&text, "%s", prefix);
    for (const uint8_t *c = (const uint8_t *)name; *c; c++) {
        const bool plain = *c < 0x80 && (isalnum(*c) || strchr("-._", *c));
        buffer_printf(&text, plain ? "%c" : "%%%02X", *c);
    }
    json_t *string = text.failed ? NULL : json_string(text.data);
    buffer_free(&text);
    return string;
}

json_t *gallery_url(const char *name) {
    return json_escaped("/api/v1/gallery/", name);
}

// A picture from elsewhere goes by the time of its file.
static void list_keys(const char *folder, const char *after, buffer *list) {
    DIR *dir = opendir(folder);
    for (const struct dirent *d; dir && (d = readdir(dir));) {
        listed one = {""};
        struct stat file;
        if (!is_picture_name(d->d_name)) continue;
        if (has_stamp(d->d_name))
            memcpy(one.key, d->d_name, STAMP_LENGTH);
        else if (fstatat(dirfd(dir), d->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0)
            write_stamp(one.key, file.st_mtim);
        snprintf(one.key + STAMP_LENGTH, NAME_MAX + 1, "%s", d->d_name);
        if (*one.key && (!after || strcmp(one.key, after) < 0)) buffer_append(list, &one, sizeof one);
    }
    if (dir) closedir(dir);
}

static int newest_first(const void *a, const void *b) {
    return strcmp(((const listed *)b)->key, ((const listed *)a)->key);
}

// NULL for a file that is not a picture after all.
static json_t *describe(const char *folder, const char *name) {
    char path[PATH_BYTES];
    gesso_file_info *file = NULL;
    json_t *picture = NULL;
    if (gallery_path(folder, name, path) && !gesso_identify(path, &file, NULL) && strcmp(file->kind, "picture") == 0)
        picture = json_pack("{s:o, s:o, s:I, s:I, s:o}", "name", json_utf8(name), "url", gallery_url(name), "width",
                            (json_int_t)file->shape[1], "height", (json_int_t)file->shape[0], "parameters",
                            json_utf8(file->parameters));
    gesso_file_info_free(file);
    return picture;
}

json_t *gallery_page(const char *folder, const char *after, int limit) {
    buffer list = {0};
    if (folder) list_keys(folder, after, &list);
    listed *all = (listed *)list.data;
    const size_t count = list.size / sizeof *all;
    if (count) qsort(all, count, sizeof *all, newest_first);
    json_t *pictures = list.failed ? NULL : json_array();
    size_t seen = 0;
    while (seen < count && json_array_size(pictures) < (size_t)limit)
        json_array_append_new(pictures, describe(folder, all[seen++].key + STAMP_LENGTH));
    json_t *next = seen && seen < count ? json_escaped("/api/v1/gallery?after=", all[seen - 1].key) : json_null();
    buffer_free(&list);
    return json_pack("{s:o, s:o}", "pictures", pictures, "next", next);
}
