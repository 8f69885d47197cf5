#include "onnx/operators.h"

#include "onnx/stored.h"

#include <math.h>
#include <stdio.h>

enum { MAX_LIST = 1 << 26 };

static const onnx_operator OPERATORS[] = {
#define STANDARD(Name, since, slots, name, ...) {true, #Name, since, slots, import_##name, __VA_ARGS__},
#define MICROSOFT(Name, since, slots, name, ...) {false, #Name, since, slots, import_##name, __VA_ARGS__},
#include "onnx/operators.def"
};

const onnx_operator FUNCTION_RESULTS = {false, "a function", 1, "x*", import_identity};

bool is_standard_domain(const char *domain) {
    return !*domain || same_string(domain, "ai.onnx");
}

const onnx_operator *find_operator(const char *domain, const char *name) {
    const bool standard = is_standard_domain(domain);
    if (!standard && !same_string(domain, "com.microsoft")) return NULL;
    for (const onnx_operator *op = OPERATORS; op < OPERATORS + COUNT_OF(OPERATORS); op++)
        if (op->is_standard == standard && *op->name == *name && same_string(op->name, name)) return op;
    return NULL;
}

bool is_operator(const onnx_node *n, const char *standard_name) {
    return n->op && n->op->is_standard && same_string(n->op->name, standard_name);
}

bool passes_floats_on(const onnx_node *n) {
    return is_operator(n, "Identity") ||
           (is_operator(n, "Cast") && dtype_is_float(dtype_of_onnx(int_attribute(n, "to", 0))));
}

int slot_kind(const onnx_node *n, int slot) {
    const char *slots = n->op->slots;
    const int letters = (int)strcspn(slots, "*");
    if (slot < letters) return slots[slot] == '-' ? 0 : slots[slot];
    return slots[letters] ? slots[letters - 1] : 0;
}

bool is_kernel_slot(const onnx_node *n, int slot) {
    return slot_kind(n, slot) == 'K' || slot_kind(n, slot) == 'T';
}

bool is_given(const importing *c, int slot) {
    return slot < c->node->in_count && c->node->in[slot];
}

tensor input_at(const importing *c, int slot) {
    const onnx_weight *kernel = c->node->kernel;
    if (kernel && is_kernel_slot(c->node, slot)) return weight(c->root, kernel->name, kernel->role, kernel->shape);
    return is_given(c, slot) ? c->values[c->node->in[slot]->index] : (tensor){c->root.builder, 0};
}

bool wants_output(const importing *c, int index) {
    return index < c->node->out_count && c->node->out[index] && c->node->out[index]->needed;
}

void set_output(importing *c, int index, tensor x) {
    if (wants_output(c, index)) c->values[c->node->out[index]->index] = x;
}

bool all_well(const importing *c) {
    return builder_ok(c->root.builder);
}

static tensor fail(const importing *c, gesso_status status, const char *lead, const char *format, va_list args) {
    char reason[400];
    vsnprintf(reason, sizeof reason, format, args);
    if (all_well(c))
        error_set(&c->root.builder->error, status, "%s (%s): %s%s", node_name(c->node), c->node->op->name, lead,
                  reason);
    return (tensor){c->root.builder, 0};
}

tensor reject(const importing *c, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const tensor none = fail(c, GESSO_INVALID_ARGUMENT, "", format, args);
    va_end(args);
    return none;
}

tensor lacking(const importing *c, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const tensor none = fail(c, GESSO_UNSUPPORTED, "gesso does not take ", format, args);
    va_end(args);
    return none;
}

static double *new_numbers(importing *c, int64_t count) {
    if (count > MAX_LIST) lacking(c, "a list of %lld numbers", (long long)count);
    return all_well(c) ? arena_alloc(&c->scratch, count, sizeof(double), &c->root.builder->error) : NULL;
}

numbers known(importing *c, tensor x) {
    const tensor_view values = {node_of(x)->type, (void *)node_of(x)->value};
    if (node_of(x)->op != OP_CONSTANT) lacking(c, "a shape that is worked out from large tensors");
    double *at = new_numbers(c, count_of(x));
    for (int64_t i = 0; at && i < count_of(x); i++) at[i] = read_value(&values, i);
    return (numbers){at ? (int)count_of(x) : 0, at};
}

numbers known_input(importing *c, int slot) {
    return is_given(c, slot) ? known(c, input_at(c, slot)) : (numbers){-1};
}

numbers listed_attribute(importing *c, const char *name) {
    const Pb__Attribute *a = find_attribute(c->node, name);
    if (!a) return (numbers){-1};
    const int64_t count = (int64_t)(a->n_ints ? a->n_ints : a->n_floats);
    double *at = new_numbers(c, count);
    for (int64_t i = 0; at && i < count; i++) at[i] = a->n_ints ? (double)a->ints[i] : a->floats[i];
    return (numbers){at ? (int)count : -1, at};
}

numbers attribute_or_input(importing *c, const char *name, int slot) {
    return is_given(c, slot) ? known_input(c, slot) : listed_attribute(c, name);
}

int integer_at(numbers list, int index, int fallback) {
    return index < list.count ? (int)fmin(fmax(list.at[index], -INT32_MAX), INT32_MAX) : fallback;
}

int axis_within(const importing *c, int axis, int rank) {
    if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
    reject(c, "there is no axis %d among %d", axis, rank);
    return 0;
}

unsigned axis_set(const importing *c, numbers axes, int rank) {
    unsigned set = 0;
    for (int i = 0; i < axes.count; i++) set |= 1u << axis_within(c, integer_at(axes, i, 0), rank);
    return set;
}

tensor new_list(const importing *c, dtype type, int64_t count, void *values) {
    if (count > MAX_LIST) lacking(c, "a list of %lld numbers", (long long)count);
    return blank_constant(c->root.builder, type, SHAPE(count), values);
}

tensor along_axis(tensor vector, int axis, int rank) {
    shape s = {(int)max64(rank - axis, 1), {count_of(vector)}};
    for (int i = 1; i < s.rank; i++) s.dims[i] = 1;
    return reshape(vector, s);
}

tensor reversed(tensor x, int axis) {
    return take(x, with_number(FN_PLUS, counting(x, dim(x, axis), -1), dim(x, axis) - 1), axis);
}

tensor padded(tensor x, int axis, int before, int after, tensor value) {
    shape border = shape_of(x);
    border.dims[axis] = before;
    if (before) x = concat(expand(value, border), x, axis);
    border.dims[axis] = after;
    return after ? concat(x, expand(value, border), axis) : x;
}

tensor dense_with(tensor x, tensor kernel, tensor bias, op_id op, dense_attrs attrs) {
    const node n = {op, {[DENSE_X] = x.id, [DENSE_KERNEL] = kernel.id, [DENSE_BIAS] = bias.id}, .attrs.dense = attrs};
    return builder_add(x.builder, &n);
}
