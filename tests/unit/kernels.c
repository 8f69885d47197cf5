// Runs every kernel of every usable instruction set, or of the one named, against the scalar references.
//
// Each tensor ends at a guard page. Each case is run again with other threads, caches and variants, and in place,
// and must then give the same bits.
#include "backends/cpu/cpu.h"
#include "base/text.h"
#include "random.h"
#include "runtime/pack.h"
#include "runtime/quantise.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CASES = 40 };

static tensor_view floats(shape s) {
    return (tensor_view){.type = {DTYPE_F32, LAYOUT_PLAIN, s}};
}

static shape with_channels(shape s, int channels) {
    s.dims[s.rank - 1] = channels;
    return s;
}

static void add_dense_operands(dice *d, op_call *call, shape x, shape weights) {
    gesso_error err;
    call->in[DENSE_X] = floats(x);
    if (x.dims[x.rank - 1] % PANEL == 0 && roll(d, 0, 1))
        call->in[DENSE_TAIL] = floats(with_channels(x, PICK(d, 5, 16, 40)));
    weights.dims[1] = joined_channels(call);
    call->in[DENSE_KERNEL].type = (tensor_type){roll(d, 0, 2) ? DTYPE_F16 : DTYPE_F32, LAYOUT_PANELS, weights};
    if (roll(d, 0, 3)) call->in[DENSE_BIAS] = floats(SHAPE(weights.dims[0]));
    if (!call->attrs.dense.gated && !roll(d, 0, 4)) call->in[DENSE_BIAS] = floats(SHAPE(2, weights.dims[0]));
    if (roll(d, 0, 1)) call->in[DENSE_AFFINE] = floats(SHAPE(x.dims[0], 2, weights.dims[1]));
    call->attrs.dense.act = PICK(d, ACT_NONE, ACT_NONE, ACT_SILU, ACT_SILU, ACT_GELU);
    if (!op_infer(call, &err)) return;
    shape addend = call->out.type.shape;
    const int form = roll(d, 0, 3);
    for (int axis = form == 3 ? 0 : 1; form >= 2 && axis < addend.rank - 1; axis++) addend.dims[axis] = 1;
    if (form) call->in[DENSE_ADDEND] = floats(addend);
}

static op_call winograd_case(dice *d, int index) {
    op_call call = {OP_CONV, .attrs.dense = {.stride = 1, .pad_before = 1, .pad_after = 1, .upsample = index % 3 == 0}};
    if (index % 6 == 0) {
        call.attrs.dense.crop_height = roll(d, 0, 1);
        call.attrs.dense.crop_width = roll(d, 0, 1);
    }
    shape x = SHAPE(roll(d, 1, 2), roll(d, 1, 13), roll(d, 1, 13), PICK(d, 3, 16, 21, 32));
    if (index % 10 == 1) x = SHAPE(2, 5, 6, 340);               // several chunks
    if (index % 10 == 2) x = SHAPE(2, roll(d, 90, 99), 101, 2); // many blocks
    add_dense_operands(d, &call, x, SHAPE(index % 10 == 2 ? 3 : PICK(d, 3, 16, 23, 48, 70), 0, 3, 3));
    return call;
}

static op_call conv_case(dice *d, int index) {
    op_call call = {OP_CONV, .attrs.dense = {.stride = roll(d, 1, 2),
                                             .pad_before = roll(d, 0, 2),
                                             .pad_after = roll(d, 0, 1),
                                             .upsample = index % 5 == 0}};
    add_dense_operands(d, &call, SHAPE(roll(d, 1, 2), roll(d, 4, 9), roll(d, 4, 9), PICK(d, 3, 16, 21, 48)),
                       SHAPE(PICK(d, 5, 16, 37, 70), 0, roll(d, 1, 4), roll(d, 1, 3)));
    return call;
}

static op_call linear_case(dice *d, int index) {
    op_call call = {OP_LINEAR, .attrs.dense.gated = index % 4 == 0};
    const shape x = index % 10 == 1 ? SHAPE(2, 230, 16)
                                    : SHAPE(roll(d, 1, 3), roll(d, 1, 14), PICK(d, 1, 15, 16, 17, 64, 333, 656));
    add_dense_operands(d, &call, x, SHAPE(call.attrs.dense.gated ? PICK(d, 32, 96) : PICK(d, 1, 7, 16, 33, 64, 80), 0));
    return call;
}

