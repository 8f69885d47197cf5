// Each rule three ways: what it makes of a graph, a near miss that it leaves alone, and the same values either way.
#include "evaluate.h"

#include "passes/passes.h"

#define LEAVES                                                                                                         \
    "%x = input \"x\" fp32 2x3x4x8\n%z = input \"z\" fp32 2x3x4x8\n%w = weight \"w\" fp32 8x8\n"                       \
    "%w2 = weight \"w2\" fp32 16x8\n%w3 = weight \"w3\" fp32 8x16\n%k = weight \"k\" fp32 8x8x3x3\n"                   \
    "%s = weight \"s\" fp32 8\n%b = weight \"b\" fp32 8\n%fixed = input \"fixed\" fixed=1 fp32 5x8\n"                  \
    "%step = input \"step\" int32 1\n"
#define SAME " kernel=%k stride=1 pad_before=1 pad_after=1\n"
#define NORM "%n = group_norm x=%x scale=%s shift=%b groups=2 epsilon=0.1"
#define HALVES "%l = linear x=%x kernel=%w2\n%u = slice x=%l axis=3 end=8\n%v = slice x=%l axis=3 start=8 end=16\n"
#define NUMBER(label, value) "%" label " = constant fp32 1 [ " #value " ]\n"
#define GELU_WITH(half)                                                                                                \
    NUMBER("root", 1.4142135)                                                                                          \
    NUMBER("one", 1)                                                                                                   \
    NUMBER("half", half)                                                                                               \
    "%d = binary a=%x b=%root function=over\n%e = unary x=%d function=erf\n%p = add a=%e b=%one\n"                     \
    "%m = mul a=%x b=%p\n%y = mul a=%m b=%half"
#define LAYER_NORM_ALONG(axis)                                                                                         \
    NUMBER("epsilon", 0.1)                                                                                             \
    "%m = reduce x=%x by=mean axis=" #axis "\n%d = binary a=%x b=%m function=minus\n%q = mul a=%d b=%d\n"              \
    "%v = reduce x=%q by=mean axis=" #axis "\n%e = add a=%v b=%epsilon\n%r = unary x=%e function=sqrt\n"               \
    "%n = binary a=%d b=%r function=over\n%p = mul a=%n b=%s\n%y = add a=%p b=%b"
#define GROUPS_OF(rows)                                                                                                \
    "%i = input \"i\" fp32 2x6x2x5\n%g = weight \"g\" fp32 6x1x1\n%r = reshape x=%i fp32 " rows "\n"                   \
    "%n = standardise x=%r epsilon=0.1\n%u = reshape x=%n fp32 2x6x2x5\n%p = mul a=%u b=%g\n%y = add a=%p b=%g"
#define SOFTMAX_OF_PIECES(axis, second)                                                                                \
    "%u = slice x=%x axis=" #axis " end=1\n%v = slice x=%x axis=" #axis " " second "\n%p = softmax x=%u\n"             \
    "%q = softmax x=%v\n%y = concat a=%p b=%q axis=" #axis
#define WAVES(second)                                                                                                  \
    "%t = input \"t\" fp32 2x1\n%c = constant fp32 4 [ 1 " second " 0.010002136 0.0010004044 ]\n%y = mul a=%c b=%t"
#define SCORES NUMBER("c", 0.3) "%t = transpose x=%z order=1243\n%m = matmul a=%x b=%t\n%p = mul a=%m b=%c\n"
#define ATTENDED "transpose transpose transpose transpose transpose attention transpose"
#define BORDER(value)                                                                                                  \
    NUMBER("c", value)                                                                                                 \
    "%r = expand x=%c fp32 2x1x4x8\n%p = concat a=%x b=%r axis=1\n%e = expand x=%c fp32 2x4x1x8\n"                     \
    "%q = concat a=%p b=%e axis=2\n%y = conv x=%q kernel=%k stride=2"
#define FIVE_STEPS "%steps = input \"steps\" int32 5\n%g = gather table=%fixed index=%steps\n"
// Every input lies on a level, so that rounding changes nothing and only the range does.
#define PAIR(second_scale)                                                                                             \
    NUMBER("scale", 0.5)                                                                                               \
    NUMBER("back", second_scale)                                                                                       \
    NUMBER("zero", 0)                                                                                                  \
    "%c = constant fp32 4 [ -3 -0.5 1.5 90 ]\n%q = quantise x=%c scale=%scale zero=%zero least=-4 most=127\n"          \
    "%y = dequantise x=%q scale=%back zero=%zero"

typedef struct {
    const char *pass, *listing;
    const char *ops; // what is left, apart from inputs, weights and reshapes; NULL for a near miss
} pass_case;

