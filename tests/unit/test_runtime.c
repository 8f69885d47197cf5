// Random graphs through the whole compiler, against the plain evaluation of the graph as it was built.
#include "evaluate.h"

#include "backends/cpu/cpu.h"
#include "ir/layers.h"
#include "runtime/memory_plan.h"
#include "runtime/session.h"

#include <stdatomic.h>
#include <stdio.h>

enum { GRAPHS = 100, GRAPHS_FOR_A_PASS = 10, NODES = 24, CHANNELS = 16 };

static void build_random(scope root, const void *seed, const tensor *inputs) {
    dice d = *(const dice *)seed;
    tensor made[NODES] = {inputs[0], inputs[1]};
    for (int i = 2; i < NODES; i++) {
        const tensor a = made[roll(&d, i > 4 ? i - 4 : 0, i - 1)], b = made[roll(&d, 0, i - 1)];
        const scope m = at(root, "%d", i);
        switch (roll(&d, 0, 7)) {
        case 0: made[i] = add(a, b); break;
        case 1: made[i] = silu(a); break;
        case 2: made[i] = add(linear(m, layer_norm(at(m, "norm"), a, 0.1f), CHANNELS), b); break;
        case 3:
            made[i] = add(b, conv(m, silu(group_norm(at(m, "norm"), concat(a, b, -1), 4, 0.1f)), CHANNELS, SAME_3X3));
            break;
        case 4: made[i] = reshape(silu(reshape(a, SHAPE(24, CHANNELS))), shape_of(a)); break;
        case 5: made[i] = attention(m, layer_norm(m, a, 0.1f), layer_norm(m, b, 0.1f), b, 2, false); break;
        case 6: made[i] = repeat(slice(a, 0, 1, 2), 2); break;
        default: made[i] = add(linear(m, layer_norm(at(m, "norm"), a, 0.1f), CHANNELS), a); break;
        }
    }
    builder_output("last", made[NODES - 1]);
    builder_output("other", made[roll(&d, 0, NODES - 1)]);
}

// Every weight that the network asks for, with those of its dead nodes.
typedef struct {
    char names[4 * NODES][32];
    tensor_type types[4 * NODES];
    int count;
} weight_list;

static bool note_weight(void *weights, const char *name, weight_role role, tensor_type *type, gesso_error *error) {
    weight_list *list = weights;
    snprintf(list->names[list->count], sizeof *list->names, "%s", name);
    list->types[list->count++] = *type;
    return true;
}

// The values come later, as replacements: the runtime would take others for a mapped file, and evict them.
static bool find_weight(const void *weights, const char *name, tensor_view *source, gesso_error *error) {
    const weight_list *list = weights;
    for (int i = 0; i < list->count; i++)
        if (same_string(list->names[i], name)) *source = (tensor_view){.type = list->types[i]};
    return true;
}

static graph build_plainly(const network *n, weight_list *list) {
    builder b;
    graph g;
    const scope root = builder_begin(&b, note_weight, list);
    tensor inputs[2];
    for (int i = 0; i < 2; i++) inputs[i] = input(root, n->inputs[i].name, DTYPE_F32, n->inputs[i].shape, false);
    n->build(root, n->config, inputs);
    must(builder_finish(&b, &g, &err));
    return g;
}

static bool overlap(const plan *p, node_id a, node_id b) {
    return p->offsets[a] < p->offsets[b] + type_bytes(&p->graph.nodes[b].type) &&
           p->offsets[b] < p->offsets[a] + type_bytes(&p->graph.nodes[a].type);
}

// No step writes over a value between its making and a step that reads it. What was made before the loop must outlast
// every step in it.
static void check_still_there(const plan *p, node_id value, int reader) {
    const node *n = &p->graph.nodes[value];
    if (!value || (is_leaf(n) && n->op != OP_INPUT)) return;
    int made = p->step_count - 1;
    while (made >= 0 && p->schedule[made] != value) made--;
    const int end = made < p->hoisted_count && reader >= p->hoisted_count ? p->step_count : reader;
    for (int i = made + 1; i < end; i++) must(!overlap(p, value, p->schedule[i]));
}

static void check_memory_plan(const plan *p) {
    const graph *g = &p->graph;
    for (int i = 0; i < p->step_count; i++) {
        const node_id id = p->schedule[i];
        const node *n = &g->nodes[id];
        must(p->memory[HOST].workspace_bytes + p->offsets[id] + type_bytes(&n->type) <= p->memory[HOST].bytes);
        for (int slot = 0; slot < MAX_OPERANDS; slot++) {
            const node_id operand = graph_source(g, n->in[slot]);
            check_still_there(p, operand, i);
            if (operand && !is_leaf(&g->nodes[operand]) && overlap(p, operand, id))
                must(op_describe(n->op)->flags & OP_OVERWRITES(slot) && p->offsets[operand] == p->offsets[id]);
        }
    }
    for (int i = 0; i < g->output_count; i++) check_still_there(p, graph_source(g, g->outputs[i].node), p->step_count);
}

