// Launching gesso's own kernels, and folding any strided arithmetic into the one that maps.
#include "backends/cuda/card.h"

_Static_assert((int)CURVE_RELU == ACT_RELU && (int)CURVE_RELU + 1 == ACT_COUNT, "the kernels know every activation");
_Static_assert((int)MAP_AXES == MAX_RANK, "a map takes any shape");

void launch_kernel(card *c, kernel_id id, grid blocks, const void *arguments) {
    const int threads = id >= KERNEL_attention_fp32 && id <= KERNEL_attention_bf16 ? ATTENTION_BLOCK : BLOCK;
    void *parameters[] = {(void *)arguments};
    if (blocks.x)
        (void)CALL(c, "launch a kernel", cuLaunchKernel, c->kernels[id], blocks.x, blocks.y, blocks.z, threads, 1, 1, 0,
                   c->stream, parameters, NULL);
}

static const dtype NUMBER_TYPES[] = {
    [NUMBER_FP32] = DTYPE_F32,  [NUMBER_FP16] = DTYPE_F16,  [NUMBER_BF16] = DTYPE_BF16,
    [NUMBER_INT32] = DTYPE_I32, [NUMBER_INT64] = DTYPE_I64, [NUMBER_BOOL] = DTYPE_BOOL,
};

numbers numbers_of(const tensor_view *v) {
    for (number_kind kind = 0; kind < COUNT_OF(NUMBER_TYPES); kind++)
        if (NUMBER_TYPES[kind] == v->type.dtype) return (numbers){v->data, kind};
    return (numbers){0};
}

strided spread(const tensor_view *v, const shape *result) {
    strided s = {numbers_of(v)};
    int64_t stride = 1;
    for (int axis = result->rank; present(v) && axis--;) {
        const int64_t size = extent(v, axis - result->rank);
        s.strides[axis] = size == 1 ? 0 : stride;
        stride *= size;
    }
    return s;
}

strided shifted(strided s, int64_t elements) {
    s.numbers.data = (char *)s.numbers.data + elements * dtype_size(NUMBER_TYPES[s.numbers.kind]);
    return s;
}

// Axes along which every tensor runs on evenly become one, which saves a division for each.
static map_args merge_axes(const shape *result, const strided *tensors) {
    map_args a = {.sizes = {1}, .count = (int)shape_count(result)};
    for (int axis = result->rank; axis--;) {
        if (result->dims[axis] == 1) continue;
        bool runs_on = a.rank;
        for (int t = 0; runs_on && t < MAP_TENSORS; t++)
            runs_on = tensors[t].strides[axis] == (int64_t)a.strides[t][a.rank - 1] * a.sizes[a.rank - 1];
        for (int t = 0; !runs_on && t < MAP_TENSORS; t++) a.strides[t][a.rank] = (int)tensors[t].strides[axis];
        if (runs_on)
            a.sizes[a.rank - 1] *= (int)result->dims[axis];
        else
            a.sizes[a.rank++] = (int)result->dims[axis];
    }
    for (int t = 0; t < MAP_TENSORS; t++) a.tensors[t] = tensors[t].numbers;
    return a;
}

static bool suits_vectors(const map_args *a) {
    bool suits = a->sizes[0] % VECTOR == 0;
    for (int t = 0; t < MAP_TENSORS; t++) {
        if (!a->strides[t][0]) continue;
        suits &= a->strides[t][0] == 1 && (uintptr_t)a->tensors[t].data % 16 == 0;
        for (int axis = 1; axis < a->rank; axis++) suits &= a->strides[t][axis] % VECTOR == 0;
    }
    return suits;
}

void launch_map(card *c, const shape *result, const strided tensors[MAP_TENSORS], join how, activation act) {
    map_args a = merge_axes(result, tensors);
    a.function = how;
    a.act = (curve)act;
    const bool wide = suits_vectors(&a);
    if (wide) {
        for (int t = 0; t < MAP_TENSORS; t++) a.strides[t][0] *= VECTOR;
        a.sizes[0] /= VECTOR;
        a.count /= VECTOR;
    }
    launch_kernel(c, wide ? KERNEL_map_8 : KERNEL_map_1, grid_for(a.count), &a);
}

void launch_evaluate(card *c, const shape *result, const strided tensors[MAP_TENSORS], int function_id) {
    map_args a = merge_axes(result, tensors);
    a.function = function_id;
    launch_kernel(c, KERNEL_evaluate, grid_for(a.count), &a);
}

void launch_copy(card *c, const shape *s, strided to, strided from) {
    const strided tensors[MAP_TENSORS] = {[MAP_A] = from, [MAP_Y] = to};
    if (to.numbers.kind >= NUMBER_INT32 || from.numbers.kind >= NUMBER_INT32)
        launch_evaluate(c, s, tensors, EVALUATE_COPY);
    else
        launch_map(c, s, tensors, JOIN_NONE, ACT_NONE);
}