static const pass_case CASES[] = {
    {"remove-quantisation", PAIR(0.5), "constant clamp"},
    {"remove-quantisation", PAIR(0.25), NULL},
    {"simplify", NUMBER("c", 1) "%e = expand x=%c fp32 4x8\n%d = binary a=%x b=%e function=over\n%y = add a=%d b=%z",
     "add"},
    {"simplify", "%j = concat a=%x b=%z axis=1\n%y = slice x=%j axis=1 start=4 end=6", "slice"},
    {"simplify", "%j = concat a=%x b=%z axis=1\n%y = slice x=%j axis=1 start=2 end=4", NULL},
    {"simplify", NUMBER("c", 1) "%y = binary a=%c b=%x function=over", NULL},
    {"recover-frequencies", WAVES("0.099975586"), "constant mul"},
    {"recover-frequencies", WAVES("0.099914551"), NULL},
    {"recover-activations", "%g = unary x=%x function=sigmoid\n%y = mul a=%g b=%x", "activate"},
    {"recover-activations", "%g = unary x=%z function=sigmoid\n%y = mul a=%g b=%x", NULL},
    {"recover-activations", GELU_WITH(0.5), "activate"},
    {"recover-activations", GELU_WITH(0.25), NULL},
    {"recover-norms", LAYER_NORM_ALONG(3), "layer_norm"},
    {"recover-norms", LAYER_NORM_ALONG(2), NULL},
    {"recover-norms", GROUPS_OF("2x3x20"), "transpose group_norm transpose"},
    {"recover-norms", GROUPS_OF("2x4x15"), NULL},
    {"join-slices", SOFTMAX_OF_PIECES(1, "start=1 end=3"), "softmax"},
    {"join-slices", SOFTMAX_OF_PIECES(1, "start=2 end=3"), NULL},
    {"join-slices", SOFTMAX_OF_PIECES(3, "start=1 end=8"), NULL},
    {"recover-attention", SCORES "%a = softmax x=%p\n%y = matmul a=%a b=%z", ATTENDED},
    {"recover-attention",
     SCORES "%mask = input \"mask\" fp32 2x1x1x4\n%h = add a=%p b=%mask\n%a = softmax x=%h\n%y = matmul a=%a b=%z",
     ATTENDED},
    {"recover-attention", SCORES "%h = unary x=%p function=tanh\n%a = softmax x=%h\n%y = matmul a=%a b=%z", NULL},
    {"recover-attention",
     "%q = input \"q\" fp32 4x0\n%t = transpose x=%q order=21\n%m = matmul a=%q b=%t\n%a = softmax x=%m\n"
     "%v = input \"v\" fp32 4x8\n%y = matmul a=%a b=%v",
     NULL},
    {"remove-shuffles",
     "%l = linear x=%x kernel=%w\n%t = transpose x=%l order=1423\n%a = activate x=%t act=silu\n"
     "%r = reshape x=%a fp32 2x8x12\n%y = transpose x=%r order=132",
     "linear activate"},
    {"remove-shuffles", "%l = linear x=%x kernel=%w\n%t = transpose x=%l order=1423\n%y = softmax x=%t", NULL},
    {"fold-batch-norm", "%c = conv x=%x bias=%b" SAME "%p = mul a=%c b=%s\n%y = add a=%p b=%b", "mul add concat conv"},
    {"fold-batch-norm", "%c = conv x=%x" SAME "%p = mul a=%c b=%z\n%y = add a=%p b=%b", NULL},
    {"fuse-padding", BORDER(0), "conv"},
    {"fuse-padding", BORDER(1), NULL},
    {"fold-constants", "%c = constant fp32 1 [ 2 ]\n%d = mul a=%c b=%c\n%e = add a=%d b=%c\n%y = mul a=%x b=%e",
     "constant mul"},
    {"fold-constants", "%d = mul a=%s b=%b\n%y = mul a=%x b=%d", NULL},
    {"merge-duplicates", "%p = activate x=%x act=silu\n%q = activate x=%x act=silu\n%y = add a=%p b=%q",
     "activate add"},
    {"merge-duplicates", "%p = activate x=%x act=silu\n%q = activate x=%x act=gelu\n%y = add a=%p b=%q", NULL},
    {"merge-duplicates", "%c = constant fp32 1 [ 2 ]\n%d = constant fp32 1 [ 3 ]\n%y = add a=%c b=%d", NULL},
    {"share-prefix", "%r = repeat x=%x times=2\n%c = conv x=%r" SAME "%y = add a=%c b=%r", "conv add repeat"},
    {"share-prefix", "%r = repeat x=%x times=2\n%j = concat a=%x b=%z\n%y = add a=%r b=%j", NULL},
    {"tabulate-steps", "%g = gather table=%fixed index=%step\n%l = linear x=%g kernel=%w\n%y = activate x=%l act=silu",
     "linear activate gather"},
    {"tabulate-steps", "%g = gather table=%w index=%step\n%y = linear x=%g kernel=%w", NULL},
    {"tabulate-steps", FIVE_STEPS "%rows = weight \"rows\" fp32 5x8\n%y = add a=%g b=%rows", NULL},
    {"tabulate-steps", FIVE_STEPS "%i = unary x=%g function=to_integer\n%y = unary x=%i function=to_float", NULL},
    {"fuse-geglu", HALVES "%g = activate x=%v act=gelu\n%y = mul a=%u b=%g", "linear"},
    {"fuse-geglu", HALVES "%g = activate x=%u act=gelu\n%y = mul a=%v b=%g", NULL},
    {"fuse-geglu", HALVES "%g = activate x=%v act=silu\n%y = mul a=%u b=%g", NULL},
    {"fuse-epilogue", "%c = conv x=%x" SAME "%d = add a=%c b=%b\n%y = add a=%z b=%d", "conv"},
    {"fuse-epilogue", "%l = linear x=%x kernel=%w\n%d = add a=%l b=%z\n%y = mul a=%d b=%l", NULL},
    {"fuse-epilogue", "%l = linear x=%x kernel=%w\n%c = weight \"c\" fp32 4x8\n%y = add a=%l b=%c", NULL},
    {"fuse-norm-silu", NORM "\n%y = activate x=%n act=silu", "group_norm"},
    {"fuse-norm-silu", NORM "\n%a = activate x=%n act=silu\n%y = add a=%a b=%n", NULL},
    {"fuse-upsample", "%like = input \"like\" fp32 2x5x8x1\n%u = upsample x=%x like=%like\n%y = conv x=%u" SAME,
     "conv"},
    {"fuse-upsample", "%u = upsample x=%x\n%c = conv x=%u" SAME "%y = add a=%c b=%u", NULL},
    {"fuse-prologue", NORM " act=silu\n%y = conv x=%n" SAME, "group_affine conv"},
    {"fuse-prologue", NORM " like=%z\n%y = linear x=%n kernel=%w", "group_affine linear"},
    {"fuse-prologue", NORM "\n%y = linear x=%n kernel=%w act=gelu", NULL},
    {"fuse-concat", "%j = concat a=%x b=%z axis=3\n%y = linear x=%j kernel=%w3", "linear"},
    {"fuse-concat", "%j = concat a=%x b=%z axis=1\n%y = linear x=%j kernel=%w", NULL},
    {"hoist", "%l = linear x=%fixed kernel=%w\n%y = gather table=%l index=%step", "hoisted linear gather"},
    {"hoist", "%y = linear x=%x kernel=%w", NULL},
};

