#include "formats/pytorch.h"

#include "base/file.h"
#include "formats/state_dict.h"
#include "formats/zip.h"

#include <inttypes.h>

#define PICKLE_NAME "data.pkl"
// The first pickle of the older layout holds this number, in binary or in decimal.
#define MAGIC_BINARY "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
#define MAGIC_DECIMAL "119547037146038801333356"

typedef struct {
    checkpoint *c;
    bytes file;
    pickle objects;
    torch_storages storages;
    arena scratch;
    gesso_error *err;
} reader;

static bool read_objects(reader *r, cursor *in) {
    return pickle_read(in, &r->objects, &r->scratch, r->err) &&
           torch_list_storages(&r->storages, &r->objects, &r->scratch, r->err);
}

static uint64_t add_saturating(uint64_t a, uint64_t b) {
    return a + b < a ? UINT64_MAX : a + b;
}

static uint64_t storage_bytes(const torch_storages *s, int overhead) {
    uint64_t total = 0;
    for (int i = 0; i < s->count; i++) total = add_saturating(total, s->items[i].size + overhead);
    return total;
}

// PyTorch puts the pickle first, so it tells how much of a download is missing. Otherwise the error stays as it is.
static bool refuse_zip(reader *r) {
    gesso_error *err = r->err, ignored;
    r->err = &ignored;
    cursor in = {zip_first_stored(r->file)};
    if (!read_objects(r, &in)) return false;
    const uint64_t needed = add_saturating(r->file.size - in.content.size + in.at, storage_bytes(&r->storages, 0));
    if (needed <= r->file.size) return false;
    return FAIL(err, GESSO_BAD_FILE,
                "the file is cut off: it has %zu bytes, but needs over %" PRIu64 ". Download it again", r->file.size,
                needed);
}

static const zip_entry *find_pickle(const zip_archive *z) {
    for (const zip_entry *e = z->entries; e && e < z->entries + z->count; e++)
        if (same_string(path_basename(e->name), PICKLE_NAME)) return e;
    return NULL;
}

static const zip_entry *find_beside(const zip_archive *z, const zip_entry *program, const char *folder,
                                    const char *name) {
    file_path path;
    gesso_error ignored;
    const int top = (int)(path_basename(program->name) - program->name);
    return path_format(&path, &ignored, "%.*s%s%s", top, program->name, folder, name) ? zip_find(z, path.chars) : NULL;
}

static bool place_in_zip(reader *r, torch_storage *s, const zip_entry *e) {
    if (!e || e->size < s->size) return true; // which matters only if a tensor needs it
    if (!e->deflated) {
        s->data = e->stored.data;
        return true;
    }
    if (!(s->deferred = arena_alloc(&r->c->memory, 1, sizeof *s->deferred, r->err))) return false;
    *s->deferred = zip_defer(e);
    s->deferred->next = r->c->deferred;
    r->c->deferred = s->deferred;
    return true;
}

static bool read_zip(reader *r) {
    zip_archive z = {0};
    if (!zip_read(&z, r->file, &r->scratch, r->err)) return refuse_zip(r);
    const zip_entry *program = find_pickle(&z);
    if (!program)
        return FAIL(r->err, GESSO_BAD_FILE,
                    "this is a zip archive, not a PyTorch checkpoint. If a model is inside, unpack it");
    if (program->size > MAX_DOCUMENT_BYTES)
        return FAIL(r->err, GESSO_BAD_FILE, "its pickle is over the limit of 100 MB");

    const zip_entry *order = find_beside(&z, program, "", "byteorder");
    bytes content;
    if (order && order->size == strlen("big") && zip_content(order, &content, &r->scratch, r->err) &&
        bytes_are(content, "big"))
        return FAIL(r->err, GESSO_UNSUPPORTED, "it was saved on a big-endian machine; save it again as safetensors");

    if (!zip_content(program, &content, &r->scratch, r->err) || !read_objects(r, &(cursor){content})) return false;
    for (int i = 0; i < r->storages.count; i++) {
        torch_storage *s = &r->storages.items[i];
        if (!place_in_zip(r, s, find_beside(&z, program, "data/", s->key))) return false;
    }
    return true;
}

// The storages follow in the order of `keys`, each after its count of elements.
static bool place_in_order(reader *r, cursor *in, const pickled *keys) {
    for (int i = 0; i < r->storages.count; i++)
        if (!r->storages.items[i].element_size)
            return FAIL(r->err, GESSO_UNSUPPORTED, "it holds a storage of unknown type, %s",
                        r->storages.items[i].type_name);
    const uint64_t needed = add_saturating(in->at, storage_bytes(&r->storages, sizeof(int64_t)));
    if (needed > r->file.size) return refuse_cut_off(r->file, needed, r->err);
    for (int i = 0; pickled_item(keys, i); i++) {
        torch_storage *s = torch_find_storage(&r->storages, pickled_item(keys, i));
        if (!s || s->data || take_unsigned(in, sizeof(int64_t)) != s->size / s->element_size)
            return FAIL(r->err, GESSO_BAD_FILE, "its storages are damaged at byte %zu", in->at);
        s->data = take_bytes(in, s->size).data;
        evict_now_and_then(r->file, i);
    }
    return true;
}

static bool is_magic(const pickled *v) {
    return pickled_is(v, PICKLE_LONG) && (bytes_are(v->text, MAGIC_BINARY) || bytes_start_with(v->text, MAGIC_DECIMAL));
}

static bool read_older(reader *r) {
    cursor in = {r->file};
    pickle magic, version, system, keys;
    const bool begun = pickle_read(&in, &magic, &r->scratch, r->err);
    if (begun && !is_magic(magic.root))
        return FAIL(r->err, GESSO_BAD_FILE, "this is a Python pickle, but not one that torch.save wrote");
    if (begun && pickle_read(&in, &version, &r->scratch, r->err) && pickle_read(&in, &system, &r->scratch, r->err) &&
        read_objects(r, &in) && pickle_read(&in, &keys, &r->scratch, r->err))
        return place_in_order(r, &in, keys.root);
    if (!in.needed) return false;
    return FAIL(r->err, GESSO_BAD_FILE, "the file is cut off: its %zu bytes end inside its pickle. Download it again",
                r->file.size);
}

static bool read_with(bool (*read_layout)(reader *), checkpoint *c, bytes file, gesso_error *err) {
    reader r = {c, file, .err = err};
    const bool ok = read_layout(&r) && state_dict_read(c, &r.objects, &r.storages, err);
    arena_free(&r.scratch);
    file_evict(file.data, file.size);
    return ok;
}

bool pytorch_read_zip(checkpoint *c, bytes file, gesso_error *err) {
    c->container = "PyTorch";
    return read_with(read_zip, c, file, err);
}

bool pytorch_read_older(checkpoint *c, bytes file, gesso_error *err) {
    c->container = "PyTorch (older layout)";
    return read_with(read_older, c, file, err);
}
