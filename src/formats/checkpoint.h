// Named tensors in mapped files, whatever their container.
#pragma once

#include "base/map.h"
#include "base/tensor_source.h"
#include "formats/limits.h"

typedef struct {
    const char *name;
    tensor_view view; // DTYPE_NONE for a number type that gesso does not read; see tensor_type_name
} named_tensor;

typedef struct {
    const char *key, *value;
} note;

// A zeroed checkpoint is an empty one. It does not own the files. A view may be copied, reshaped and cut into rows,
// and is valid until the checkpoint that read it is freed.
typedef struct {
    named_tensor *tensors;
    int count;
    map by_name;
    note *notes; // safetensors' and GGUF's metadata, and a PyTorch file's numbers and strings, such as global_step
    int note_count;
    map by_key;
    const char *container; // such as "safetensors"; of the last file read
    deferred_bytes *deferred;
    arena memory;
} checkpoint;

// A later tensor or note replaces an earlier one of the same name.
bool checkpoint_add(checkpoint *c, const char *name, const tensor_view *view, gesso_error *err);
const named_tensor *checkpoint_find(const checkpoint *c, const char *name);
bool checkpoint_add_note(checkpoint *c, const char *key, const char *value, gesso_error *err);
// NULL if there is none.
const char *checkpoint_note(const checkpoint *c, const char *key);
// Readies one tensor's bytes, of which only `make` is set, and frees them with the checkpoint.
void checkpoint_adopt(checkpoint *c, deferred_bytes *d, size_t size);
void checkpoint_free(checkpoint *c);

// Adds the tensors and notes of a weight file, whose container is told from the content. Reads none of the values.
// `file` must be mapped, because the pages that this touches are evicted.
bool checkpoint_read(checkpoint *c, bytes file, const char *path, gesso_error *err);

// For the readers.
bool refuse_cut_off(bytes file, uint64_t needed, gesso_error *err);
// Each touch of a mapped file makes the pages around it resident, which adds up where headers lie between tensors.
void evict_now_and_then(bytes file, int touches);
