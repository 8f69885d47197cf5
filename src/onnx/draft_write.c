// A message may come in pieces, so the file is the graph's fields and then one weight at a time. Only one is in memory.
#include "onnx/draft.h"

#include "base/file.h"
#include "onnx/stored.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { PIECE = 1 << 18, DATA_ALIGNMENT = 4096, FIELD_GRAPH_NAME = 2 };

typedef struct {
    draft *draft;
    const char *path, *data_name; // the second is NULL if the weights are in the file itself
    const observer *observer;
    float *buffer; // a piece in fp32, and then in its own type
    int64_t done, total;
    gesso_error *err;
} writing;

static int64_t size_of(const draft_weight *w) {
    return element_count(&w->values) * dtype_size(dtype_of_onnx(w->data_type));
}

static bool fits_halves(const float *values, int64_t count) {
    const float rounds_to_infinity = 65520;
    bool fits = true;
    for (int64_t i = 0; i < count; i++) fits &= !(fabsf(values[i]) >= rounds_to_infinity && isfinite(values[i]));
    return fits;
}

static bool write_values(writing *w, const draft_weight *weight, new_file *file, int64_t offset) {
    const tensor_view *v = &weight->values;
    const dtype to = dtype_of_onnx(weight->data_type);
    const bool narrows = to == DTYPE_F16 && v->type.dtype != DTYPE_F16;
    void *made = w->buffer + PIECE;
    bool ok = may_continue(w->observer, w->err) &&
              (tensor_fetch(v, w->err) || FAIL_WITHIN(w->err, "the weight %s", weight->name));
    for (int64_t first = 0, count; ok && (count = min64(PIECE, element_count(v) - first)) > 0; first += count) {
        tensor_read(v, first, count, narrows ? DTYPE_F32 : to, narrows ? w->buffer : made);
        if (narrows) dtype_convert(to, made, DTYPE_F32, w->buffer, count);
        ok = (!narrows || fits_halves(w->buffer, count) ||
              FAIL(w->err, GESSO_NOT_FINITE, "the weight %s is too large for fp16; use --precision fp32",
                   weight->name)) &&
             new_file_write(file, offset + first * dtype_size(to), made, count * dtype_size(to), w->err);
    }
    tensor_evict(v);
    report_progress(w->observer, GESSO_STAGE_WRITE, w->path, w->done += size_of(weight), w->total);
    return ok;
}

// All of an initializer but its bytes, which follow it or are at `offset` in the data file.
static void append_head(const writing *w, const draft_weight *weight, int64_t offset, text *out) {
    char digits[2][24];
    snprintf(digits[0], sizeof *digits, "%" PRId64, offset);
    snprintf(digits[1], sizeof *digits, "%" PRId64, size_of(weight));
    Pb__Pair pairs[] = {PB__PAIR__INIT, PB__PAIR__INIT, PB__PAIR__INIT}, *pointers[] = {pairs, pairs + 1, pairs + 2};
    pairs[0].key = "location";
    pairs[0].value = (char *)w->data_name;
    pairs[1].key = "offset";
    pairs[1].value = digits[0];
    pairs[2].key = "length";
    pairs[2].value = digits[1];
    Pb__Tensor t = PB__TENSOR__INIT;
    t.name = (char *)weight->name;
    t.has_data_type = true;
    t.data_type = weight->data_type;
    t.n_dims = weight->values.type.shape.rank;
    t.dims = (int64_t *)weight->values.type.shape.dims;
    t.has_data_location = w->data_name != NULL;
    t.data_location = DATA_IS_EXTERNAL;
    t.n_external_data = w->data_name ? COUNT_OF(pairs) : 0;
    t.external_data = pointers;
    text head = {0};
    wire_append(&head, &t.base);
    if (!w->data_name) wire_append_head(&head, FIELD_RAW_DATA, size_of(weight));
    wire_append_head(out, FIELD_INITIALIZER, head.length + (w->data_name ? 0 : size_of(weight)));
    text_append(out, head.chars, head.length);
    out->failed |= head.failed;
    text_free(&head);
}