static void check_graph(uint64_t seed, const session_options *options) {
    const dice d = {seed};
    const tensor_type type = {DTYPE_F32, LAYOUT_PLAIN, SHAPE(2, 3, 4, CHANNELS)};
    weight_set weights;
    network n = {"random", {{"x", DTYPE_F32, type.shape}, {"fixed", DTYPE_F32, type.shape, true}}, 2, build_random, &d,
                 &weights};
    weight_list list = {0};
    graph plain = build_plainly(&n, &list);
    weights_init(&weights, n.name, DTYPE_F32, find_weight, &list);
    session *s = session_create(options, &err);
    plan *p = session_bind(s, &n, &(input_shapes){{type.shape, type.shape}}, &err);
    must(p);
    check_memory_plan(p);
    for (stored_weight *w = weights.items; w < weights.items + weights.count; w++) {
        w->source.type = (tensor_type){DTYPE_F32, LAYOUT_PLAIN, w->type.shape};
        w->source.data = w->replacement = malloc(type_bytes(&w->source.type));
        fill_by_name(w->name, &w->source.type, w->replacement);
    }

    // The loop's first turn sees another x, so that nothing which it leaves behind can pass for the answer.
    float values[2 * 3 * 4 * CHANNELS];
    fill_by_name("fixed", &type, values);
    must(session_start(s, p, &err) && session_write(s, 1, DTYPE_F32, values, &err) && session_run_hoisted(s, &err));
    must(session_write(s, 0, DTYPE_F32, values, &err) && session_run(s, &err));
    fill_by_name("x", &type, values);
    must(session_write(s, 0, DTYPE_F32, values, &err) && session_run(s, &err));
    for (int output = 0; output < 2; output++) {
        must(session_read(s, output, DTYPE_F32, values, &err));
        const double error = relative_error(values, evaluate(&plain, output), COUNT_OF(values));
        if (!(error < 1e-4)) fail_msg("graph %d is off by %g", (int)seed, error);
    }
    session_destroy(s);
    weights_free(&weights);
    graph_free(&plain);
}

static void random_graphs_keep_their_meaning_without_each_pass(void **state) {
    session_options options = {0};
    must(cpu_backend.describe(NULL, 2, &options.target, &err));
    for (int pass = 0; pass_name(pass); pass++) {
        options.disabled_passes = (pass_set)1 << pass;
        for (int i = 0; i < GRAPHS_FOR_A_PASS; i++) check_graph(pass * GRAPHS_FOR_A_PASS + i, &options);
    }
}

static void and_on_each_instruction_set(void **state) {
    gesso_device d = {sizeof d};
    for (size_t i = 0; gesso_device_get(i, &d) && d.isa; i++) {
        session_options options = {0};
        if (!d.usable) continue;
        must(cpu_backend.describe(d.isa, 2, &options.target, &err));
        for (int seed = 0; seed < GRAPHS; seed++) check_graph(seed, &options);
    }
}

// Each sum takes one of the last `reach` results, so that about as many are alive together.
static void check_vast_plan(int reach) {
    enum { STEPS = 30000, MOST_ROWS = 3 };
    static tensor made[STEPS];
    static node_id schedule[2 * STEPS + 2];
    static size_t offsets[2 * STEPS + 2];
    static node_id holder[2 * STEPS * MOST_ROWS]; // of each cache line
    dice d = {reach};
    builder b;
    graph g;
    made[0] = input(builder_begin(&b, NULL, NULL), "x", DTYPE_F32, SHAPE(MOST_ROWS, CHANNELS), false);
    for (int i = 1; i < STEPS; i++)
        made[i] = add(slice(made[i - 1], 0, 0, 1), made[max64(i - roll(&d, reach / 2, reach), 0)]);
    builder_output("y", made[STEPS - 1]);
    must(builder_finish(&b, &g, &err));
    int count = 0;
    for (node_id id = 1; id < g.node_count; id++)
        if (!is_leaf(&g.nodes[id]) && !is_view(&g.nodes[id])) schedule[count++] = id;
    size_t size;
    must(count > STEPS && place_tensors(&g, false, schedule, count, offsets, &size, &err));
    must(size <= CACHE_LINE * COUNT_OF(holder));
    for (node_id id = 1; id < g.node_count; id++) {
        const node *n = &g.nodes[id];
        for (int slot = 0; slot < MAX_OPERANDS && n->in[slot]; slot++)
            for (size_t at = 0; at < type_bytes(&g.nodes[n->in[slot]].type); at += CACHE_LINE)
                must(holder[(offsets[n->in[slot]] + at) / CACHE_LINE] == n->in[slot]);
        for (size_t at = 0; at < type_bytes(&n->type); at += CACHE_LINE) holder[(offsets[id] + at) / CACHE_LINE] = id;
    }
    graph_free(&g);
}

static void no_live_tensors_overlap_in_a_vast_graph(void **state) {
    check_vast_plan(10);
    check_vast_plan(14000);
}

static void unequal_batches_name_both_inputs(void **state) {
    const network n = {"net",
                       {{"time", DTYPE_F32, SHAPE(ONE_OR_BATCH)},
                        {"picture", DTYPE_F32, SHAPE(ANY_BATCH)},
                        {"words", DTYPE_F32, SHAPE(ANY_BATCH)}},
                       3};
    must_fail(network_check_shapes(&n, &(input_shapes){{SHAPE(1), SHAPE(2), SHAPE(3)}}, &err),
              "the input words has a batch of 3, but picture of 2");
}

static void count_piece(void *counts, int64_t piece, int thread) {
    atomic_fetch_add((atomic_int *)counts + piece, 1);
}

static void the_pool_runs_each_piece_once(void **state) {
    enum { PIECES = 50, RUNS = 40 };
    atomic_int counts[PIECES] = {0};
    pool *p = pool_create(5, &err);
    for (int run = 0; run < RUNS * (PIECES + 1); run++) pool_run(p, run % (PIECES + 1), count_piece, counts);
    pool_destroy(p);
    for (int i = 0; i < PIECES; i++) assert_int_equal(counts[i], RUNS * (PIECES - i));
}

int main(int argc, char **argv) {
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_keep_their_meaning_without_each_pass),
        cmocka_unit_test(and_on_each_instruction_set),
        cmocka_unit_test(no_live_tensors_overlap_in_a_vast_graph),
        cmocka_unit_test(unequal_batches_name_both_inputs),
        cmocka_unit_test(the_pool_runs_each_piece_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
