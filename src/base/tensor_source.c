#include "base/tensor_source.h"

#include "base/block_types.h"
#include "base/file.h"
#include "base/quads.h"

#include <stdlib.h>
#include <string.h>

enum {
    CHUNK = 256,
    MANY_TENSORS = 8, // bytes that more share are kept, since making them anew for each would take quadratic time
};

// NULL if they cannot be made. Otherwise they stay until stop_reading.
static const char *start_reading(deferred_bytes *d, gesso_error *err) {
    pthread_mutex_lock(&d->lock);
    if (!d->made) {
        d->made = allocate(d->size, 1, err);
        if (d->made && !d->make(d, d->made, err)) {
            free(d->made);
            d->made = NULL;
        }
        file_evict(d->source.data, d->source.size);
    }
    const char *made = d->made;
    d->readers += made != NULL;
    pthread_mutex_unlock(&d->lock);
    return made;
}

static void stop_reading(deferred_bytes *d) {
    pthread_mutex_lock(&d->lock);
    d->readers--;
    pthread_mutex_unlock(&d->lock);
}

static void evict_deferred(deferred_bytes *d) {
    pthread_mutex_lock(&d->lock);
    if (!d->readers && d->tensors <= MANY_TENSORS) {
        free(d->made);
        d->made = NULL;
    }
    pthread_mutex_unlock(&d->lock);
}

void deferred_free(deferred_bytes *d) {
    free(d->made);
    pthread_mutex_destroy(&d->lock);
}

static tensor_view skip_elements(const tensor_view *v, int64_t count, shape s) {
    tensor_view rest = *v;
    rest.type.shape = s;
    if (v->type.layout == LAYOUT_PLAIN || v->type.layout == LAYOUT_PANELS)
        rest.data = (char *)v->data + count * dtype_size(v->type.dtype);
    else
        rest.first += count;
    return rest;
}

tensor_view tensor_rows(const tensor_view *v, int64_t first, int64_t count) {
    shape s = v->type.shape;
    s.dims[0] = count;
    if (v->type.layout == LAYOUT_PANELS) return skip_elements(v, kernel_index(&v->type, first, 0, 0), s);
    return skip_elements(v, first * shape_product(&s, 1, s.rank), s);
}

bool tensor_strided(tensor_view *out, const tensor_view *base, const shape *s, const int64_t *strides, arena *a,
                    gesso_error *err) {
    bool in_order = true;
    for (int axis = 0; axis < s->rank; axis++)
        in_order &= s->dims[axis] == 1 || strides[axis] == shape_product(s, axis + 1, s->rank);
    if (base->type.layout == LAYOUT_FOREIGN ||
        (base->type.layout != LAYOUT_PANELS && base->type.layout != LAYOUT_QUADS && (in_order || !shape_count(s)))) {
        *out = skip_elements(base, 0, *s);
        return true;
    }
    strided_tensor *t = arena_alloc(a, 1, sizeof *t, err);
    if (!t) return false;
    *t = (strided_tensor){*base, *s};
    memcpy(t->strides, strides, s->rank * sizeof *strides);
    *out = (tensor_view){{base->type.dtype, LAYOUT_STRIDED, *s}, t};
    return true;
}

bool tensor_transposed(tensor_view *out, const tensor_view *matrix, arena *a, gesso_error *err) {
    const int64_t rows = extent(matrix, 0), columns = extent(matrix, 1);
    return tensor_strided(out, matrix, &SHAPE(columns, rows), (int64_t[]){1, columns}, a, err);
}

bool tensor_foreign(tensor_view *v, const char *type_name, arena *a, gesso_error *err) {
    *v = (tensor_view){{DTYPE_NONE, LAYOUT_FOREIGN, v->type.shape}, arena_copy(a, type_name, strlen(type_name), err)};
    return v->data;
}

const char *tensor_type_name(const tensor_view *v) {
    return v->type.layout == LAYOUT_FOREIGN ? v->data : dtype_name(v->type.dtype);
}

static void read_panels(const tensor_view *v, int64_t first, int64_t count, dtype to, char *out) {
    const int64_t inputs = extent(v, 1), taps = kernel_taps(&v->type.shape);
    for (int64_t i = first; i < first + count; i++, out += dtype_size(to)) {
        const int64_t index = kernel_index(&v->type, i / taps / inputs, i / taps % inputs, i % taps);
        dtype_convert(to, out, v->type.dtype, (const char *)v->data + index * dtype_size(v->type.dtype), 1);
    }
}

static void read_quads(const tensor_view *v, int64_t first, int64_t count, dtype to, char *out) {
    const int64_t inputs = extent(v, 1);
    for (int64_t i = v->first + first, end = i + count; i < end; i++, out += dtype_size(to))
        dtype_convert(to, out, DTYPE_F32, &(float){int8_weight(v, i / inputs, i % inputs)}, 1);
}

static void read_blocks(const tensor_view *v, int64_t first, int64_t count, dtype to, char *out) {
    float values[CHUNK];
    for (int64_t at = v->first + first, end = at + count, length; at < end; at += length) {
        const int64_t skew = at % BLOCK_GROUP;
        length = min64(CHUNK - skew, end - at);
        dequantise(v->type.dtype, v->data, at / BLOCK_GROUP, ceil_div(skew + length, BLOCK_GROUP), values);
        dtype_convert(to, out, DTYPE_F32, values + skew, length);
        out += length * dtype_size(to);
    }
}

