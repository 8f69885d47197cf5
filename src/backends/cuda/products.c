// Convolutions, linear layers and attention. All the operands of one have the same type, but for a mask in fp32 and
// a kernel in int8.
#include "backends/cuda/routines.h"

enum { MOST_BLOCKS = 65535 }; // along a grid's second and third axes

static arithmetic arithmetic_of(const card *c, const step *s) {
    const dtype type = s->call.out.type.dtype;
    if (type != DTYPE_F32) return type == DTYPE_F16 ? IN_FP16 : IN_BF16;
    return s->may_round && has_bf16(&c->base.target) ? IN_TF32 : IN_FP32;
}

static void launch_dense(card *c, const op_call *call, arithmetic kind) {
    const tensor_view *in = call->in, *y = &call->out, *weights = &in[DENSE_KERNEL];
    dense_args a = {numbers_of(in),
                    numbers_of(weights),
                    numbers_of(in + DENSE_BIAS),
                    numbers_of(in + DENSE_ADDEND),
                    numbers_of(y),
                    row_count(y),
                    extent(y, -1),
                    extent(in, -1),
                    rows_per_addend(call),
                    .taps_down = extent(weights, 2),
                    .taps_across = extent(weights, 3),
                    .stride = 1};
    if (call->op == OP_CONV) {
        a.height = extent(y, 1);
        a.width = extent(y, 2);
        a.from_height = extent(in, 1);
        a.from_width = extent(in, 2);
        a.stride = call->attrs.dense.stride;
        a.pad = call->attrs.dense.pad_before;
    }
    launch_kernel(c, KERNEL_dense_fp32 + kind,
                  (grid){ceil_div(a.rows, DENSE_ROWS), ceil_div(a.outputs, DENSE_COLUMNS), 1}, &a);
}

static grid attention_grid(const op_call *call) {
    const tensor_view *y = &call->out;
    const int heads = call->attrs.attention.heads;
    return (grid){ceil_div(rows_per_item(y), ATTENTION_QUERIES),
                  heads * ceil_div(extent(y, -1) / heads, ATTENTION_COLUMNS), extent(y, 0)};
}

static void launch_attention(card *c, const op_call *call, arithmetic kind) {
    const tensor_view *in = call->in, *y = &call->out;
    const int items = extent(y, 0), heads = call->attrs.attention.heads;
    const int queries = rows_per_item(y), keys = rows_per_item(in + ATTENTION_K);
    const strided mask = spread(in + ATTENTION_MASK, &SHAPE(items, heads, queries, keys));
    const attention_args a = {numbers_of(in),
                              numbers_of(in + ATTENTION_K),
                              numbers_of(in + ATTENTION_V),
                              mask.numbers,
                              numbers_of(y),
                              queries,
                              keys,
                              heads,
                              extent(y, -1) / heads,
                              call->attrs.attention.causal,
                              {mask.strides[0], mask.strides[1], mask.strides[2]},
                              attention_scale(call)};
    launch_kernel(c, KERNEL_attention_fp32 + kind, attention_grid(call), &a);
}

static bool is_gated(const op_call *call) {
    return call->op == OP_LINEAR && call->attrs.dense.gated;
}

static size_t gate_bytes(const op_call *call) {
    return is_gated(call) ? round_up(2 * (int64_t)type_bytes(&call->out.type), CARD_ALIGNMENT) : 0;
}

// The step without its gate, and with the result that would go into that at the start of the workspace.
static op_call product_of(const step *s, void *workspace) {
    op_call call = s->call;
    if (!is_gated(&call)) return call;
    call.attrs.dense.gated = false;
    call.in[DENSE_ADDEND] = (tensor_view){0};
    call.out.type.shape.dims[call.out.type.shape.rank - 1] *= 2;
    call.out.data = workspace;
    return call;
}

op_call tendered_of(const step *s, void *workspace) {
    const op_call call = product_of(s, workspace);
    return is_in_int8(&call) ? product_of_levels(&call, (char *)workspace + gate_bytes(&s->call)) : call;
}

