#include "formats/checkpoint.h"

#include "formats/file_kind.h"
#include "formats/safetensors.h"

#include <string.h>

bool checkpoint_add(checkpoint *c, const char *name, const tensor_view *view, gesso_error *err) {
    if (c->count == MAX_TENSORS) return FAIL(err, GESSO_BAD_FILE, "it holds over a million tensors");
    const named_tensor t = {arena_copy(&c->memory, name, strlen(name), err), *view};
    named_tensor *tensors = t.name ? arena_grow(&c->memory, c->tensors, c->count, sizeof t, err) : NULL;
    if (!tensors || !map_put_name(&c->by_name, &c->memory, t.name, c->count, err)) return false;
    c->tensors = tensors;
    c->tensors[c->count++] = t;
    return true;
}

const named_tensor *checkpoint_find(const checkpoint *c, const char *name) {
    const int index = map_get_name(&c->by_name, name);
    return index == MAP_ABSENT ? NULL : &c->tensors[index];
}

void checkpoint_free(checkpoint *c) {
    arena_free(&c->memory);
    *c = (checkpoint){0};
}

bool checkpoint_read(checkpoint *c, bytes file, const char *path, gesso_error *err) {
    if (file_kind_of(file) != FILE_SAFETENSORS) return refuse_file(file, path, "a safetensors file", err);
    return safetensors_read(c, file, err) || FAIL_WITHIN(err, "%s", path);
}
