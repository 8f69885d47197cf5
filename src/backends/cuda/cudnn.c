// Convolutions and attention by cuDNN's graphs.
#include "backends/cuda/routines.h"

#include <stdlib.h>

#ifdef GESSO_CUDNN

enum { MAX_DESCRIPTORS = 40, ASKED_FOR = 16, OFFERS_PER_FORM = 3, LEAST_FOR_ATTENTION = 91301, WIDEST_HEAD = 256 };
// A tensor's id is its operand's slot, or one of these.
enum { ID_RESULT = MAX_OPERANDS, ID_SCALE, ID_FIRST_VIRTUAL };

typedef cudnnBackendDescriptor_t descriptor;

// Descriptors that are destroyed together. The first failure sticks.
typedef struct {
    card *card;
    descriptor made[MAX_DESCRIPTORS], operations[3];
    int count, operation_count;
    cudnnStatus_t status;
} drafting;

// cuDNN does not promise that a plan copies what it is made from, and NVIDIA's own front end keeps all of that alive.
typedef struct {
    drafting drafts;
    int users;
} shared_graph;

typedef struct {
    drafting drafts;
    descriptor plan;
    shared_graph *graph;
} execution;

static descriptor create(drafting *d, cudnnBackendDescriptorType_t type) {
    if (!d->status) d->status = d->card->api.cudnnBackendCreateDescriptor(type, &d->made[d->count]);
    return d->status ? NULL : d->made[d->count++];
}

static void set(drafting *d, descriptor of, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                int64_t count, const void *values) {
    if (!d->status) d->status = d->card->api.cudnnBackendSetAttribute(of, name, type, count, values);
}

// SET(d, of, TENSOR_STRIDES, INT64, int64_t, 1, 2)
#define SET(d, of, name, kind, type, ...)                                                                              \
    set(d, of, CUDNN_ATTR_##name, CUDNN_TYPE_##kind, sizeof((type[]){__VA_ARGS__}) / sizeof(type),                     \
        (type[]){__VA_ARGS__})
#define LINK(d, of, name, other) SET(d, of, name, BACKEND_DESCRIPTOR, descriptor, other)

static int64_t get(drafting *d, descriptor of, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                   int64_t most, void *values) {
    int64_t count = 0;
    if (!d->status) d->status = d->card->api.cudnnBackendGetAttribute(of, name, type, most, &count, values);
    return d->status ? 0 : min64(count, most);
}

static descriptor finalise(drafting *d, descriptor done) {
    if (!d->status) d->status = d->card->api.cudnnBackendFinalize(done);
    return done;
}

static void discard(drafting *d) {
    while (d->count) d->card->api.cudnnBackendDestroyDescriptor(d->made[--d->count]);
}

