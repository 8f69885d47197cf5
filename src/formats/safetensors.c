#include "formats/safetensors.h"

#include "base/file.h"
#include "base/half.h"
#include "base/text.h"
#include "formats/json.h"
#include "formats/plain_text.h"

#include <stdlib.h>

enum { LENGTH_BYTES = 8, PIECE = 1 << 20 };

static const char *const TYPE_NAMES[DTYPE_COUNT] = {
    [DTYPE_F32] = "F32",
    [DTYPE_F16] = "F16",
    [DTYPE_BF16] = "BF16",
    [DTYPE_F64] = "F64",
    [DTYPE_I8] = "I8",
    [DTYPE_I32] = "I32",
    [DTYPE_I64] = "I64",
    [DTYPE_BOOL] = "BOOL",
    [DTYPE_F8_E4M3] = "F8_E4M3",
    [DTYPE_F8_E5M2] = "F8_E5M2",
    [DTYPE_F8_E4M3_FNUZ] = "F8_E4M3FNUZ",
    [DTYPE_F8_E5M2_FNUZ] = "F8_E5M2FNUZ",
};

static dtype type_named(const char *name) {
    for (dtype type = DTYPE_NONE + 1; type < DTYPE_COUNT; type++)
        if (TYPE_NAMES[type] && same_string(TYPE_NAMES[type], name)) return type;
    return DTYPE_NONE;
}

static bool read_entry(json_t *entry, tensor_type *type, json_int_t *begin, json_int_t *end) {
    const char *type_name = json_string_value(json_object_get(entry, "dtype"));
    json_t *offsets = json_object_get(entry, "data_offsets");
    if (!type_name || !offsets || json_unpack(offsets, "[II!]", begin, end) != 0) return false;
    *type = (tensor_type){.dtype = type_named(type_name)};
    if (!json_to_shape(json_object_get(entry, "shape"), &type->shape) || *begin < 0 || *end < *begin) return false;
    return type->dtype == DTYPE_NONE || (size_t)(*end - *begin) == type_bytes(type);
}

static bool read_notes(checkpoint *c, json_t *metadata, gesso_error *err) {
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value) {
        if (json_is_string(value) && !checkpoint_add_note(c, key, json_string_value(value), err)) return false;
    }
    return true;
}

static bool read_entries(checkpoint *c, json_t *header, bytes file, uint64_t start, gesso_error *err) {
    uint64_t needed = start;
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry) {
        if (same_string(name, "__metadata__")) continue;
        tensor_view view = {0};
        json_int_t begin, end;
        if (json_array_size(json_object_get(entry, "shape")) > MAX_RANK)
            return FAIL(err, GESSO_UNSUPPORTED, "%s is over the limit of %d axes", name, MAX_RANK);
        if (!read_entry(entry, &view.type, &begin, &end))
            return FAIL(err, GESSO_BAD_FILE, "the header's entry for %s is damaged", name);
        if (start + end > needed) needed = start + end;
        if (needed > file.size) continue;
        view.data = (void *)(file.data + start + begin);
        if (!present(&view) &&
            !tensor_foreign(&view, json_string_value(json_object_get(entry, "dtype")), &c->memory, err))
            return false;
        if (!checkpoint_add(c, name, &view, err)) return false;
    }
    return needed <= file.size || refuse_cut_off(file, needed, err);
}

bool safetensors_read(checkpoint *c, bytes file, gesso_error *err) {
    if (file.size < LENGTH_BYTES) return refuse_cut_off(file, LENGTH_BYTES, err);
    const uint64_t length = read_little_endian(file.data, LENGTH_BYTES);
    if (length > MAX_DOCUMENT_BYTES) return FAIL(err, GESSO_BAD_FILE, "its header is over the limit of 100 MB");
    if (LENGTH_BYTES + length > file.size) return refuse_cut_off(file, LENGTH_BYTES + length, err);
    json_t *header = json_read_object((bytes){file.data + LENGTH_BYTES, length}, "its header", err);
    const bool ok = header && read_entries(c, header, file, LENGTH_BYTES + length, err) &&
                    read_notes(c, json_object_get(header, "__metadata__"), err);
    json_decref(header);
    c->container = "safetensors";
    return ok;
}

typedef struct {
    const checkpoint *tensors;
    dtype floats_as;
    const observer *observer;
    new_file file;
    int64_t written, total;
    void *piece;
} writer;

static tensor_type written_type(const writer *w, const tensor_view *v) {
    return (tensor_type){dtype_is_float(v->type.dtype) ? w->floats_as : v->type.dtype, LAYOUT_PLAIN, v->type.shape};
}

// Takes over `value`. Names from a pickle need not be UTF-8.
static bool set_member(json_t *object, const char *key, json_t *value) {
    text valid = {0};
    append_valid_utf8(&valid, key);
    const bool ok = json_object_set_new(object, valid.failed ? NULL : valid.chars ? valid.chars : "", value) == 0;
    text_free(&valid);
    return ok;
}