// y = a + the call's bias + its addend, or with JOIN_GATED, y = a's first half * gelu(its second) + the addend.
// The axes are the addend's rows, the rows that share each, and the channels.
static void finish(card *c, const op_call *call, const tensor_view *a, join how) {
    const int64_t shared = rows_per_addend(call), width = extent(&call->out, -1), pitch = extent(a, -1);
    const strided rows = {numbers_of(a), {shared * pitch, pitch, 1}};
    strided addend = {0};
    if (present(&call->in[DENSE_ADDEND])) addend = (strided){numbers_of(&call->in[DENSE_ADDEND]), {width, 0, 1}};
    const strided tensors[] = {
        [MAP_A] = rows,
        [MAP_B] = how == JOIN_GATED ? shifted(rows, width) : spread(&call->in[DENSE_BIAS], &SHAPE(1, 1, width)),
        [MAP_C] = addend,
        [MAP_Y] = {numbers_of(&call->out), {shared * width, width, 1}},
    };
    launch_map(c, &SHAPE(row_count(&call->out) / shared, shared, width), tensors, how, ACT_NONE);
}

static void issue_in_library(card *c, const routine *r, const op_call *whole, void *workspace) {
    op_call own = *whole, rest = *whole;
    (r->leaves_bias ? &own : &rest)->in[DENSE_BIAS] = (tensor_view){0};
    (r->leaves_addend ? &own : &rest)->in[DENSE_ADDEND] = (tensor_view){0};
    if (card_ok(c)) r->issue(c, r, &own, workspace);
    if (present(&rest.in[DENSE_BIAS]) || present(&rest.in[DENSE_ADDEND])) finish(c, &rest, &rest.out, JOIN_SUM);
}

void issue_product(card *c, const routine *r, const step *s, void *workspace) {
    const op_call call = product_of(s, workspace);
    char *scratch = (char *)workspace + gate_bytes(&s->call);
    if (is_in_int8(&call))
        issue_in_int8(c, r, &call, scratch);
    else if (r->id != OWN_KERNEL)
        issue_in_library(c, r, &call, scratch);
    else if (call.op == OP_ATTENTION)
        launch_attention(c, &call, arithmetic_of(c, s));
    else
        launch_dense(c, &call, arithmetic_of(c, s));
    if (is_gated(&s->call)) finish(c, &s->call, &call.out, JOIN_GATED);
}

static size_t product_workspace(const target *t, const step *s) {
    return gate_bytes(&s->call) + integer_scratch(&s->call) + LIBRARY_WORKSPACE;
}

// The libraries read their input as it lies.
static bool accepts_dense(const op_call *call) {
    const tensor_view *in = call->in;
    return !present(in + DENSE_TAIL) && !present(in + DENSE_AFFINE) && !call->attrs.dense.act &&
           !call->attrs.dense.upsample && in[DENSE_BIAS].type.shape.rank < 2 &&
           (in[DENSE_KERNEL].type.layout != LAYOUT_PLAIN || call->op == OP_LINEAR) &&
           extent(in + DENSE_KERNEL, 0) <= (int64_t)MOST_BLOCKS * DENSE_COLUMNS &&
           (!is_in_int8(call) || integer_scratch(call) <= INT32_MAX) &&
           (!is_gated(call) || 2 * element_count(&call->out) <= INT32_MAX);
}

static bool accepts_attention(const op_call *call) {
    const grid blocks = attention_grid(call);
    return blocks.y <= MOST_BLOCKS && blocks.z <= MOST_BLOCKS;
}

// They have no `run`: a program issues each by its routine.
const kernel PRODUCT_KERNELS[] = {
    {OP_CONV, "dense", accepts_dense, product_workspace},
    {OP_LINEAR, "dense", accepts_dense, product_workspace},
    {OP_ATTENTION, "attention", accepts_attention, product_workspace},
    {0},
};
