#include "models/addons/lora_folder.h"

#include "base/file.h"
#include "base/text.h"
#include "formats/addon_folder.h"
#include "formats/checkpoint.h"

#include <strings.h>

static bool is_named(const addon_file *f, const char *name) {
    return same_string(f->name, name) || same_string(f->place, name);
}

static bool is_named_in_any_case(const addon_file *f, const char *name) {
    return strcasecmp(f->name, name) == 0 || strcasecmp(f->place, name) == 0;
}

static bool was_trained_as(const addon_file *f, const char *name) {
    bytes file = {0};
    checkpoint c = {0};
    gesso_error ignored;
    const bool read = ends_with(f->path, ".safetensors") && file_map(f->path, &file, &ignored) &&
                      checkpoint_read(&c, file, f->path, &ignored);
    const char *alias = read ? checkpoint_note(&c, "ss_output_name") : NULL;
    const bool same = alias && same_string(alias, name);
    checkpoint_free(&c);
    file_unmap(file);
    return same;
}

const char *lora_in_folder(const char *folder, const char *name, arena *memory, gesso_error *err) {
    static bool (*const TESTS[])(const addon_file *, const char *) = {is_named, is_named_in_any_case, was_trained_as};
    addon_folder listed;
    char *wanted = arena_copy(memory, name, strlen(name), err);
    if (!wanted || !addon_folder_list(folder, &listed, memory, err)) return NULL;
    for (char *c = wanted; (c = strchr(c, '\\'));) *c = '/';
    cut_weight_extension(wanted);
    for (size_t test = 0; test < COUNT_OF(TESTS); test++)
        for (int i = 0; i < listed.count; i++)
            if (TESTS[test](&listed.files[i], wanted)) return listed.files[i].path;
    error_set(err, GESSO_NOT_FOUND, "there is no LoRA called %.200s in %s", name, folder);
    return NULL;
}
