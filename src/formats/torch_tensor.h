// Recognises PyTorch's storages and tensors in a pickle.
#pragma once

#include "base/map.h"
#include "base/tensor_source.h"
#include "formats/pickle.h"

typedef struct {
    const char *key, *type_name;
    dtype type;       // DTYPE_NONE if gesso does not read it
    int element_size; // 0 if even that is unknown
    uint64_t size;    // in bytes
    // Where the container keeps it: in one of these, or neither if it is missing.
    const uint8_t *data;
    deferred_bytes *deferred;
} torch_storage;

typedef struct {
    torch_storage *items;
    int count;
    map by_key;
} torch_storages;

// Fills in a zeroed list with all that the pickle refers to, used or not.
bool torch_list_storages(torch_storages *s, const pickle *p, arena *memory, gesso_error *err);
torch_storage *torch_find_storage(const torch_storages *s, const pickled *key);

bool torch_is_tensor(const pickled *v);
// What the view points at is put in `memory`.
bool torch_rebuild_tensor(const pickled *v, const torch_storages *s, tensor_view *view, arena *memory,
                          gesso_error *err);