static json_t *describe_notes(const checkpoint *c) {
    json_t *notes = json_pack("{s:s}", "format", "pt"); // transformers asks for it
    for (int i = 0; i < c->note_count; i++) {
        text valid = {0};
        append_valid_utf8(&valid, c->notes[i].value);
        json_t *value = valid.failed ? NULL : json_string(valid.chars ? valid.chars : "");
        text_free(&valid);
        if (set_member(notes, c->notes[i].key, value)) continue;
        json_decref(notes);
        return NULL;
    }
    return notes;
}

// Wide types go first, so that every tensor is aligned.
static int next_to_write(const writer *w, int after) {
    const checkpoint *c = w->tensors;
    int size = after < 0 ? (int)sizeof(double) : dtype_size(written_type(w, &c->tensors[after].view).dtype);
    for (int i = after + 1; size; size /= 2, i = 0)
        for (; i < c->count; i++)
            if (dtype_size(written_type(w, &c->tensors[i].view).dtype) == size) return i;
    return -1;
}

static bool write_bytes(writer *w, const void *data, size_t size, gesso_error *err) {
    w->written += (int64_t)size;
    return new_file_write(&w->file, w->written - (int64_t)size, data, size, err);
}

static bool write_header(writer *w, gesso_error *err) {
    json_t *header = json_object();
    bool ok = set_member(header, "__metadata__", describe_notes(w->tensors));
    json_int_t end = 0;
    for (int i = -1; ok && (i = next_to_write(w, i)) >= 0;) {
        const named_tensor *t = &w->tensors->tensors[i];
        const tensor_type type = written_type(w, &t->view);
        const json_int_t begin = end;
        end += (json_int_t)type_bytes(&type);
        ok = set_member(header, t->name,
                        json_pack("{s:s, s:o, s:[II]}", "dtype", TYPE_NAMES[type.dtype], "shape",
                                  json_from_shape(&type.shape), "data_offsets", begin, end));
    }
    char *json = ok ? json_print(header, JSON_COMPACT) : NULL;
    json_decref(header);
    if (!json) return FAIL_MEMORY(err);
    const size_t used = strlen(json), padded = round_up((int64_t)used, sizeof(double));
    uint8_t length[LENGTH_BYTES];
    write_little_endian(length, LENGTH_BYTES, padded);
    w->total = (int64_t)(LENGTH_BYTES + padded) + end;
    ok = write_bytes(w, length, LENGTH_BYTES, err) && write_bytes(w, json, used, err) &&
         write_bytes(w, "       ", padded - used, err);
    free(json);
    return ok;
}

static bool any_is_infinite(const half *values, int64_t count) {
    bool found = false;
    for (int64_t i = 0; i < count; i++) found |= (values[i] & 0x7fff) == 0x7c00;
    return found;
}

static bool write_values(writer *w, const named_tensor *t, gesso_error *err) {
    const dtype to = written_type(w, &t->view).dtype;
    const bool narrowed = to == DTYPE_F16 && t->view.type.dtype != DTYPE_F16;
    if (!tensor_fetch(&t->view, err)) return FAIL_WITHIN(err, "the weight %s", t->name);
    for (int64_t first = 0, count = element_count(&t->view); first < count; first += PIECE) {
        const int64_t length = min64(PIECE, count - first);
        report_progress(w->observer, GESSO_STAGE_WRITE, path_basename(w->file.target.chars), w->written, w->total);
        if (!may_continue(w->observer, err)) return false;
        tensor_read(&t->view, first, length, to, w->piece);
        if (narrowed && any_is_infinite(w->piece, length))
            return FAIL(err, GESSO_NOT_FINITE, "the weight %s holds values too large for fp16, which fp32 would keep",
                        t->name);
        if (!write_bytes(w, w->piece, length * dtype_size(to), err)) return false;
    }
    return true;
}

static bool write_all(writer *w, gesso_error *err) {
    bool ok = write_header(w, err);
    for (int i = -1; ok && (i = next_to_write(w, i)) >= 0;) {
        ok = write_values(w, &w->tensors->tensors[i], err);
        tensor_evict(&w->tensors->tensors[i].view);
    }
    if (ok) report_progress(w->observer, GESSO_STAGE_WRITE, path_basename(w->file.target.chars), w->total, w->total);
    return ok;
}

bool safetensors_write(const char *path, const checkpoint *tensors, dtype floats_as, const observer *o,
                       gesso_error *err) {
    if (floats_as != DTYPE_F32 && floats_as != DTYPE_F16)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "weights are written as fp32 or fp16");
    for (int i = 0; i < tensors->count; i++) {
        const named_tensor *t = &tensors->tensors[i];
        if (!present(&t->view))
            return FAIL(err, GESSO_UNSUPPORTED, "the weight %s has a number type that cannot be used: %s", t->name,
                        tensor_type_name(&t->view));
    }
    writer w = {tensors, floats_as, o, .piece = allocate(PIECE, sizeof(double), err)};
    const bool ok = w.piece && new_file_begin(&w.file, path, err) && new_file_end(&w.file, write_all(&w, err), err);
    free(w.piece);
    return ok;
}
