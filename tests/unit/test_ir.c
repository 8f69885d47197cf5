#include "evaluate.h"

#include "base/half.h"
#include "ir/layers.h"

static void references_agree_with_pytorch(void **state) {
    bytes file;
    must(file_map("reference/ops.ir", &file, &err));
    char *listings = strndup((const char *)file.data, file.size);
    int cases[OP_COUNT] = {0};
    for (char *listing = listings, *end; listing; listing = end ? end + 2 : NULL) {
        if ((end = strstr(listing, "\n\n"))) *end = 0;
        graph g = parse(listing);
        const node *actual = &g.nodes[g.outputs[0].node], *expected = &g.nodes[g.outputs[1].node];
        must(type_equal(&actual->type, &expected->type));
        const void *values = evaluate(&g, 0);
        const double error = actual->type.dtype == DTYPE_I32
                                 ? memcmp(values, expected->value, type_bytes(&actual->type)) != 0
                                 : relative_error(values, expected->value, output_count(&g, 0));
        if (!(error < 2e-7)) fail_msg("%s is off by %g", op_name(actual->op), error);
        cases[actual->op]++;
        graph_free(&g);
    }
    for (op_id op = OP_NONE + 1; op < OP_COUNT; op++)
        if (!cases[op] && !(op_describe(op)->flags & OP_IS_LEAF)) fail_msg("%s has no case", op_name(op));
    free(listings);
    file_unmap(file);
}

static void a_listing_survives_a_round_trip(void **state) {
    const char *listing = "%1 = input \"x\" fixed=1 fp32 1x2x2x16\n"
                          "%2 = weight \"a b.weight\" fp16 panels 2x16\n"
                          "%3 = constant \"c\" fp32 2 [ 0.1 -3e+10 ]\n"
                          "%4 = linear \"a b\" x=%1 kernel=%2 bias=%3 act=silu hoisted fp32 1x2x2x2\n"
                          "%5 = layer_norm \"n\" x=%4 scale=%3 shift=%3 epsilon=1e-05 fp32 1x2x2x2\n"
                          "%6 = constant \"empty\" int32 0 [ ]\n"
                          "output \"y\" %5\n"
                          "output \"z\" %6\n";
    graph g = parse(listing);
    text printed = {0};
    graph_print(&g, &printed);
    assert_string_equal(printed.chars, listing);
    text_free(&printed);
    graph_free(&g);
}

static void a_bad_listing_names_its_line(void **state) {
    graph g;
    must_fail(graph_parse("%x = input fp32 2\n%y = add a=%x b=%z", &g, &err), "line 2: '%z' is not defined");
    must_fail(graph_parse("%x = input fp32 2\n%y = add a=%x", &g, &err), "the operand b is missing");
    must_fail(graph_parse("%x = input fp32 2\n%y = add a=%x b=%x fp32 3", &g, &err), "the type is wrong");
    must_fail(graph_parse("%x = constant fp32 3 [ 1 2 ]", &g, &err), "is not a number");
    must_fail(graph_parse("%x = weight fp32 0x4", &g, &err), "empty or too large");
    must_fail(graph_parse("%x = frobnicate", &g, &err), "is not an op");
}

static void the_first_error_sticks(void **state) {
    builder b;
    graph g;
    const scope root = builder_begin(&b, NULL, NULL);
    const tensor x = input(root, "x", DTYPE_F32, SHAPE(1, 4, 4, 6), false);
    const tensor bad = group_norm(at(at(root, "block.%d", 2), "norm"), x, 4, 1e-5f);
    builder_output("y", conv(at(root, "after"), add(bad, x), dim(bad, -1), SAME_3X3));
    must_fail(builder_finish(&b, &g, &err), "block.2.norm (group_norm): 6 channels do not make 4 groups");
}

static void numbering_ignores_the_order_of_making_and_drops_dead_nodes(void **state) {
    graph g = parse("%x = input \"x\" fp32 2\n%dead = add a=%x b=%x\n%b = activate \"b\" x=%x\n"
                    "%a = activate \"a\" x=%x\n%y = mul a=%a b=%b\noutput \"y\" %y");
    assert_int_equal(count_ops(&g, OP_ADD), 0);
    assert_string_equal(g.nodes[2].name, "a");
    assert_string_equal(g.nodes[3].name, "b");
    graph_free(&g);
}

static void halves_round_to_nearest_even(void **state) {
    must(half_to_float(0x3c00) == 1 && half_to_float(0x0001) == 0x1p-24f && half_to_float(0xfbff) == -65504);
    must(isinf(half_to_float(0x7c00)) && isnan(half_to_float(half_from_float(NAN))) &&
         half_from_float(65520) == 0x7c00);
    for (half h = 0; h < 0x7bff; h++) {
        const float tie = (half_to_float(h) + half_to_float(h + 1)) / 2;
        must(half_from_float(half_to_float(h)) == h && half_from_float(tie) == h + (h & 1));
        must(half_from_float(nextafterf(tie, 0)) == h && half_from_float(nextafterf(tie, INFINITY)) == h + 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(references_agree_with_pytorch),
        cmocka_unit_test(a_listing_survives_a_round_trip),
        cmocka_unit_test(a_bad_listing_names_its_line),
        cmocka_unit_test(the_first_error_sticks),
        cmocka_unit_test(numbering_ignores_the_order_of_making_and_drops_dead_nodes),
        cmocka_unit_test(halves_round_to_nearest_even),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