static op_call int8_case(dice *d, int index) {
    op_call call = linear_case(d, index);
    if (index == 2)
        call = (op_call){OP_LINEAR, .in = {floats(SHAPE(7, 5120)), [DENSE_KERNEL] = floats(SHAPE(48, 5120))}};
    if (call.attrs.dense.gated) call.in[DENSE_AFFINE] = (tensor_view){0}; // so that a gate is checked exactly
    call.in[DENSE_KERNEL].type.dtype = DTYPE_I8;
    call.in[DENSE_KERNEL].type.layout = LAYOUT_QUADS;
    return call;
}

// Rows of two values lose nothing by rounding, and meet weights of 127 with the top level, where sums could saturate.
static bool is_exact_int8_case(const op_call *call, int index) {
    return index % 2 == 0 && !present(&call->in[DENSE_AFFINE]);
}

static op_call attention_case(dice *d, int index) {
    static const int head_sizes[] = {40, 64, 80, 160, 512, 1, 7, 14};
    const int size = head_sizes[index % COUNT_OF(head_sizes)], heads = size > 80 ? 1 : roll(d, 1, 3),
              batch = roll(d, 1, 2);
    const int queries = size > 80 ? roll(d, 1, 30) : PICK(d, 1, 23, 24, 25, 49, 77, 130), causal = index % 5 == 0;
    const tensor_view keys = floats(SHAPE(batch, causal ? queries : PICK(d, 1, 3, 64, 65, 77, 150), heads * size));
    op_call call = {OP_ATTENTION, .attrs.attention = {heads, causal, index % 7 == 2 ? 0.0625f : 0},
                    .in = {floats(SHAPE(batch, queries, heads * size)), keys, keys}};
    if (index % 3 == 1)
        call.in[ATTENTION_MASK] =
            floats(SHAPE(PICK(d, 1, batch), PICK(d, 1, heads), PICK(d, 1, queries), extent(&keys, 1)));
    return call;
}

static op_call norm_case(dice *d, op_id op) {
    const int groups = PICK(d, 1, 2, 8), channels = groups * PICK(d, 3, 10, 16, 21);
    const shape x = SHAPE(roll(d, 1, 3), PICK(d, 3, 17, 70, 300), channels);
    op_call call = {op, .attrs.norm = {1e-5f, groups, op == OP_GROUP_NORM ? roll(d, ACT_NONE, ACT_SILU) : ACT_NONE}};
    const bool joined = op == OP_GROUP_AFFINE && channels > PANEL && roll(d, 0, 1);
    call.in[NORM_X] = floats(with_channels(x, joined ? PANEL : channels));
    if (joined) call.in[NORM_TAIL] = floats(with_channels(x, channels - PANEL));
    call.in[NORM_SCALE] = call.in[NORM_SHIFT] = floats(SHAPE(channels));
    return call;
}

static op_call make_case(dice *d, const kernel *k, int index) {
    const tensor_view x = floats(SHAPE(roll(d, 1, 3), PICK(d, 1, 7, 8, 9, 31, 5000)));
    switch (k->op) {
    case OP_CONV: return same_string(k->name, "winograd") ? winograd_case(d, index) : conv_case(d, index);
    case OP_LINEAR: return same_string(k->name, "int8") ? int8_case(d, index) : linear_case(d, index);
    case OP_ATTENTION: return attention_case(d, index);
    case OP_GROUP_NORM:
    case OP_GROUP_AFFINE:
    case OP_LAYER_NORM: return norm_case(d, k->op);
    case OP_ADD:
    case OP_MUL: return (op_call){k->op, .in = {x, index % 3 ? x : floats(SHAPE(1))}};
    case OP_ACTIVATE: return (op_call){k->op, .attrs.activate = {index % ACT_COUNT}, .in = {x}};
    case OP_CLAMP: return (op_call){k->op, .attrs.clamp = {-0.5f, 1.25f}, .in = {x}};
    default: return (op_call){.op = k->op}; // its shape rule refuses this, so a kernel with no cases fails
    }
}

static struct {
    void *start;
    size_t size;
} mappings[32];
static int mapping_count;

