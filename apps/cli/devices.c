// Lists the devices, and checks their kernels.
#include "cli.h"

#include <stdio.h>
#include <string.h>

static bool is_card(const gesso_device *d) {
    return strcmp(d->name, "cpu") != 0;
}

static bool is_chosen(const settings *s, const gesso_device *d) {
    char numbered[32];
    snprintf(numbered, sizeof numbered, "%s:%d", d->name, d->number);
    return !s->checked_device || strcmp(s->checked_device, d->name) == 0 || strcmp(s->checked_device, numbered) == 0;
}

static json_t *describe_card(const gesso_device *d, bool print) {
    if (print && d->usable)
        printf("%s:%d: %s, sm_%d, %s\n", d->name, d->number, d->description, d->generation,
               label_bytes((double)d->memory_bytes).chars);
    if (print && !d->usable) printf("%s: not usable: %s\n", d->name, d->description);
    return json_pack("{s:s, s:n, s:i, s:b, s:o, s:i, s:I}", "name", d->name, "isa", "number", d->number, "usable",
                     d->usable, "description", json_text(d->description), "generation", d->generation, "memory_bytes",
                     (json_int_t)d->memory_bytes);
}

static json_t *describe_cpu(const gesso_device *d, bool is_first, bool has_default, bool print) {
    if (print && is_first)
        printf("%s: %d threads, %zu KiB of level 2 cache, %zu KiB of level 3\n", d->name, d->threads, d->l2_bytes >> 10,
               d->l3_bytes >> 10);
    const char *usable = has_default ? "usable" : "usable, and the default";
    if (print) printf("  %-11s %s\n", d->isa, d->usable ? usable : "not on this processor");
    return json_pack("{s:s, s:s, s:b, s:i, s:I, s:I}", "name", d->name, "isa", d->isa, "usable", d->usable, "threads",
                     d->threads, "l2_bytes", (json_int_t)d->l2_bytes, "l3_bytes", (json_int_t)d->l3_bytes);
}

typedef struct {
    json_t *results;
    bool print;
} check_report;

static void note_result(void *user, const gesso_check *r) {
    const check_report *report = user;
    const bool passed = r->error <= r->limit;
    json_array_append_new(report->results, json_pack("{s:s, s:s, s:s, s:i, s:o?, s:f, s:b}", "op", r->op, "kernel",
                                                     r->kernel, "precision", r->precision, "cases", r->cases, "error",
                                                     json_real(r->error), "limit", r->limit, "passed", passed));
    if (report->print)
        printf("    %-6s %-4s %-16s %-12s error %.1e over %d\n", passed ? "passed" : "FAILED", r->precision, r->op,
               r->kernel, r->error, r->cases);
}

void run_devices(const settings *s) {
    json_t *devices = json_array();
    gesso_device d = {.size = sizeof d};
    gesso_error failure = {GESSO_OK}, error;
    bool has_default = false;
    for (size_t i = 0; gesso_device_get(i, &d); i++, has_default |= d.usable) {
        if (!is_chosen(s, &d)) continue;
        json_t *entry =
            must(is_card(&d) ? describe_card(&d, !s->json) : describe_cpu(&d, i == 0, has_default, !s->json));
        json_array_append_new(devices, entry);
        if (!s->check || (!d.usable && !(is_card(&d) && s->checked_device))) continue;
        check_report report = {json_array(), !s->json};
        if (gesso_device_check(&d, note_result, &report, &error) && !failure.status) failure = error;
        json_object_set_new(entry, "checks", report.results);
    }
    if (!json_array_size(devices))
        quit(EXIT_USAGE, "there is no device '%s'; 'gesso devices' lists them", s->checked_device);
    print_json(s, json_pack("{s:o}", "devices", devices));
    check(failure.status, &failure);
    if (s->check && !s->json) puts("Every kernel agrees with its reference.");
}