static void locate(const strided_tensor *t, int64_t first, int64_t count, int64_t *places) {
    const int64_t *dims = t->shape.dims;
    int64_t index[MAX_RANK], place = 0;
    for (int axis = t->shape.rank; axis--; first /= dims[axis]) {
        index[axis] = first % dims[axis];
        place += index[axis] * t->strides[axis];
    }
    for (int64_t i = 0; i < count; i++) {
        places[i] = place;
        for (int axis = t->shape.rank; axis--; index[axis] = 0) {
            place += t->strides[axis];
            if (++index[axis] < dims[axis]) break;
            place -= dims[axis] * t->strides[axis];
        }
    }
}

INLINE void gather_of(char *to, const char *from, const int64_t *places, int64_t count, const size_t size) {
    for (int64_t i = 0; i < count; i++) memcpy(to + i * size, from + places[i] * size, size);
}

// NOLINTBEGIN(misc-no-recursion): a file's tensor is at most a transpose of strides over deferred bytes
static void gather(const tensor_view *v, const int64_t *places, int64_t count, dtype to, char *out) {
    if (v->type.layout != LAYOUT_PLAIN) {
        for (int64_t i = 0; i < count; i++) tensor_read(v, places[i], 1, to, out + i * dtype_size(to));
        return;
    }
    char elements[CHUNK * sizeof(double)];
    switch (dtype_size(v->type.dtype)) {
    case 1: gather_of(elements, v->data, places, count, 1); break;
    case 2: gather_of(elements, v->data, places, count, 2); break;
    case 4: gather_of(elements, v->data, places, count, 4); break;
    default: gather_of(elements, v->data, places, count, 8); break;
    }
    dtype_convert(to, out, v->type.dtype, elements, count);
}

// A deferred view as a plain one, until stop_reading; or a foreign one, if its bytes cannot be made.
static tensor_view open_deferred(const tensor_view *v) {
    gesso_error ignored;
    const char *made = start_reading(v->data, &ignored);
    if (!made) return (tensor_view){{DTYPE_NONE, LAYOUT_FOREIGN}};
    return (tensor_view){{v->type.dtype, LAYOUT_PLAIN}, (void *)(made + v->first * dtype_size(v->type.dtype))};
}

static void read_strided(const tensor_view *v, int64_t first, int64_t count, dtype to, char *out) {
    const strided_tensor *t = v->data;
    const bool deferred = t->base.type.layout == LAYOUT_DEFERRED;
    const tensor_view base = deferred ? open_deferred(&t->base) : t->base;
    int64_t places[CHUNK];
    for (int64_t done = 0; done < count; done += CHUNK) {
        const int64_t length = min64(CHUNK, count - done);
        locate(t, v->first + first + done, length, places);
        gather(&base, places, length, to, out + done * dtype_size(to));
    }
    if (deferred && present(&base)) stop_reading(t->base.data);
}

static void read_deferred(const tensor_view *v, int64_t first, int64_t count, dtype to, char *out) {
    const tensor_view plain = open_deferred(v);
    tensor_read(&plain, first, count, to, out);
    if (present(&plain)) stop_reading(v->data);
}

void tensor_read(const tensor_view *v, int64_t first, int64_t count, dtype to, void *destination) {
    const dtype from = v->type.dtype;
    if (!count) return;
    switch (v->type.layout) {
    case LAYOUT_PLAIN: dtype_convert(to, destination, from, (char *)v->data + first * dtype_size(from), count); break;
    case LAYOUT_TAPS:
    case LAYOUT_PANELS: read_panels(v, first, count, to, destination); break;
    case LAYOUT_ROWS:
    case LAYOUT_QUADS: read_quads(v, first, count, to, destination); break;
    case LAYOUT_BLOCKS: read_blocks(v, first, count, to, destination); break;
    case LAYOUT_STRIDED: read_strided(v, first, count, to, destination); break;
    case LAYOUT_DEFERRED: read_deferred(v, first, count, to, destination); break;
    case LAYOUT_FOREIGN: memset(destination, 0xff, count * dtype_size(to)); break;
    }
}

// The bytes behind a view that is plain, in panels or in blocks.
static bytes bytes_behind(const tensor_view *v) {
    if (v->type.layout != LAYOUT_BLOCKS) return (bytes){v->data, type_bytes(&v->type)};
    const int64_t length = dtype_block_length(v->type.dtype), size = dtype_size(v->type.dtype);
    const int64_t begin = v->first / length, end = ceil_div(v->first + element_count(v), length);
    return (bytes){(const uint8_t *)v->data + begin * size, (end - begin) * size};
}

bool tensor_fetch(const tensor_view *v, gesso_error *err) {
    switch (v->type.layout) {
    case LAYOUT_STRIDED: return tensor_fetch(&((const strided_tensor *)v->data)->base, err);
    case LAYOUT_FOREIGN: return FAIL(err, GESSO_UNSUPPORTED, "gesso does not read its type, %s", tensor_type_name(v));
    case LAYOUT_DEFERRED:
        if (!start_reading(v->data, err)) return false;
        stop_reading(v->data);
        return true;
    default: file_populate(bytes_behind(v).data, bytes_behind(v).size); return true;
    }
}

void tensor_evict(const tensor_view *v) {
    switch (v->type.layout) {
    case LAYOUT_STRIDED: tensor_evict(&((const strided_tensor *)v->data)->base); break;
    case LAYOUT_FOREIGN: break;
    case LAYOUT_DEFERRED: evict_deferred(v->data); break;
    default: file_evict(bytes_behind(v).data, bytes_behind(v).size); break;
    }
}
// NOLINTEND(misc-no-recursion)