static graph parse_case(const pass_case *c) {
    text listing = {0};
    text_printf(&listing, "%s%s\noutput \"y\" %%y", LEAVES, c->listing);
    const graph g = parse(listing.chars);
    text_free(&listing);
    return g;
}

static text list_ops(const graph *g) {
    text ops = {0};
    for (const node *n = g->nodes + 1; n < g->nodes + g->node_count; n++)
        if (n->op != OP_INPUT && n->op != OP_WEIGHT && n->op != OP_RESHAPE)
            text_printf(&ops, "%s%s%s", ops.length ? " " : "", n->hoisted ? "hoisted " : "", op_name(n->op));
    must(ops.chars);
    return ops;
}

static void check_case(const pass_case *c, pass_options options, const char *expected) {
    graph before = parse_case(c), after = parse_case(c);
    must(parse_pass_set(c->pass, &options.disabled, &err));
    options.disabled = ~options.disabled;
    must(run_passes(&after, "test", &options, &err));
    text old_ops = list_ops(&before), new_ops = list_ops(&after);
    if (!same_string(new_ops.chars, expected ? expected : old_ops.chars))
        fail_msg("%s leaves '%s' of:\n%s", c->pass, new_ops.chars, c->listing);
    const float exact[] = {1, 0.1f, 0.01f, 0.001f};
    const bool corrects = expected && same_string(c->pass, "recover-frequencies");
    if (corrects) memcpy((void *)before.nodes[before.node_count - 2].value, exact, sizeof exact);
    must(relative_error(evaluate(&after, 0), evaluate(&before, 0), output_count(&before, 0)) < 1e-6);
    text_free(&old_ops);
    text_free(&new_ops);
    graph_free(&before);
    graph_free(&after);
}

static void each_pass_does_what_it_says(void **state) {
    for (int i = 0; pass_name(i); i++) {
        int hits = 0, misses = 0;
        for (const pass_case *c = CASES; c < CASES + COUNT_OF(CASES); c++) {
            if (!same_string(c->pass, pass_name(i))) continue;
            check_case(c, (pass_options){0}, c->ops);
            ++*(c->ops ? &hits : &misses);
        }
        if (!hits || !misses) fail_msg("%s needs a case and a near miss", pass_name(i));
    }
}

static bool refuse(const void *target, const op_call *call) {
    return false;
}

static void nothing_is_fused_that_the_back_end_refuses(void **state) {
    for (const pass_case *c = CASES; c < CASES + COUNT_OF(CASES); c++)
        if (starts_with(c->pass, "fuse-") && !same_string(c->pass, "fuse-norm-silu"))
            check_case(c, (pass_options){.accepts = refuse}, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_pass_does_what_it_says),
        cmocka_unit_test(nothing_is_fused_that_the_back_end_refuses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