static void *guarded(size_t size) {
    const size_t page = sysconf(_SC_PAGESIZE), room = round_up((int64_t)size, (int64_t)page);
    char *start = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || (room && mprotect(start + page, room, PROT_READ | PROT_WRITE) != 0)) abort();
    mappings[mapping_count].start = start;
    mappings[mapping_count++].size = room + 2 * page;
    memset(start + page, 0xff, room); // NaN
    return start + page + room - size;
}

// Rows of very different sizes, some all zero, with a mean and with a few channels that dwarf the rest.
static void make_uneven(dice *d, float *values, int64_t rows, int64_t channels) {
    for (int64_t row = 0; row < rows; row++) {
        const float size = row % 7 == 6 ? 0 : powf(10, (float)roll(d, -4, 4));
        for (int64_t c = 0; c < channels; c++, values++) *values = (*values + 1) * size * (c % 40 == 1 ? 100.f : 1);
    }
}

// The first keys of each row, up to all of them.
static void hide_keys(dice *d, float *mask, int64_t rows, int64_t keys) {
    for (int64_t row = 0; row < rows; row++)
        for (int64_t key = row % 5 == 4 ? keys : roll(d, 0, (int)keys - 1); key--;) mask[row * keys + key] = -INFINITY;
}

static void pack(const tensor_view *to, const tensor_view *from, pool *threads) {
    gesso_error err;
    const bool in_int8 = to->type.layout == LAYOUT_QUADS;
    tensor_view panels = *to;
    if (in_int8) panels.type = (tensor_type){DTYPE_F32, LAYOUT_PANELS, to->type.shape};
    if (in_int8) panels.data = guarded(type_bytes(&panels.type));
    if (!pack_weight(&panels, from, "kernel", threads, &err) ||
        (in_int8 && !quantise_kernel(to, panels.data, &(smoothing){0}, false, "kernel", threads, &err)))
        abort();
}

// Seven bits over a range of ten deviations give 2.3%.
static double tolerance(const step *s, int index) {
    if (same_string(s->kernel->name, "int8")) return is_exact_int8_case(&s->call, index) ? 4e-6 : 0.025;
    return same_string(s->kernel->name, "winograd") ? 1e-5 : 4e-6;
}

// Activations get large arguments, attention large scores, and the norms a mean that is far from zero.
static void fill(dice *d, op_call *call, int slot, int index, pool *threads) {
    tensor_view *v = &call->in[slot], plain = floats(v->type.shape);
    const bool is_norm = call->op == OP_GROUP_NORM || call->op == OP_GROUP_AFFINE || call->op == OP_LAYER_NORM;
    const bool extreme = index % 4 == 3 && slot == 0;
    float scale = 2;
    if (call->op == OP_ACTIVATE) scale = extreme ? 200 : 7;
    if (call->op == OP_ATTENTION && extreme) scale = 30;
    float *values = plain.data = guarded(type_bytes(&plain.type));
    for (int64_t i = 0; i < element_count(v); i++) values[i] = scale * roll_float(d) + (is_norm && extreme ? 30 : 0);
    if (call->op == OP_ATTENTION && slot == ATTENTION_MASK) hide_keys(d, values, row_count(v), extent(v, -1));
    if (call->op == OP_LINEAR && index % 2 && slot == DENSE_X) make_uneven(d, values, row_count(v), extent(v, -1));
    const bool exact = call->in[DENSE_KERNEL].type.layout == LAYOUT_QUADS && is_exact_int8_case(call, index);
    for (int64_t i = 0; exact && slot <= DENSE_KERNEL && i < element_count(v); i++)
        values[i] = values[i] > -1.5f ? 1.5f : slot == DENSE_KERNEL ? -1.5f : 0;
    v->data = v->type.layout == LAYOUT_PLAIN ? values : guarded(type_bytes(&v->type));
    if (v->data != values) pack(v, &plain, threads);
}

static const float *run(const target *t, pool *threads, step s, bool in_place) {
    const size_t size = type_bytes(&s.call.out.type);
    s.call.out.data = guarded(size);
    for (int i = 0; in_place && i < MAX_OPERANDS; i++) {
        if (!(op_describe(s.call.op)->flags & OP_OVERWRITES(i)) || !type_equal(&s.call.in[i].type, &s.call.out.type))
            continue;
        s.call.in[i].data = memcpy(s.call.out.data, s.call.in[i].data, size);
        break;
    }
    s.kernel->run(&(device){*t, threads}, &s, guarded(round_up((int64_t)step_workspace(t, &s), CACHE_LINE)));
    return s.call.out.data;
}

