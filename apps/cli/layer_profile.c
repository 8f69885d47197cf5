#include "layer_profile.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LAYERS_SHOWN = 25 };

void profile_add(layer_profile *p, const gesso_layer *l) {
    profile_row row = {.shape = label_shape(l->rank, l->shape),
                       .seconds = l->seconds,
                       .serial_seconds = l->serial_seconds,
                       .flops = l->flops,
                       .executed_flops = l->executed_flops,
                       .pieces = l->pieces,
                       .layers = 1};
    snprintf(row.part, sizeof row.part, "%s", l->part);
    snprintf(row.kind, sizeof row.kind, "%s/%s", l->op, l->kernel);
    snprintf(row.name, sizeof row.name, "%s", l->name);
    if (p->next == p->count) {
        p->rows = must(realloc(p->rows, ++p->count * sizeof row));
        p->rows[p->next] = row;
    }
    if (row.seconds < p->rows[p->next].seconds) p->rows[p->next] = row;
    p->next++;
}

static int slowest_first(const void *left, const void *right) {
    const profile_row *a = left, *b = right;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

static void accumulate(profile_row *sum, const profile_row *row) {
    sum->seconds += row->seconds;
    sum->serial_seconds += row->serial_seconds;
    sum->flops += row->flops;
    sum->executed_flops += row->executed_flops;
    sum->pieces += row->pieces;
    sum->layers += row->layers;
}

static size_t sum_by_kind(const layer_profile *p, profile_row *kinds) {
    size_t count = 0;
    for (const profile_row *row = p->rows; row < p->rows + p->count; row++) {
        size_t at = 0;
        while (at < count && strcmp(kinds[at].kind, row->kind) != 0) at++;
        if (at == count) memcpy(kinds[count++].kind, row->kind, sizeof row->kind);
        accumulate(&kinds[at], row);
    }
    return count;
}

static json_t *list_rows(profile_row *rows, size_t count, size_t shown, double total, double peak) {
    qsort(rows, count, sizeof *rows, slowest_first);
    json_t *list = json_array();
    if (shown)
        printf("\n%9s %6s %8s %6s %7s  %s\n", "ms", "share", "GFLOP/s", "limit", "pieces",
               *rows->name ? "layer" : "kind");
    for (const profile_row *r = rows; r < rows + count; r++) {
        const double of_limit = peak ? r->executed_flops / r->seconds / peak : 0;
        char percent[16] = "-";
        if (peak) snprintf(percent, sizeof percent, "%.0f%%", 100 * of_limit);
        json_array_append_new(list, json_pack("{s:s, s:s, s:s, s:f, s:f, s:f, s:f, s:I}", "kind", r->kind, "name",
                                              r->name, "shape", r->shape.chars, "seconds", r->seconds, "flops",
                                              r->flops, "executed_flops", r->executed_flops, "share_of_limit", of_limit,
                                              "pieces", (json_int_t)(r->pieces / r->layers)));
        if (r < rows + shown)
            printf("%9.2f %5.1f%% %8.0f %6s %7" PRId64 "  %s %s %s\n", r->seconds * 1e3, 100 * r->seconds / total,
                   r->flops / r->seconds / 1e9, percent, r->pieces / r->layers, r->kind, r->shape.chars, r->name);
    }
    return list;
}

json_t *profile_report(layer_profile *p, double peak, const settings *s) {
    if (!p->count) return NULL;
    profile_row total = {0}, *kinds = must(calloc(p->count, sizeof *kinds));
    for (size_t i = 0; i < p->count; i++) accumulate(&total, &p->rows[i]);
    const double serial_share = total.serial_seconds / total.seconds;
    if (!s->json && !peak) printf("\n%s: %zu layers in %.1f ms\n", p->rows->part, p->count, total.seconds * 1e3);
    if (!s->json && peak)
        printf("\n%s: %zu layers in %.1f ms, %.0f%% of the limit of %.0f GFLOP/s; %.2f%% of the time is serial\n",
               p->rows->part, p->count, total.seconds * 1e3, 100 * total.executed_flops / total.seconds / peak,
               peak / 1e9, 100 * serial_share);
    const size_t kind_count = sum_by_kind(p, kinds), layers_shown = s->verbose ? p->count : LAYERS_SHOWN;
    json_t *by_kind = list_rows(kinds, kind_count, s->json ? 0 : kind_count, total.seconds, peak);
    json_t *by_layer = list_rows(p->rows, p->count, s->json ? 0 : layers_shown, total.seconds, peak);
    free(kinds);
    free(p->rows);
    return json_pack("{s:f, s:f, s:o, s:o}", "limit", peak, "serial_share", serial_share, "kinds", by_kind, "layers",
                     by_layer);
}
