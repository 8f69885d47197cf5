#include "onnx/quantised.h"

#include "onnx/operators.h"
#include "onnx/stored.h"

#include <math.h>

enum { SCALE = 1, ZERO, KERNEL_ZERO }; // the slots; the last is a product's

// Follows a value back through Identity and casts between floats. NULL unless that ends at a stored tensor.
static onnx_value *stored_behind(onnx_value *v) {
    for (int steps = 0; steps < MAX_NESTING && v && !v->stored && v->producer && passes_floats_on(v->producer); steps++)
        v = v->producer->in[0];
    return v && v->stored ? v : NULL;
}

static onnx_value *input_of(const onnx_node *n, int slot) {
    return slot < n->in_count ? n->in[slot] : NULL;
}

static bool is_stored_if_given(const onnx_node *n, int slot) {
    return !input_of(n, slot) || stored_behind(n->in[slot]);
}

static bool scales_are_stored(const onnx_node *n) {
    return !int_attribute(n, "block_size", 0) && is_stored_if_given(n, SCALE) && is_stored_if_given(n, ZERO);
}

static onnx_value *stored_levels(onnx_value *v) {
    v = stored_behind(v);
    return v && (v->stored->data_type == ONNX_INT8 || v->stored->data_type == ONNX_UINT8) ? v : NULL;
}

bool is_integer_product(const onnx_node *n) {
    return is_operator(n, "MatMulInteger") || is_operator(n, "ConvInteger");
}

onnx_value *find_quantised(const onnx_node *user, onnx_value *v, quantisation *q) {
    *q = (quantisation){is_integer_product(user) ? user : v->producer};
    if (q->by == user) return is_stored_if_given(user, KERNEL_ZERO) ? stored_levels(v) : NULL;
    if (!q->by || !is_operator(q->by, "DequantizeLinear") || !scales_are_stored(q->by)) return NULL;
    const onnx_node *before = q->by->in[0]->producer;
    if (!before || !is_operator(before, "QuantizeLinear")) return stored_levels(q->by->in[0]);
    q->rounded_by = before;
    return scales_are_stored(before) ? stored_behind(before->in[0]) : NULL;
}

bool level_range(const onnx_node *quantise, float *least, float *most) {
    const int type = result_type(quantise, 0);
    *least = type == ONNX_INT8 ? INT8_MIN : 0;
    *most = *least + UINT8_MAX;
    return type == ONNX_INT8 || type == ONNX_UINT8;
}

// One number for all, or one for each place along an axis. An absent one has a count of 0.
typedef struct {
    const float *values;
    int64_t count, stride;
} per_axis;

static float value_at(const per_axis *p, int64_t index, float fallback) {
    return !p->count ? fallback : p->values[p->count == 1 ? 0 : index / p->stride % p->count];
}

typedef struct {
    deferred_bytes bytes;
    tensor_view stored;
    per_axis scale, zero, rounding_scale, rounding_zero;
    float least, most;
} dequantised;

static float rounded_level(const dequantised *d, float weight, int64_t index) {
    const float level =
        nearbyintf(weight / value_at(&d->rounding_scale, index, 1)) + value_at(&d->rounding_zero, index, 0);
    return fminf(fmaxf(level, d->least), d->most);
}

static bool make_weights(const deferred_bytes *bytes, void *to, gesso_error *err) {
    const dequantised *d = (const dequantised *)bytes;
    const int64_t count = element_count(&d->stored);
    float *weights = to;
    tensor_read(&d->stored, 0, count, DTYPE_F32, weights);
    tensor_evict(&d->stored);
    for (int64_t i = 0; i < count; i++) {
        const float level = d->rounding_scale.count ? rounded_level(d, weights[i], i) : weights[i];
        weights[i] = (level - value_at(&d->zero, i, 0)) * value_at(&d->scale, i, 1);
    }
    return true;
}

typedef struct {
    const onnx_model *model;
    data_files files;
    checkpoint *owner;
    const shape *kernel;
    gesso_error *err;
} reading;

// Along which a node's scales and zero points lie. A product's are its outputs'.
static int axis_of_scales(const onnx_node *n) {
    if (is_operator(n, "MatMulInteger")) return -1;
    return is_operator(n, "ConvInteger") ? 0 : int_attribute(n, "axis", 1);
}

static bool read_per_axis(const reading *r, const onnx_node *n, int slot, per_axis *p) {
    tensor_view view;
    if (!input_of(n, slot)) return true;
    if (!stored_view(r->model, stored_behind(n->in[slot])->stored, r->files, r->owner, &view, r->err)) return false;
    const int stated = axis_of_scales(n);
    const int axis = (int)clamp64(stated < 0 ? stated + r->kernel->rank : stated, -1, r->kernel->rank);
    const int64_t count = element_count(&view);
    if (!view.type.dtype || (count != 1 && (axis < 0 || count != shape_dim(r->kernel, axis))))
        return FAIL(r->err, GESSO_BAD_FILE, "%s (%s): its scale or zero point does not fit its kernel", node_name(n),
                    n->op->name);
    float *values = arena_alloc(&r->owner->memory, count, sizeof(float), r->err);
    if (values) tensor_read(&view, 0, count, DTYPE_F32, values);
    *p = (per_axis){values, count, count == 1 ? 1 : shape_product(r->kernel, axis + 1, r->kernel->rank)};
    return values;
}

static bool read_scaling(const reading *r, const onnx_node *n, per_axis *scale, per_axis *zero) {
    if (is_integer_product(n)) return read_per_axis(r, n, KERNEL_ZERO, zero);
    return read_per_axis(r, n, SCALE, scale) && read_per_axis(r, n, ZERO, zero);
}

bool dequantised_view(const onnx_model *m, const quantisation *q, data_files files, checkpoint *owner,
                      tensor_view *view, gesso_error *err) {
    const reading r = {m, files, owner, &view->type.shape, err};
    dequantised *d = arena_alloc(&owner->memory, 1, sizeof *d, err);
    if (!d) return false;
    d->stored = *view;
    if (q->rounded_by && (!dtype_is_float(view->type.dtype) || !level_range(q->rounded_by, &d->least, &d->most)))
        return FAIL(err, GESSO_UNSUPPORTED, "%s (QuantizeLinear): gesso does not take other than floats to 8 bits",
                    node_name(q->rounded_by));
    if (!read_scaling(&r, q->by, &d->scale, &d->zero) ||
        (q->rounded_by && !read_scaling(&r, q->rounded_by, &d->rounding_scale, &d->rounding_zero)))
        return false;
    d->bytes.make = make_weights;
    checkpoint_adopt(owner, &d->bytes, element_count(view) * sizeof(float));
    *view = (tensor_view){{DTYPE_F32, LAYOUT_DEFERRED, view->type.shape}, &d->bytes};
    return true;
}
