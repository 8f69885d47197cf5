#include "models/int8/int8.h"

#include "base/quads.h"
#include "ir/selection.h"

enum { LEAST_WIDTH = 32 };

// A denoiser's first and last linear layers, and those that run once for a picture and so would gain nothing.
static const char *const FLOAT_IN_DENOISERS[] = {"time_emb",   "add_embedding", "class_embedding", "attn2.to_k",
                                                 "attn2.to_v", "controlnet_",   "conv_in",         "conv_out"};

static const onnx_weight *imported_weight(const int8_rules *r, const char *name) {
    const onnx_weight *w = r->graph ? r->graph->weights : NULL;
    while (w && !same_string(w->name, name)) w = w->next;
    return w;
}

static bool is_first_or_last(const onnx_model *graph, const onnx_weight *kernel) {
    const onnx_weight *first = NULL, *last = NULL;
    for (int i = 0; i < graph->node_count; i++) {
        const onnx_weight *w = graph->nodes[i]->kernel;
        if (!w || w->role != ROLE_KERNEL) continue;
        if (!first) first = w;
        last = w;
    }
    return kernel == first || kernel == last;
}

static bool is_kept_by_user(const int8_rules *r, const stored_weight *w) {
    return is_selected(r->float_layers, OP_LINEAR, w->name);
}

bool suits_int8(const int8_rules *r, const stored_weight *w) {
    const shape *s = &w->type.shape;
    if (w->role != ROLE_KERNEL || s->rank != 2 || s->dims[1] > MAX_QUAD_INPUTS || is_kept_by_user(r, w)) return false;
    if (min64(s->dims[0], s->dims[1]) < LEAST_WIDTH) return false;
    const onnx_weight *imported = imported_weight(r, w->name);
    if (imported && r->graph->is_quantised) return imported->quantised.by; // its author has chosen
    if (r->graph && r->part == PART_NETWORK) return !is_first_or_last(r->graph, imported);
    for (size_t i = 0; i < COUNT_OF(FLOAT_IN_DENOISERS); i++)
        if (strstr(w->name, FLOAT_IN_DENOISERS[i])) return false;
    return gains_from_int8(r->part);
}

bool choose_int8(const void *rules, stored_weight *w) {
    const int8_rules *r = rules;
    if (r->is_engine) return w->source.type.layout == LAYOUT_QUADS && !is_kept_by_user(r, w);
    const calibrated_layer *l = calibration_find(r->table, PARTS[r->part].name, w->name);
    w->smoothing.as_given = r->graph && r->graph->is_quantised;
    if (l && l->inputs == w->type.shape.dims[1] && !w->smoothing.as_given) w->smoothing = l->smoothing;
    return suits_int8(r, w) && (!l || l->in_int8);
}

bool check_calibration_fits(const int8_rules *r, const weight_set *set, gesso_error *err) {
    const calibration_table *t = r->table;
    if (r->is_engine && set->precision == DTYPE_I8)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "the engine is in int8 already; %s is for compiling its checkpoint",
                    t->path);
    for (const calibrated_layer *l = t->layers; l < t->layers + t->count; l++) {
        const stored_weight *w = weights_find(set, l->weight);
        if (same_string(l->part, set->name) && (!w || shape_dim(&w->type.shape, 1) != l->inputs))
            return FAIL(err, GESSO_INVALID_ARGUMENT, "%s is for another model: this %s has no %s of %lld inputs",
                        t->path, set->name, l->weight, (long long)l->inputs);
    }
    return true;
}
