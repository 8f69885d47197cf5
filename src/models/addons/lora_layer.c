#include "models/addons/lora_layer.h"

#include "models/addons/peft_config.h"

#include <math.h>

static tensor_view leaf(const lora_layer *l, lora_leaf which) {
    return l->leaves[which] ? *l->leaves[which] : (tensor_view){0};
}

static bool has_any(const lora_layer *l, lora_leaf first, lora_leaf last) {
    for (lora_leaf which = first; which <= last; which++)
        if (l->leaves[which]) return true;
    return false;
}

// Beside a core, LyCORIS keeps the left factor transposed.
static bool lycoris_factors(const lora_layer *l, lora_leaf left, tensor_view core, factors *f, arena *a,
                            gesso_error *err) {
    const tensor_view up = leaf(l, left);
    *f = (factors){up, leaf(l, left + 1), core};
    return !present(&core) || up.type.shape.rank != 2 || tensor_transposed(&f->up, &up, a, err);
}

static bool read_kronecker(const lora_layer *l, weight_patch *p, arena *a, gesso_error *err) {
    p->kind = PATCH_KRONECKER;
    p->terms[0] = (factors){leaf(l, LEAF_KRON_1A), leaf(l, LEAF_KRON_1B)};
    if (!lycoris_factors(l, LEAF_KRON_2A, leaf(l, LEAF_KRON_T2), &p->terms[1], a, err)) return false;
    if (l->leaves[LEAF_KRON_1]) p->terms[0] = (factors){leaf(l, LEAF_KRON_1)};
    if (l->leaves[LEAF_KRON_2]) p->terms[1] = (factors){leaf(l, LEAF_KRON_2)};
    return true;
}

// A left factor, and the right one that follows it among the leaves.
static bool has_both(const lora_layer *l, lora_leaf first) {
    return l->leaves[first] && l->leaves[first + 1];
}

static bool read_factors(const lora_layer *l, weight_patch *p, arena *a, gesso_error *err) {
    const bool product = has_any(l, LEAF_UP, LEAF_UP_BIAS), hadamard = has_any(l, LEAF_HADA_1A, LEAF_HADA_T2);
    const bool kronecker = has_any(l, LEAF_KRON_1, LEAF_KRON_T2), whole = l->leaves[LEAF_DIFF];
    if (product + hadamard + kronecker + whole > 1)
        return FAIL(err, GESSO_UNSUPPORTED, "the layer of %s has factors of several kinds at once", l->name);
    if (product && has_both(l, LEAF_UP)) {
        p->terms[0] = (factors){leaf(l, LEAF_UP), leaf(l, LEAF_DOWN), leaf(l, LEAF_MID)};
        return true;
    }
    if (has_both(l, LEAF_HADA_1A) && has_both(l, LEAF_HADA_2A)) {
        p->kind = PATCH_HADAMARD;
        return lycoris_factors(l, LEAF_HADA_1A, leaf(l, LEAF_HADA_T1), &p->terms[0], a, err) &&
               lycoris_factors(l, LEAF_HADA_2A, leaf(l, LEAF_HADA_T2), &p->terms[1], a, err);
    }
    if ((l->leaves[LEAF_KRON_1] || has_both(l, LEAF_KRON_1A)) && (l->leaves[LEAF_KRON_2] || has_both(l, LEAF_KRON_2A)))
        return read_kronecker(l, p, a, err);
    // A whole difference is a Kronecker product with no first term.
    if (whole) *p = (weight_patch){PATCH_KRONECKER, .terms[1].up = leaf(l, LEAF_DIFF)};
    return whole || (l->leaves[LEAF_DIFF_BIAS] && !product && !hadamard && !kronecker) ||
           FAIL(err, GESSO_BAD_FILE, "the layer of %s lacks one of its factors", l->name);
}

static bool read_number(const lora_layer *l, lora_leaf which, float *value, gesso_error *err) {
    *value = NAN;
    if (element_count(l->leaves[which]) == 1) tensor_read(l->leaves[which], 0, 1, DTYPE_F32, value);
    return isfinite(*value) ||
           FAIL(err, GESSO_BAD_FILE, "the layer of %s has an alpha that is not one number", l->name);
}

// Alpha over the rank. Where no matrix is in factors there is no rank, and trainers then scale nothing.
static bool read_scale(const lora_layer *l, const char *weight_name, const json_t *peft_config, weight_patch *p,
                       gesso_error *err) {
    const bool by_second = p->kind == PATCH_KRONECKER && present(&p->terms[1].down);
    const factors *ranked = &p->terms[by_second ? 1 : 0];
    const int64_t rank = present(&ranked->down) ? extent(&ranked->down, 0) : 0;
    if (l->leaves[LEAF_SCALE]) return read_number(l, LEAF_SCALE, &p->scale, err);
    p->scale = rank ? peft_scale(peft_config, l->target.part, weight_name, rank) : 1;
    if (!rank || !l->leaves[LEAF_ALPHA]) return true;
    if (!read_number(l, LEAF_ALPHA, &p->scale, err)) return false;
    p->scale /= (float)rank;
    return true;
}

bool lora_layer_patches(const lora_layer *l, const char *weight_name, const json_t *peft_config, weight_patch *weight,
                        weight_patch *bias, arena *a, gesso_error *err) {
    if (!read_factors(l, weight, a, err) || !read_scale(l, weight_name, peft_config, weight, err)) return false;
    // PEFT's magnitudes are always the outputs'. LyCORIS shows by their shape which it means.
    const tensor_view *by_shape = l->leaves[LEAF_DORA_SCALE];
    weight->magnitude = leaf(l, by_shape ? LEAF_DORA_SCALE : LEAF_MAGNITUDE);
    weight->by_input = by_shape && extent(by_shape, 0) == 1 && element_count(by_shape) > 1;
    const bool scaled = l->leaves[LEAF_UP_BIAS];
    *bias = (weight_patch){PATCH_KRONECKER, .terms[1].up = leaf(l, scaled ? LEAF_UP_BIAS : LEAF_DIFF_BIAS),
                           .scale = scaled ? weight->scale : 1};
    return true;
}
