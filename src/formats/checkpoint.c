#include "formats/checkpoint.h"

#include "base/file.h"
#include "formats/file_kind.h"
#include "formats/gguf.h"
#include "formats/pytorch.h"
#include "formats/safetensors.h"

#include <inttypes.h>
#include <string.h>

bool checkpoint_add(checkpoint *c, const char *name, const tensor_view *view, gesso_error *err) {
    const int earlier = map_get_name(&c->by_name, name);
    if (earlier != MAP_ABSENT) {
        c->tensors[earlier].view = *view;
        return true;
    }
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

bool checkpoint_add_note(checkpoint *c, const char *key, const char *value, gesso_error *err) {
    const note n = {arena_copy(&c->memory, key, strlen(key), err), arena_copy(&c->memory, value, strlen(value), err)};
    if (!n.key || !n.value) return false;
    const int earlier = map_get_name(&c->by_key, key);
    if (earlier != MAP_ABSENT) {
        c->notes[earlier] = n;
        return true;
    }
    note *notes = arena_grow(&c->memory, c->notes, c->note_count, sizeof n, err);
    if (!notes || !map_put_name(&c->by_key, &c->memory, n.key, c->note_count, err)) return false;
    c->notes = notes;
    c->notes[c->note_count++] = n;
    return true;
}

const char *checkpoint_note(const checkpoint *c, const char *key) {
    const int index = map_get_name(&c->by_key, key);
    return index == MAP_ABSENT ? NULL : c->notes[index].value;
}

void checkpoint_adopt(checkpoint *c, deferred_bytes *d, size_t size) {
    *d = (deferred_bytes){d->make, .size = size, .tensors = 1, .next = c->deferred, .lock = PTHREAD_MUTEX_INITIALIZER};
    c->deferred = d;
}

void checkpoint_free(checkpoint *c) {
    for (deferred_bytes *d = c->deferred; d; d = d->next) deferred_free(d);
    arena_free(&c->memory);
    *c = (checkpoint){0};
}

bool refuse_cut_off(bytes file, uint64_t needed, gesso_error *err) {
    return FAIL(err, GESSO_BAD_FILE, "the file is cut off: it has %zu bytes, but needs %" PRIu64 ". Download it again",
                file.size, needed);
}

void evict_now_and_then(bytes file, int touches) {
    if (touches % 16 == 15) file_evict(file.data, file.size);
}

bool checkpoint_read(checkpoint *c, bytes file, const char *path, gesso_error *err) {
    bool ok;
    switch (file_kind_of(file)) {
    case FILE_SAFETENSORS: ok = safetensors_read(c, file, err); break;
    case FILE_ZIP: ok = pytorch_read_zip(c, file, err); break;
    case FILE_PICKLE: ok = pytorch_read_older(c, file, err); break;
    case FILE_GGUF: ok = gguf_read(c, file, err); break;
    default: return refuse_file(file, path, "a safetensors, PyTorch or GGUF file", err);
    }
    return ok || FAIL_WITHIN(err, "%s", path);
}