static bool write_data_file(writing *w, new_file *file) {
    int64_t offset = 0;
    for (const draft_weight *weight = w->draft->weights; weight < w->draft->weights + w->draft->weight_count;
         weight++) {
        offset = round_up(offset, size_of(weight) < DATA_ALIGNMENT ? CACHE_LINE : DATA_ALIGNMENT);
        append_head(w, weight, offset, &w->draft->body);
        if (!write_values(w, weight, file, offset)) return false;
        offset += size_of(weight);
    }
    return true;
}

static bool flush(writing *w, text *pending, new_file *file, int64_t *offset) {
    const bool ok =
        text_finish(pending, w->err) && new_file_write(file, *offset, pending->chars, pending->length, w->err);
    *offset += (int64_t)pending->length;
    text_free(pending);
    return ok;
}

// The version of the format that came out with the opset.
static int ir_version_of(int opset) {
    if (opset >= 21) return 10;
    if (opset >= 19) return 9;
    return opset >= 15 ? 8 : 7;
}

static void append_model(int opset, uint64_t graph_size, text *out) {
    Pb__OperatorSet set = PB__OPERATOR_SET__INIT, *sets[] = {&set};
    Pb__Model model = PB__MODEL__INIT;
    set.has_version = true;
    set.version = opset;
    model.has_ir_version = true;
    model.ir_version = ir_version_of(opset);
    model.producer_name = "gesso";
    model.producer_version = GESSO_VERSION;
    model.n_opset_import = 1;
    model.opset_import = sets;
    wire_append(out, &model.base);
    wire_append_head(out, FIELD_GRAPH, graph_size);
}

static bool write_graph_file(writing *w, int opset, new_file *file) {
    draft *d = w->draft;
    const int inside = w->data_name ? 0 : d->weight_count;
    text pending = {0};
    for (int i = 0; i < inside; i++) append_head(w, &d->weights[i], 0, &pending);
    const uint64_t graph_size = d->body.length + pending.length + (inside ? w->total : 0);
    pending.length = 0;
    append_model(opset, graph_size, &pending);
    int64_t offset = 0;
    bool ok = flush(w, &pending, file, &offset) && flush(w, &d->body, file, &offset);
    for (int i = 0; ok && i < inside; offset += size_of(&d->weights[i++])) {
        append_head(w, &d->weights[i], 0, &pending);
        ok = flush(w, &pending, file, &offset) && write_values(w, &d->weights[i], file, offset);
    }
    return ok;
}

static bool write_both(writing *w, int opset, new_file *file) {
    file_path path;
    new_file data;
    if (!w->data_name) return write_graph_file(w, opset, file);
    return path_format(&path, w->err, "%.*s%s", (int)(path_basename(w->path) - w->path), w->path, w->data_name) &&
           new_file_begin(&data, path.chars, w->err) &&
           new_file_end(&data, write_data_file(w, &data) && write_graph_file(w, opset, file), w->err);
}

bool draft_write(draft *d, int opset, const char *path, const char *data_name, bool apart, const observer *o,
                 gesso_error *err) {
    enum { MOST_INSIDE = INT32_MAX - (16 << 20) }; // which leaves room for the nodes
    if (d->error.status) {
        *err = d->error;
        return false;
    }
    writing w = {d, path, .observer = o, .buffer = allocate(2 * PIECE, sizeof(float), err), .err = err};
    for (int i = 0; i < d->weight_count; i++) w.total += size_of(&d->weights[i]);
    if (apart || w.total > MOST_INSIDE) w.data_name = data_name;
    wire_append_head(&d->body, FIELD_GRAPH_NAME, strlen("main"));
    text_printf(&d->body, "main");
    new_file file;
    const bool ok =
        w.buffer && new_file_begin(&file, path, err) && new_file_end(&file, write_both(&w, opset, &file), err);
    free(w.buffer);
    return ok;
}
