// What the library lists, as JSON arrays.
#include "catalog.h"

typedef struct {
    json_t *list;
    json_t *(*describe)(const char *name, const char *path);
} addon_listing;

static void add_addon(void *user, const char *name, const char *path) {
    const addon_listing *l = user;
    json_array_append_new(l->list, l->describe(name, path));
}

json_t *list_addons(const char *folder, json_t *(*describe)(const char *name, const char *path)) {
    addon_listing l = {json_array(), describe};
    if (folder) gesso_addons_list(folder, add_addon, &l, NULL); // a folder that has gone is empty
    return l.list;
}

json_t *lora_name(const char *name, const char *path) {
    return json_utf8(name);
}

json_t *embedding_word(const char *name, const char *path) {
    return json_utf8(without_folders(name));
}

json_t *list_choices(bool (*get)(size_t index, gesso_choice *choice), json_t *(*describe)(const gesso_choice *c)) {
    json_t *list = json_array();
    gesso_choice c = {sizeof c};
    for (size_t i = 0; get(i, &c); i++) json_array_append_new(list, describe(&c));
    return list;
}