static double relative_error(const float *actual, const float *expected, int64_t count) {
    double error = 0, norm = 0;
    for (int64_t i = 0; i < count; i++) {
        error += pow(actual[i] - expected[i], 2);
        norm += pow(expected[i], 2);
    }
    return sqrt(error / fmax(norm, 1e-2));
}

// The last item of a batch, on its own.
static step last_item(step s) {
    const int64_t batch = extent(&s.call.out, 0);
    for (int i = 0; i <= MAX_OPERANDS; i++) {
        tensor_view *v = i < MAX_OPERANDS ? &s.call.in[i] : &s.call.out;
        const bool is_bias = i == DENSE_BIAS && s.call.op != OP_ATTENTION;
        if (v->type.shape.rank < 2 || v->type.layout != LAYOUT_PLAIN || is_bias || extent(v, 0) != batch) continue;
        v->type.shape.dims[0] = 1;
        v->data = (float *)v->data + (batch - 1) * element_count(v);
    }
    return s;
}

// Returns what is wrong, or NULL.
static const char *check(const char *isa, const kernel *k, int index, pool *const threads[2], double *error) {
    dice d = {1000u * k->op + index};
    gesso_error err;
    target one, many;
    step s = {make_case(&d, k, index), k};
    if (!cpu_backend.describe(isa, 1, &one, &err) || !cpu_backend.describe(isa, pool_size(threads[1]), &many, &err))
        return "no target";
    if (!op_infer(&s.call, &err) || (k->accepts && !k->accepts(&s.call))) return "the case is refused";
    for (int slot = 0; slot < MAX_OPERANDS; slot++)
        if (present(&s.call.in[slot])) fill(&d, &s.call, slot, index, threads[0]);
    const size_t size = type_bytes(&s.call.out.type);
    s.call.out.data = guarded(size);
    op_run_reference(&s.call);

    const float *actual = run(&one, threads[0], s, false);
    *error = relative_error(actual, s.call.out.data, element_count(&s.call.out));
    if (!(*error <= tolerance(&s, index))) return "it differs from the reference";
    const step last = last_item(s);
    const size_t item = type_bytes(&last.call.out.type);
    if (memcmp((const char *)actual + size - item, run(&one, threads[0], last, false), item) != 0)
        return "its place in the batch matters";
    many.l2_bytes = 16 << 10;
    many.l3_bytes = 256 << 10;
    s.variant = index % KERNEL_VARIANTS;
    if (memcmp(actual, run(&many, threads[1], s, true), size) != 0)
        return "threads, caches or working in place change the bits";
    return NULL;
}

int main(int argc, char **argv) {
    gesso_error err;
    pool *const threads[] = {pool_create(1, &err), pool_create(3, &err)};
    int passed = 0, failed = 0;
    bool usable;
    const instruction_set *set;
    for (int i = 0; (set = cpu_instruction_set(i, &usable)); i++) {
        if (!usable) printf("%s: skipped, since this processor lacks it\n", set->name);
        if (!usable || (argc > 1 && !same_string(argv[1], set->name))) continue;
        for (const kernel *const *k = set->kernels; *k; k++) {
            double worst = 0, error = 0;
            for (int index = 0; index < CASES; index++) {
                const char *problem = check(set->name, *k, index, threads, &error);
                if (problem)
                    printf("FAILED %s %s %s, case %d: %s (error %.1e)\n", set->name, op_name((*k)->op), (*k)->name,
                           index, problem, error);
                ++*(problem ? &failed : &passed);
                worst = fmax(worst, error);
                for (; mapping_count; mapping_count--)
                    munmap(mappings[mapping_count - 1].start, mappings[mapping_count - 1].size);
            }
            printf("%-9s %-13s %-12s largest error %.1e\n", set->name, op_name((*k)->op), (*k)->name, worst);
        }
    }
    pool_destroy(threads[0]);
    pool_destroy(threads[1]);
    printf("%d passed, %d failed\n", passed, failed);
    return failed || !passed;
}
