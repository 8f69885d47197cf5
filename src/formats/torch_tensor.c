#include "formats/torch_tensor.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_KEY_BYTES = 255, MAX_WRAPPERS = 8 };

typedef struct {
    const char *storage, *name; // newer types have no storage class, and are named beside an untyped one
    int size;
    dtype type;
} torch_type;

static const torch_type TYPES[] = {
    {"FloatStorage", "float32", 4, DTYPE_F32},
    {"HalfStorage", "float16", 2, DTYPE_F16},
    {"BFloat16Storage", "bfloat16", 2, DTYPE_BF16},
    {"DoubleStorage", "float64", 8, DTYPE_F64},
    {"LongStorage", "int64", 8, DTYPE_I64},
    {"IntStorage", "int32", 4, DTYPE_I32},
    {"CharStorage", "int8", 1, DTYPE_I8},
    {"BoolStorage", "bool", 1, DTYPE_BOOL},
    {NULL, "float8_e4m3fn", 1, DTYPE_F8_E4M3},
    {NULL, "float8_e5m2", 1, DTYPE_F8_E5M2},
    {NULL, "float8_e4m3fnuz", 1, DTYPE_F8_E4M3_FNUZ},
    {NULL, "float8_e5m2fnuz", 1, DTYPE_F8_E5M2_FNUZ},
    {"ShortStorage", "int16", 2},
    {"ByteStorage", "uint8", 1},
    {"UntypedStorage", "uint8", 1},
    {"_UntypedStorage", "uint8", 1},
    {"ComplexFloatStorage", "complex64", 8},
    {"ComplexDoubleStorage", "complex128", 16},
    {"QInt8Storage", "qint8", 1},
    {"QUInt8Storage", "quint8", 1},
    {"QInt32Storage", "qint32", 4},
    {"QUInt4x2Storage", "quint4x2", 1},
    {"QUInt2x4Storage", "quint2x4", 1},
};

static const torch_type *find_type(bytes name) {
    for (const torch_type *t = TYPES; t < TYPES + COUNT_OF(TYPES); t++)
        if (bytes_are(name, t->name) || (t->storage && bytes_are(name, t->storage))) return t;
    return NULL;
}

// -1 unless it is a size that cannot overflow when it is turned into bytes.
static int64_t size_of(const pickled *v) {
    return pickled_is(v, PICKLE_INTEGER) && v->integer >= 0 && v->integer < (int64_t)1 << 56 ? v->integer : -1;
}

typedef struct {
    char type[64], key[MAX_KEY_BYTES + 1];
    long long count;
} storage_id;

static bool copy_text(char *to, size_t room, const pickled *v, pickle_kind kind) {
    if (!pickled_is(v, kind)) return false;
    snprintf(to, room, "%.*s", (int)min64((int64_t)v->text.size, (int64_t)room), (const char *)v->text.data);
    return v->text.size < room;
}

// The tuple ('storage', class, key, device, count, ...); protocol 0 has it as Python prints it.
static bool read_id(const pickled *v, storage_id *id) {
    char printed[512], digits[16];
    if (copy_text(printed, sizeof printed, v, PICKLE_STRING)) {
        if (sscanf(printed, "('storage', <class '%63[^']'>, '%255[^']', '%*[^']', %15[0-9]", id->type, id->key,
                   digits) != 3)
            return false;
        const char *dot = strrchr(id->type, '.');
        if (dot) memmove(id->type, dot + 1, strlen(dot));
        id->count = strtoll(digits, NULL, 10);
        return true;
    }
    id->count = size_of(pickled_item(v, 4));
    return pickled_is_string(pickled_item(v, 0), "storage") && id->count >= 0 &&
           copy_text(id->type, sizeof id->type, pickled_item(v, 1), PICKLE_GLOBAL) &&
           copy_text(id->key, sizeof id->key, pickled_item(v, 2), PICKLE_STRING);
}

