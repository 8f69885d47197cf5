// Changes one value of the first JSON object in the input.
#include "mutator.h"

#include <jansson.h>
#include <string.h>

static const char *const AWKWARD[] = {
    "0.0",  "0.5",   "-0.5",   "1e-30",   "1e30",     "-1e30",    "1e308",
    "true", "false", "null",   "\"\"",    "\"%n%s\"", "\"../a\"", "[]",
    "{}",   "[0]",   "[1, 1]", "[-1, 2]", "[[1]]",    "[null]",   "[1, 2, 3, 4, 5, 6, 7, 8, 9]"};

static json_t *any_of(const json_t *list) {
    return json_array_get(list, below(json_array_size(list)));
}

// NULL for an empty object.
static const char *any_key(json_t *object) {
    void *at = json_object_iter(object);
    for (size_t skipped = below(json_object_size(object)); skipped--;) at = json_object_iter_next(object, at);
    return json_object_iter_key(at);
}

static json_t *any_child(json_t *parent) {
    return json_is_object(parent) ? json_object_get(parent, any_key(parent)) : any_of(parent);
}

static json_t *any_container(json_t *root) {
    for (json_t *child; below(8) && (child = any_child(root)) && (json_is_object(child) || json_is_array(child));)
        root = child;
    return root;
}

static json_t *changed_string(const json_t *old) {
    uint8_t chars[256];
    const size_t length = strnlen(json_string_value(old), sizeof chars);
    memcpy(chars, json_string_value(old), length);
    return json_stringn((const char *)chars, LLVMFuzzerMutate(chars, length, sizeof chars));
}

static json_t *new_value(json_t *root, const json_t *old) {
    const size_t choice = below(8);
    if (choice == 0) return json_deep_copy(any_child(any_container(root)));
    if (choice == 1 || (choice < 4 && json_is_string(old))) return json_string(known_word());
    if (choice < 6 && json_is_string(old)) return changed_string(old);
    if (choice < 4 && json_is_integer(old)) return json_integer((int32_t)json_integer_value(old) + (long)below(9) - 4);
    if (choice < 7) return json_integer(awkward_integer());
    return json_loads(AWKWARD[below(sizeof AWKWARD / sizeof *AWKWARD)], JSON_DECODE_ANY, NULL);
}

static void change_object(json_t *root, json_t *object) {
    const size_t choice = below(8);
    const char *key = choice < 2 ? known_word() : any_key(object);
    if (choice == 2)
        json_object_del(object, key);
    else
        json_object_set_new(object, key, new_value(root, json_object_get(object, key)));
}

static void change_list(json_t *root, json_t *list) {
    const size_t choice = below(8), index = below(json_array_size(list));
    if (choice == 0)
        json_array_remove(list, index);
    else if (choice == 1)
        json_array_insert_new(list, index, json_deep_copy(any_of(list)));
    else
        json_array_set_new(list, index, new_value(root, json_array_get(list, index)));
}

size_t change_value(uint8_t *data, size_t size, size_t max_size) {
    char *start = memchr(data, '{', size), *const end = (char *)data + size;
    json_error_t place;
    json_t *root = start ? json_loadb(start, end - start, JSON_DISABLE_EOF_CHECK, &place) : NULL;
    if (!root) return 0;
    json_t *container = any_container(root);
    (json_is_object(container) ? change_object : change_list)(root, container);
    char *printed = json_dumps(root, JSON_COMPACT);
    const size_t length = printed ? strlen(printed) : max_size, new_size = size - place.position + length;
    const int fits = printed && new_size <= max_size;
    if (fits) {
        memmove(start + length, start + place.position, end - start - place.position);
        memcpy(start, printed, length); // NOLINT(bugprone-not-null-terminated-result): the input is no string
    }
    free(printed);
    json_decref(root);
    return fits ? new_size : 0;
}
