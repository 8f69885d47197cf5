// The started plan's inputs and outputs.
#include "runtime/session_state.h"

#include <math.h>
#include <stdlib.h>

static const lane *lane_with(const session *s, node_id id) {
    return s->started->graph.nodes[id].on_device ? s->card : &s->host;
}

static node_id output_node(const session *s, int output) {
    return s->started->graph.outputs[output].node;
}

static bool check_input(const network *n, const port *p, const tensor_view *given, const void *converted,
                        gesso_error *err) {
    const float *floats = converted;
    const int32_t *integers = converted;
    for (int64_t i = 0, count = element_count(given); i < count; i++) {
        if (p->dtype == DTYPE_F32 && !n->takes_any_number && !isfinite(floats[i]))
            return FAIL(err, GESSO_NOT_FINITE, "%s: the input %s holds NaN or infinity", n->name, p->name);
        if (p->dtype != DTYPE_I32) continue;
        if (given->type.dtype == DTYPE_I64 && dtype_read(DTYPE_I64, given->data, i) != integers[i])
            return FAIL(err, GESSO_INVALID_ARGUMENT, "%s: the input %s holds an integer beyond 32 bits", n->name,
                        p->name);
        if (p->index_limit && (uint32_t)integers[i] >= p->index_limit)
            return FAIL(err, GESSO_INVALID_ARGUMENT, "%s: the input %s holds %d, outside 0 to %lld", n->name, p->name,
                        integers[i], (long long)p->index_limit - 1);
    }
    return true;
}

bool session_write(session *s, int input, dtype type, const void *data, gesso_error *err) {
    const network *n = s->started->network;
    const lane *l = lane_with(s, 1 + input);
    const tensor_view to = plan_view(s->started, 1 + input), given = {{type, .shape = to.type.shape}, (void *)data};
    void *values = type == to.type.dtype ? given.data : allocate(type_bytes(&to.type), 1, err);
    if (!values) return false;
    if (values != data) dtype_convert(to.type.dtype, values, type, data, element_count(&to));
    const bool ok = check_input(n, &n->inputs[input], &given, values, err) &&
                    l->backend->upload(l->device, to.data, values, type_bytes(&to.type), err);
    if (values != data) free(values);
    return ok;
}

static bool check_output(const plan *p, int output, const float *values, gesso_error *err) {
    bool finite = true;
    for (int64_t i = 0, count = shape_count(&plan_output_type(p, output)->shape); i < count; i++)
        finite &= isfinite(values[i]) != 0;
    const bool may_overflow = p->home.card && p->home.arithmetic == DTYPE_F16;
    return finite ||
           FAIL(err, GESSO_NOT_FINITE, "%s gave NaN or infinity in %s; its weights may be damaged%s", p->network->name,
                p->graph.outputs[output].name, may_overflow ? ", or it needs more range than fp16 has: try bf16" : "");
}

bool session_read(session *s, int output, dtype type, void *data, gesso_error *err) {
    const plan *p = s->started;
    const lane *l = lane_with(s, output_node(s, output));
    const tensor_view made = plan_view(p, output_node(s, output));
    void *values = type == made.type.dtype ? data : allocate(type_bytes(&made.type), 1, err);
    if (!values) return false;
    const bool ok =
        l->backend->download(l->device, values, made.data, type_bytes(&made.type), err) &&
        (made.type.dtype != DTYPE_F32 || p->network->takes_any_number || check_output(p, output, values, err));
    if (values != data) {
        dtype_convert(type, data, made.type.dtype, values, element_count(&made));
        free(values);
    }
    return ok;
}

// Integers go by way of the host, which checks them: they may be indices.
bool session_write_from_card(session *s, int input, dtype type, const void *data, gesso_error *err) {
    const lane *card = s->card;
    const tensor_view to = plan_view(s->started, 1 + input), given = {{type, .shape = to.type.shape}, (void *)data};
    if (lane_with(s, 1 + input) == card && to.type.dtype == DTYPE_F32 && (type == DTYPE_F32 || type == DTYPE_F16))
        return card->backend->copy(card->device, &to, &given, err);
    void *values = allocate(type_bytes(&given.type), 1, err);
    const bool ok = values && card->backend->download(card->device, values, data, type_bytes(&given.type), err) &&
                    session_write(s, input, type, values, err);
    free(values);
    return ok;
}

// A card's kernels write no other types.
static bool card_converts_to(dtype type) {
    return type == DTYPE_F32 || type == DTYPE_F16 || type == DTYPE_I32 || type == DTYPE_I64 || type == DTYPE_BOOL;
}

bool session_read_to_card(session *s, int output, dtype type, void *data, gesso_error *err) {
    const lane *card = s->card;
    const node_id id = output_node(s, output);
    const tensor_view made = plan_view(s->started, id), to = {{type, .shape = made.type.shape}, data};
    if (lane_with(s, id) == card && card_converts_to(type)) return card->backend->copy(card->device, &to, &made, err);
    void *values = allocate(type_bytes(&to.type), 1, err);
    const bool ok = values && session_read(s, output, type, values, err) &&
                    card->backend->upload(card->device, data, values, type_bytes(&to.type), err);
    free(values);
    return ok;
}

bool session_feed_back(session *s, int output, int input, gesso_error *err) {
    const tensor_view from = plan_view(s->started, output_node(s, output)), to = plan_view(s->started, 1 + input);
    const lane *source = lane_with(s, output_node(s, output)), *destination = lane_with(s, 1 + input);
    const size_t size = type_bytes(&from.type);
    if (source->card && destination->card) return source->backend->copy(source->device, &to, &from, err);
    return source->card ? source->backend->download(source->device, to.data, from.data, size, err)
                        : destination->backend->upload(destination->device, to.data, from.data, size, err);
}