static bool add_storage(torch_storages *s, const storage_id *id, arena *memory, gesso_error *err) {
    const torch_type *t = find_type((bytes){(const uint8_t *)id->type, strlen(id->type)});
    const torch_storage storage = {arena_format(memory, err, "%s", id->key),
                                   t ? t->name : arena_format(memory, err, "%s", id->type), t ? t->type : DTYPE_NONE,
                                   t ? t->size : 0, t ? id->count * t->size : 0};
    if (!storage.key || !storage.type_name) return false;
    if (!(s->items = arena_grow(memory, s->items, s->count, sizeof storage, err))) return false;
    s->items[s->count] = storage;
    return map_put_name(&s->by_key, memory, storage.key, s->count++, err);
}

// Marks each reference with its storage's number, from 1. The older layout also refers to modules' source code.
bool torch_list_storages(torch_storages *s, const pickle *p, arena *memory, gesso_error *err) {
    for (int i = 0; i < p->persistent->count; i++) {
        pickled *reference = p->persistent->items[i];
        storage_id id;
        if (!read_id(reference->arguments, &id)) continue;
        if (map_get_name(&s->by_key, id.key) == MAP_ABSENT && !add_storage(s, &id, memory, err)) return false;
        reference->mark = 1 + map_get_name(&s->by_key, id.key);
    }
    return true;
}

torch_storage *torch_find_storage(const torch_storages *s, const pickled *key) {
    const int index = pickled_is(key, PICKLE_STRING) ? map_get(&s->by_key, key->text.data, key->text.size) : MAP_ABSENT;
    return index == MAP_ABSENT ? NULL : &s->items[index];
}

typedef struct {
    const pickled *callee, *arguments;
} call;

static call call_of(const pickled *v) {
    return pickled_is(v, PICKLE_CALL) ? (call){v->callee, v->arguments} : (call){0};
}

static bool calls(call c, const char *name) {
    return pickled_is_global(c.callee, "torch._utils", name);
}

// Looks through parameters, subclasses and tensors with attributes.
static call unwrap(const pickled *v) {
    call c = call_of(v);
    for (int depth = 0; depth < MAX_WRAPPERS; depth++) {
        if (calls(c, "_rebuild_parameter") || calls(c, "_rebuild_parameter_with_state") ||
            calls(c, "_rebuild_device_tensor_from_cpu_tensor") ||
            pickled_is_global(c.callee, "torch.nn.parameter", "Parameter"))
            c = call_of(pickled_item(c.arguments, 0));
        else if (pickled_is_global(c.callee, "torch._tensor", "_rebuild_from_type_v2") ||
                 pickled_is_global(c.callee, "torch._tensor", "_rebuild_from_type") ||
                 pickled_is_global(c.callee, "torch.tensor", "_rebuild_from_type"))
            c = (call){pickled_item(c.arguments, 0), pickled_item(c.arguments, 2)};
        else
            break;
    }
    return c;
}

bool torch_is_tensor(const pickled *v) {
    const pickled *callee = unwrap(v).callee;
    return pickled_is(callee, PICKLE_GLOBAL) && bytes_are(callee->module, "torch._utils") &&
           bytes_start_with(callee->text, "_rebuild_");
}

static bool read_sizes(const pickled *list, int rank, int64_t *sizes) {
    if (!pickled_is(list, PICKLE_LIST) || list->count != rank) return false;
    for (int axis = 0; axis < rank; axis++)
        if ((sizes[axis] = size_of(list->items[axis])) < 0) return false;
    return true;
}

// How many elements lie from the first to the last, as a double so that it cannot overflow.
static double span_of(const shape *s, const int64_t *strides) {
    double span = 1;
    for (int axis = 0; axis < s->rank; axis++) span += (double)(s->dims[axis] - 1) * (double)strides[axis];
    return shape_count(s) ? span : 0;
}

static bool is_negated(const pickled *flags) {
    for (int i = 0; pickled_is(flags, PICKLE_DICT) && i < flags->count && i < 4; i += 2)
        if (pickled_is_string(flags->items[i], "neg")) return size_of(flags->items[i + 1]) > 0;
    return false;
}

