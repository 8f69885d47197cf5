#include "formats/gguf.h"

#include "formats/cursor.h"

#include <inttypes.h>
#include <stdio.h>

// ComfyUI-GGUF flattens tensors so that they divide into blocks, and keeps their shapes under this and their names.
#define SHAPE_PREFIX "comfy.gguf.orig_shape."

enum { DEFAULT_ALIGNMENT = 32 };

// The types of metadata.
enum { U8, I8, U16, I16, U32, I32, F32, BOOLEAN, STRING, ARRAY, U64, I64, F64, VALUE_TYPES };
static const int VALUE_SIZES[VALUE_TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

static const struct {
    dtype type;
    const char *foreign;
} TENSOR_TYPES[] = {
    [0] = {DTYPE_F32},    [1] = {DTYPE_F16},     [2] = {DTYPE_Q4_0},  [3] = {DTYPE_Q4_1},   [6] = {DTYPE_Q5_0},
    [7] = {DTYPE_Q5_1},   [8] = {DTYPE_Q8_0},    [9] = {0, "Q8_1"},   [10] = {DTYPE_Q2_K},  [11] = {DTYPE_Q3_K},
    [12] = {DTYPE_Q4_K},  [13] = {DTYPE_Q5_K},   [14] = {DTYPE_Q6_K}, [15] = {0, "Q8_K"},   [16] = {0, "IQ2_XXS"},
    [17] = {0, "IQ2_XS"}, [18] = {0, "IQ3_XXS"}, [19] = {0, "IQ1_S"}, [20] = {0, "IQ4_NL"}, [21] = {0, "IQ3_S"},
    [22] = {0, "IQ2_S"},  [23] = {0, "IQ4_XS"},  [24] = {DTYPE_I8},   [25] = {0, "I16"},    [26] = {DTYPE_I32},
    [27] = {DTYPE_I64},   [28] = {DTYPE_F64},    [29] = {0, "IQ1_M"}, [30] = {DTYPE_BF16},  [34] = {0, "TQ1_0"},
    [35] = {0, "TQ2_0"},  [39] = {0, "MXFP4"},   [40] = {0, "NVFP4"}, [41] = {0, "Q1_0"},
};

typedef struct {
    const char *name;
    shape shape;
    uint64_t type, offset;
} tensor_entry;

typedef struct {
    checkpoint *c;
    bytes file;
    cursor in;
    uint64_t alignment;
    checkpoint recorded; // only names and shapes
    arena scratch;
    gesso_error *err;
} reader;

static bool is_whole(reader *r) {
    if (r->in.needed > MAX_DOCUMENT_BYTES)
        return FAIL(r->err, GESSO_BAD_FILE, "its header is damaged, or over the limit of 100 MB");
    return !r->in.needed || refuse_cut_off(r->file, r->in.needed, r->err);
}

static bool refuse_header(reader *r) {
    return is_whole(r) && FAIL(r->err, GESSO_BAD_FILE, "its header is damaged at byte %zu", r->in.at);
}

static const char *take_string(reader *r) {
    const bytes string = take_counted(&r->in, 8);
    return arena_copy(&r->scratch, string.data, string.size, r->err);
}

static bool is_integer(uint64_t type) {
    return type <= I32 || type == BOOLEAN || type == U64 || type == I64;
}

static int64_t take_integer(reader *r, uint64_t type) {
    const bool is_signed = type == I8 || type == I16 || type == I32;
    return is_signed ? take_signed(&r->in, VALUE_SIZES[type]) : (int64_t)take_unsigned(&r->in, VALUE_SIZES[type]);
}

// NOLINTNEXTLINE(misc-no-recursion): up to MAX_NESTING
static bool skip_values(reader *r, uint64_t type, uint64_t count, int depth) {
    if (type >= VALUE_TYPES || count > MAX_DOCUMENT_BYTES || depth > MAX_NESTING) return refuse_header(r);
    take_bytes(&r->in, count * VALUE_SIZES[type]);
    for (uint64_t i = 0; type == STRING && i < count && !r->in.needed; i++) take_counted(&r->in, 8);
    for (uint64_t i = 0; type == ARRAY && i < count; i++) {
        const uint64_t inner = take_unsigned(&r->in, 4);
        if (!skip_values(r, inner, take_unsigned(&r->in, 8), depth + 1)) return false;
    }
    return is_whole(r);
}

static bool read_array(reader *r, const char *key) {
    const uint64_t type = take_unsigned(&r->in, 4), count = take_unsigned(&r->in, 8);
    if (!starts_with(key, SHAPE_PREFIX) || !is_integer(type) || count > MAX_RANK) return skip_values(r, type, count, 1);
    tensor_view view = {.type.shape.rank = (int)count};
    for (uint64_t axis = 0; axis < count; axis++) view.type.shape.dims[axis] = take_integer(r, type);
    if (!shape_is_sane(&view.type.shape)) return refuse_header(r);
    return checkpoint_add(&r->recorded, key + strlen(SHAPE_PREFIX), &view, r->err);
}

static bool read_metadatum(reader *r) {
    const char *key = take_string(r);
    const uint64_t type = take_unsigned(&r->in, 4);
    if (!key) return false;
    if (type >= VALUE_TYPES) return refuse_header(r);
    if (type == ARRAY) return read_array(r, key);
    char number[32];
    const char *value = type == STRING ? take_string(r) : number;
    if (is_integer(type)) {
        const int64_t integer = take_integer(r, type);
        if (same_string(key, "general.alignment")) r->alignment = integer;
        snprintf(number, sizeof number, "%" PRId64, integer);
    } else if (type != STRING) {
        const bytes real = take_bytes(&r->in, VALUE_SIZES[type]);
        const double x = real.size ? dtype_read(type == F32 ? DTYPE_F32 : DTYPE_F64, real.data, 0) : 0;
        snprintf(number, sizeof number, "%.*g", type == F32 ? 7 : 15, x);
    }
    return value && checkpoint_add_note(r->c, key, value, r->err);
}

static bool read_tensor_entry(reader *r, tensor_entry *e) {
    if (!(e->name = take_string(r))) return false;
    const uint64_t rank = take_unsigned(&r->in, 4);
    if (rank > MAX_RANK) return refuse_header(r);
    e->shape.rank = (int)rank;
    for (int axis = e->shape.rank; axis--;) e->shape.dims[axis] = take_signed(&r->in, 8); // the fastest comes first
    e->type = take_unsigned(&r->in, 4);
    e->offset = take_unsigned(&r->in, 8);
    if (!shape_is_sane(&e->shape) || e->offset >> 56) return refuse_header(r);
    const named_tensor *recorded = checkpoint_find(&r->recorded, e->name);
    if (recorded && shape_count(&recorded->view.type.shape) != shape_count(&e->shape))
        return is_whole(r) && FAIL(r->err, GESSO_BAD_FILE, "the shape recorded for %s does not fit it", e->name);
    if (recorded) e->shape = recorded->view.type.shape;
    return is_whole(r);
}

static tensor_type type_of(const tensor_entry *e) {
    const dtype type = e->type < COUNT_OF(TENSOR_TYPES) ? TENSOR_TYPES[e->type].type : DTYPE_NONE;
    return (tensor_type){type, dtype_block_length(type) > 1 ? LAYOUT_BLOCKS : LAYOUT_PLAIN, e->shape};
}

static bool add_tensor(reader *r, const tensor_entry *e, uint64_t start) {
    tensor_view view = {type_of(e), (void *)(r->file.data + start + e->offset)};
    if (element_count(&view) % dtype_block_length(view.type.dtype))
        return FAIL(r->err, GESSO_BAD_FILE, "the tensor %s does not divide into blocks", e->name);
    if (!present(&view)) {
        char numbered[32];
        snprintf(numbered, sizeof numbered, "GGUF type %" PRIu64, e->type);
        const char *name = e->type < COUNT_OF(TENSOR_TYPES) ? TENSOR_TYPES[e->type].foreign : NULL;
        if (!tensor_foreign(&view, name ? name : numbered, &r->c->memory, r->err)) return false;
    }
    return checkpoint_add(r->c, e->name, &view, r->err);
}

static bool read_tensors(reader *r, uint64_t count) {
    tensor_entry *entries = NULL;
    int64_t end = 0;
    for (uint64_t i = 0; i < count; i++) {
        entries = arena_grow(&r->scratch, entries, i, sizeof *entries, r->err);
        if (!entries || !read_tensor_entry(r, &entries[i])) return false;
        const tensor_type type = type_of(&entries[i]);
        end = max64(end, (int64_t)(entries[i].offset + type_bytes(&type)));
    }
    const uint64_t start = round_up((int64_t)r->in.at, (int64_t)r->alignment);
    if (count && start + end > r->file.size) return refuse_cut_off(r->file, start + end, r->err);
    for (uint64_t i = 0; i < count; i++)
        if (!add_tensor(r, &entries[i], start)) return false;
    return true;
}

static bool read_all(reader *r) {
    take_bytes(&r->in, strlen("GGUF"));
    const uint64_t version = take_unsigned(&r->in, 4);
    const uint64_t tensors = take_unsigned(&r->in, 8), metadata = take_unsigned(&r->in, 8);
    if (!is_whole(r)) return false;
    if (version >> 16) return FAIL(r->err, GESSO_UNSUPPORTED, "this GGUF file is big-endian, or damaged");
    if (version != 2 && version != 3)
        return FAIL(r->err, GESSO_UNSUPPORTED, "this is GGUF version %d; gesso reads versions 2 and 3", (int)version);
    if (tensors > MAX_TENSORS || metadata > MAX_TENSORS)
        return FAIL(r->err, GESSO_BAD_FILE, "it holds over a million entries");
    for (uint64_t i = 0; i < metadata; i++)
        if (!read_metadatum(r) || !is_whole(r)) return false;
    return r->alignment && r->alignment <= INT32_MAX ? read_tensors(r, tensors) : refuse_header(r);
}

bool gguf_read(checkpoint *c, bytes file, gesso_error *err) {
    reader r = {c, file, {{file.data, min64((int64_t)file.size, MAX_DOCUMENT_BYTES)}}, DEFAULT_ALIGNMENT, .err = err};
    c->container = "GGUF";
    const bool ok = read_all(&r);
    checkpoint_free(&r.recorded);
    arena_free(&r.scratch);
    return ok;
}
