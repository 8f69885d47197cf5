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

typedef struct {
    const char *pass, *listing;
    const char *ops; // what is left, apart from inputs and weights; NULL for a near miss
} pass_case;

static const pass_case CASES[] = {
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
        if (n->op != OP_INPUT && n->op != OP_WEIGHT)
            text_printf(&ops, "%s%s%s", ops.length ? " " : "", n->hoisted ? "hoisted " : "", op_name(n->op));
    return ops;
}

static void check_case(const pass_case *c, pass_options options, const char *expected) {
    graph before = parse_case(c), after = parse_case(c);
    must(parse_pass_set(c->pass, &options.disabled, &err));
    options.disabled = ~options.disabled;
    must(run_passes(&after, "test", &options, &err));
    text old_ops = list_ops(&before), new_ops = list_ops(&after);
    assert_string_equal(new_ops.chars, expected ? expected : old_ops.chars);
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