static bool foreign_named(tensor_view *view, bytes name, arena *memory, gesso_error *err) {
    char label[64];
    snprintf(label, sizeof label, "%.*s", (int)min64((int64_t)name.size, sizeof label), (const char *)name.data);
    return tensor_foreign(view, label, memory, err);
}

static bool refuse_description(gesso_error *err) {
    return FAIL(err, GESSO_BAD_FILE, "its description is damaged");
}

static bool place_tensor(tensor_view *view, const torch_storage *storage, int64_t offset, const int64_t *strides,
                         arena *memory, gesso_error *err) {
    const tensor_type type = view->type;
    const int size = dtype_size(type.dtype);
    const double span = span_of(&type.shape, strides);
    if (!storage->data && !storage->deferred)
        return FAIL(err, GESSO_BAD_FILE, "its storage is missing from the file, or too short");
    if (span == 0) offset = 0;
    if (((double)offset + span) * size > (double)storage->size)
        return FAIL(err, GESSO_BAD_FILE, "it reaches beyond its storage");
    tensor_view base = {{type.dtype, LAYOUT_DEFERRED, SHAPE((int64_t)span)}, storage->deferred, offset};
    if (storage->deferred)
        storage->deferred->tensors++;
    else
        base = (tensor_view){{type.dtype, LAYOUT_PLAIN, base.type.shape}, (void *)(storage->data + offset * size)};
    return tensor_strided(view, &base, &type.shape, strides, memory, err);
}

// The arguments are (storage, offset, sizes, strides, requires_grad, hooks, [type, in version 3,] flags).
bool torch_rebuild_tensor(const pickled *v, const torch_storages *s, tensor_view *view, arena *memory,
                          gesso_error *err) {
    const call c = unwrap(v);
    const bool typed = calls(c, "_rebuild_tensor_v3");
    *view = (tensor_view){0};
    if (!c.callee) return refuse_description(err);
    if (!typed && !calls(c, "_rebuild_tensor_v2") && !calls(c, "_rebuild_tensor")) {
        const size_t skipped = strlen("_rebuild_"); // which leaves such as "sparse_tensor"
        return foreign_named(view, (bytes){c.callee->text.data + skipped, c.callee->text.size - skipped}, memory, err);
    }
    const pickled *reference = pickled_item(c.arguments, 0), *dims = pickled_item(c.arguments, 2);
    const pickled *type_name = pickled_item(c.arguments, 6);
    if (!pickled_is(reference, PICKLE_PERSISTENT) || !reference->mark || !pickled_is(dims, PICKLE_LIST) ||
        (typed && !pickled_is(type_name, PICKLE_GLOBAL)))
        return refuse_description(err);
    if (dims->count > MAX_RANK) return tensor_foreign(view, "tensor of over 8 axes", memory, err);

    // Before PyTorch 0.4, a storage could be a part of another: (key, offset, count).
    const pickled *part = pickled_item(pickled_item(reference->arguments, 5), 1);
    const int64_t offset = size_of(pickled_item(c.arguments, 1)), part_offset = part ? size_of(part) : 0;
    int64_t strides[MAX_RANK];
    shape *sizes = &view->type.shape;
    sizes->rank = dims->count;
    if (offset < 0 || part_offset < 0 || !read_sizes(dims, sizes->rank, sizes->dims) || !shape_is_sane(sizes) ||
        !read_sizes(pickled_item(c.arguments, 3), sizes->rank, strides))
        return refuse_description(err);

    const torch_storage *storage = &s->items[reference->mark - 1];
    const torch_type *named = typed ? find_type(type_name->text) : NULL;
    view->type.dtype = !typed ? storage->type : named ? named->type : DTYPE_NONE;
    if (!present(view))
        return typed ? foreign_named(view, type_name->text, memory, err)
                     : tensor_foreign(view, storage->type_name, memory, err);
    if (is_negated(pickled_item(c.arguments, typed ? 7 : 6))) return tensor_foreign(view, "negated view", memory, err);
    return place_tensor(view, storage, part_offset + offset, strides, memory, err);
}