static cudnnDataType_t data_type(dtype type) {
    if (type == DTYPE_F32) return CUDNN_DATA_FLOAT;
    return type == DTYPE_F16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

static descriptor tensor_of(drafting *d, int id, dtype type, shape dims, shape strides) {
    descriptor t = create(d, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    SET(d, t, TENSOR_DATA_TYPE, DATA_TYPE, cudnnDataType_t, data_type(type));
    set(d, t, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, dims.rank, dims.dims);
    set(d, t, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, dims.rank, strides.dims);
    SET(d, t, TENSOR_UNIQUE_ID, INT64, int64_t, 1 + id);
    SET(d, t, TENSOR_BYTE_ALIGNMENT, INT64, int64_t, 16);
    if (id == ID_SCALE) SET(d, t, TENSOR_IS_BY_VALUE, BOOLEAN, bool, true);
    if (id >= ID_FIRST_VIRTUAL) SET(d, t, TENSOR_IS_VIRTUAL, BOOLEAN, bool, true);
    return finalise(d, t);
}

// From [items, height, width, channels], as it lies.
static descriptor picture_of(drafting *d, int id, dtype type, shape s) {
    const int64_t items = s.dims[0], height = s.dims[1], width = s.dims[2], channels = s.dims[3];
    return tensor_of(d, id, type, SHAPE(items, channels, height, width),
                     SHAPE(height * width * channels, 1, width * channels, channels));
}

static descriptor begin_operation(drafting *d, cudnnBackendDescriptorType_t type) {
    return d->operations[d->operation_count++] = create(d, type);
}

static void draft_sum(drafting *d, descriptor a, descriptor b, descriptor y) {
    descriptor kind = create(d, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    SET(d, kind, POINTWISE_MODE, POINTWISE_MODE, cudnnPointwiseMode_t, CUDNN_POINTWISE_ADD);
    SET(d, kind, POINTWISE_MATH_PREC, DATA_TYPE, cudnnDataType_t, CUDNN_DATA_FLOAT);
    finalise(d, kind);
    descriptor sum = begin_operation(d, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    LINK(d, sum, OPERATION_POINTWISE_PW_DESCRIPTOR, kind);
    LINK(d, sum, OPERATION_POINTWISE_XDESC, a);
    LINK(d, sum, OPERATION_POINTWISE_BDESC, b);
    LINK(d, sum, OPERATION_POINTWISE_YDESC, y);
    finalise(d, sum);
}

static descriptor window_of(drafting *d, const dense_attrs *a) {
    descriptor window = create(d, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    SET(d, window, CONVOLUTION_COMP_TYPE, DATA_TYPE, cudnnDataType_t, CUDNN_DATA_FLOAT);
    SET(d, window, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, cudnnConvolutionMode_t, CUDNN_CROSS_CORRELATION);
    SET(d, window, CONVOLUTION_SPATIAL_DIMS, INT64, int64_t, 2);
    SET(d, window, CONVOLUTION_PRE_PADDINGS, INT64, int64_t, a->pad_before, a->pad_before);
    SET(d, window, CONVOLUTION_POST_PADDINGS, INT64, int64_t, a->pad_after, a->pad_after);
    SET(d, window, CONVOLUTION_DILATIONS, INT64, int64_t, 1, 1);
    SET(d, window, CONVOLUTION_FILTER_STRIDES, INT64, int64_t, a->stride, a->stride);
    return finalise(d, window);
}

// The addend comes before the bias, as in the fused kernels that cuDNN has ready.
static void draft_conv(drafting *d, const op_call *call, const routine *form) {
    const dtype type = call->out.type.dtype;
    const shape y = call->out.type.shape, *k = &call->in[DENSE_KERNEL].type.shape;
    int terms[2], count = 0;
    if (present(&call->in[DENSE_ADDEND]) && !form->leaves_addend) terms[count++] = DENSE_ADDEND;
    if (present(&call->in[DENSE_BIAS]) && !form->leaves_bias) terms[count++] = DENSE_BIAS;
    descriptor results[3] = {0};
    for (int i = 0; i <= count; i++)
        results[i] = i == count ? picture_of(d, ID_RESULT, type, y) : picture_of(d, ID_FIRST_VIRTUAL + i, DTYPE_F32, y);
    descriptor x = picture_of(d, DENSE_X, type, call->in->type.shape), window = window_of(d, &call->attrs.dense);
    descriptor weights = picture_of(d, DENSE_KERNEL, type, SHAPE(k->dims[0], k->dims[2], k->dims[3], k->dims[1]));
    descriptor conv = begin_operation(d, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
    LINK(d, conv, OPERATION_CONVOLUTION_FORWARD_X, x);
    LINK(d, conv, OPERATION_CONVOLUTION_FORWARD_W, weights);
    LINK(d, conv, OPERATION_CONVOLUTION_FORWARD_Y, results[0]);
    LINK(d, conv, OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window);
    SET(d, conv, OPERATION_CONVOLUTION_FORWARD_ALPHA, FLOAT, float, 1);
    SET(d, conv, OPERATION_CONVOLUTION_FORWARD_BETA, FLOAT, float, 0);
    finalise(d, conv);
    for (int i = 0; i < count; i++) {
        descriptor term = picture_of(d, terms[i], type, terms[i] == DENSE_BIAS ? SHAPE(1, 1, 1, y.dims[3]) : y);
        draft_sum(d, results[i], term, results[i + 1]);
    }
}

static descriptor heads_of(drafting *d, int id, const tensor_view *v, int64_t heads) {
    const int64_t items = extent(v, 0), tokens = rows_per_item(v), width = extent(v, -1), size = width / heads;
    return tensor_of(d, id, v->type.dtype, SHAPE(items, heads, tokens, size), SHAPE(tokens * width, size, width, 1));
}

static void draft_attention(drafting *d, const op_call *call) {
#if CUDNN_VERSION >= 91301
    const int heads = call->attrs.attention.heads;
    descriptor attention = begin_operation(d, CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR);
    LINK(d, attention, OPERATION_SDPA_FWD_QDESC, heads_of(d, ATTENTION_Q, &call->in[ATTENTION_Q], heads));
    LINK(d, attention, OPERATION_SDPA_FWD_KDESC, heads_of(d, ATTENTION_K, &call->in[ATTENTION_K], heads));
    LINK(d, attention, OPERATION_SDPA_FWD_VDESC, heads_of(d, ATTENTION_V, &call->in[ATTENTION_V], heads));
    LINK(d, attention, OPERATION_SDPA_FWD_ODESC, heads_of(d, ID_RESULT, &call->out, heads));
    LINK(d, attention, OPERATION_SDPA_FWD_SCALEDESC,
         tensor_of(d, ID_SCALE, DTYPE_F32, SHAPE(1, 1, 1, 1), SHAPE(1, 1, 1, 1)));
    finalise(d, attention);
#else
    d->status = CUDNN_STATUS_NOT_SUPPORTED;
#endif
}

static descriptor draft_graph(drafting *d, const op_call *call, const routine *form) {
    if (call->op == OP_CONV)
        draft_conv(d, call, form);
    else
        draft_attention(d, call);
    descriptor graph = create(d, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    SET(d, graph, OPERATIONGRAPH_HANDLE, HANDLE, cudnnHandle_t, d->card->cudnn);
    set(d, graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, d->operation_count, d->operations);
    return finalise(d, graph);
}

static void issue(card *c, const routine *r, const op_call *call, void *workspace) {
    _Alignas(16) float scale = call->op == OP_ATTENTION ? attention_scale(call) : 0;
    void *by_id[ID_FIRST_VIRTUAL] = {
        [ID_RESULT] = call->out.data, [ID_SCALE] = call->op == OP_ATTENTION ? &scale : NULL};
    for (int slot = 0; slot < MAX_OPERANDS; slot++) by_id[slot] = call->in[slot].data;
    int64_t ids[ID_FIRST_VIRTUAL], count = 0;
    void *addresses[ID_FIRST_VIRTUAL];
    for (int id = 0; id < ID_FIRST_VIRTUAL; id++) {
        if (!by_id[id]) continue;
        addresses[count] = by_id[id];
        ids[count++] = 1 + id;
    }
    drafting d = {c, .status = c->api.cudnnSetStream(c->cudnn, c->stream)};
    descriptor pack = create(&d, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    set(&d, pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids);
    set(&d, pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, addresses);
    SET(&d, pack, VARIANT_PACK_WORKSPACE, VOID_PTR, void *, workspace);
    finalise(&d, pack);
    if (!d.status) d.status = c->api.cudnnBackendExecute(c->cudnn, ((execution *)r->plan)->plan, pack);
    discard(&d);
    if (d.status)
        error_set(&c->problem, GESSO_DEVICE_ERROR, "cuDNN could not run a layer (%s): %s", op_name(call->op),
                  c->api.cudnnGetErrorString(d.status));
}

static void let_go(shared_graph *graph) {
    if (--graph->users) return;
    discard(&graph->drafts);
    free(graph);
}

static void destroy_execution(execution *e) {
    discard(&e->drafts);
    let_go(e->graph);
    free(e);
}

static void destroy(card *c, routine *r) {
    destroy_execution(r->plan);
}

static bool is_exact_enough(cudnnBackendNumericalNote_t note, const tender *t) {
    switch (note) {
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return t->call->out.type.dtype != DTYPE_F32 || t->may_round;
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD: // these two also round what they have transformed
    case CUDNN_NUMERICAL_NOTE_FFT: return false;
    default: return true;
    }
}

// A convolution that is compiled at run time would be compiled again by every process, for each of its shapes.
static bool engine_suits(drafting *d, descriptor config, const tender *t) {
    cudnnBackendNumericalNote_t numerical[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    cudnnBackendBehaviorNote_t behaviour[CUDNN_BEHAVIOR_NOTE_TYPE_COUNT];
    descriptor engine = create(d, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    get(d, config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine);
    const int64_t numerical_count =
        get(d, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, COUNT_OF(numerical), numerical);
    const int64_t behaviour_count =
        get(d, engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, COUNT_OF(behaviour), behaviour);
    for (int i = 0; i < numerical_count; i++)
        if (!is_exact_enough(numerical[i], t)) return false;
    for (int i = 0; i < behaviour_count; i++)
        if (behaviour[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION && t->call->op == OP_CONV) return false;
    return true;
}

// NULL if the engine does not suit.
static execution *make_plan(card *c, shared_graph *graph, descriptor config, const tender *t) {
    execution *e = allocate(1, sizeof *e, &c->problem);
    if (!e) return NULL;
    *e = (execution){{c}, .graph = graph};
    graph->users++;
    drafting *d = &e->drafts;
    int64_t workspace = INT64_MAX;
    if (!engine_suits(d, config, t)) d->status = CUDNN_STATUS_NOT_SUPPORTED;
    e->plan = create(d, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    SET(d, e->plan, EXECUTION_PLAN_HANDLE, HANDLE, cudnnHandle_t, c->cudnn);
    LINK(d, e->plan, EXECUTION_PLAN_ENGINE_CONFIG, config);
    get(d, finalise(d, e->plan), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &workspace);
    if (!d->status && workspace <= LIBRARY_WORKSPACE) return e;
    destroy_execution(e);
    return NULL;
}

// The offers' ids count on from the form's. Each plan for attention takes a compilation, so there is only one.
static void offer_engines(card *c, tender *t, routine form, cudnnBackendHeurMode_t mode) {
    if (t->wanted != EVERY_OFFER && (t->wanted < form.id || t->wanted >= form.id + ASKED_FOR)) return;
    shared_graph *graph = allocate(1, sizeof *graph, &c->problem);
    if (!graph) return;
    *graph = (shared_graph){{c}, .users = 1};
    drafting *d = &graph->drafts;
    descriptor operations = draft_graph(d, t->call, &form), configs[ASKED_FOR];
    descriptor heuristics = create(d, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    LINK(d, heuristics, ENGINEHEUR_OPERATION_GRAPH, operations);
    SET(d, heuristics, ENGINEHEUR_MODE, HEUR_MODE, cudnnBackendHeurMode_t, mode);
    finalise(d, heuristics);
    for (int i = 0; i < ASKED_FOR; i++) configs[i] = create(d, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    const int64_t count =
        get(d, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, ASKED_FOR, configs);
    const int most = t->count + (t->call->op == OP_CONV ? OFFERS_PER_FORM : 1);
    for (int i = 0; i < count && t->count < most; i++, form.id++) {
        if (t->wanted != EVERY_OFFER && t->wanted != form.id) continue;
        form.plan = make_plan(c, graph, configs[i], t);
        if (form.plan) t->offers[t->count++] = form;
    }
    let_go(graph);
}

// Attention to a single key is kept from cuDNN, as PyTorch keeps it.
static bool has_fused_attention(const card *c, const op_call *call) {
    const int64_t keys = rows_per_item(&call->in[ATTENTION_K]);
    const int64_t size = extent(&call->out, -1) / call->attrs.attention.heads;
    return c->api.cudnn_version >= LEAST_FOR_ATTENTION && has_bf16(&c->base.target) &&
           call->out.type.dtype != DTYPE_F32 && size % VECTOR == 0 && size <= WIDEST_HEAD && keys > 1 &&
           !call->attrs.attention.causal && !present(&call->in[ATTENTION_MASK]);
}

// Three forms in turn: a convolution with its sums fused, the bare op, and that by the engines of last resort.
void ask_cudnn(card *c, tender *t) {
    const op_call *call = t->call;
    if (!c->api.cudnn_version || (call->op == OP_ATTENTION && !has_fused_attention(c, call))) return;
    if (!c->cudnn && c->api.cudnnCreate(&c->cudnn)) return;
    routine form = {1, "cudnn", issue, destroy};
    if (call->op == OP_CONV) {
        // An addend that repeats, as the time embedding does, needs a second kernel anyway.
        if (present(&call->in[DENSE_ADDEND]) ? rows_per_addend(call) == 1 : present(&call->in[DENSE_BIAS]))
            offer_engines(c, t, form, CUDNN_HEUR_MODE_A);
        form.leaves_bias = form.leaves_addend = true;
    }
    form.id += ASKED_FOR;
    offer_engines(c, t, form, CUDNN_HEUR_MODE_A);
    form.id += ASKED_FOR;
    if (!t->count) offer_engines(c, t, form, CUDNN_HEUR_MODE_FALLBACK);
}

void close_cudnn(card *c) {
    if (c->cudnn) c->api.cudnnDestroy(c->cudnn);
}

#else

void ask_cudnn(card *c, tender *t) {}

void close_cudnn(card *c) {}

#endif
