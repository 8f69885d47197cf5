#include "passes/passes.h"

#include "base/file.h"
#include "base/machine.h"
#include "ir/listing.h"
#include "ir/selection.h"
#include "passes/rewrite.h"

static const pass *const PASSES[] = {
#define PASS(name) &name##_pass,
#include "passes/passes.def"
#undef PASS
};

enum { PASS_COUNT = COUNT_OF(PASSES) }; // NOLINT(bugprone-sizeof-expression): of pointers

const char *pass_name(int index) {
    return index < PASS_COUNT ? PASSES[index]->name : NULL;
}

static bool add_to_set(const char *name, pass_set *set, gesso_error *err) {
    char known[512] = "";
    for (int i = 0; i < PASS_COUNT; i++) {
        if (same_string(name, pass_name(i))) {
            *set |= (pass_set)1 << i;
            return true;
        }
        list_word(known, sizeof known, pass_name(i));
    }
    return FAIL(err, GESSO_INVALID_ARGUMENT, "there is no pass '%s'; the passes are %s", name, known);
}

bool parse_pass_set(const char *names, pass_set *set, gesso_error *err) {
    *set = 0;
    for (char name[SELECTION_WORD_BYTES]; selection_next(&names, name);)
        if (!add_to_set(name, set, err)) return false;
    return true;
}

static bool dump(const graph *g, const char *folder, const char *network, int number, const char *stage,
                 gesso_error *err) {
    if (!folder) return true;
    text listing = {0};
    file_path path;
    graph_print(g, &listing);
    const bool ok = text_finish(&listing, err) &&
                    path_format(&path, err, "%s/%s.%02d-%s.ir", folder, network, number, stage) &&
                    file_write(path.chars, listing.chars, listing.length, err);
    text_free(&listing);
    return ok;
}

bool dump_placed(const graph *g, const char *network, const pass_options *options, gesso_error *err) {
    return dump(g, options->dump_folder, network, PASS_COUNT + 1, "placed", err);
}

bool run_passes(graph *g, const char *network, const pass_options *options, gesso_error *err) {
    if (!dump(g, options->dump_folder, network, 0, "built", err)) return false;
    for (int i = 0; i < PASS_COUNT; i++) {
        if (options->disabled >> i & 1) continue;
        const pass *p = PASSES[i];
        gesso_pass stats = {.part = network, .name = p->name, .nodes_before = g->node_count - 1};
        const double start = seconds_now();
        if (p->annotate)
            stats.rewrites = p->annotate(g);
        else if (!rewrite_graph(g, p, options, &stats.rewrites, err))
            return false;
        stats.seconds = seconds_now() - start;
        stats.nodes_after = g->node_count - 1;
        const observer *o = options->observer;
        if (o && o->on_pass) o->on_pass(o->user, &stats);
        if (!dump(g, options->dump_folder, network, i + 1, p->name, err)) return false;
    }
    return true;
}
