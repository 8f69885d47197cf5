// `inspect` of a file that is not a model: an add-on, a picture or an array.
#include "cli.h"

#include <inttypes.h>
#include <stdio.h>

// Text from a file must not steer the terminal.
static void print_plainly(const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        const bool high_control = c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0;
        putchar(high_control || *c == 0x7f || (*c < ' ' && *c != '\n') ? ' ' : *c);
        c += high_control;
    }
    putchar('\n');
}

static void print_file(const char *path, const gesso_file_info *f) {
    printf("%s: %s (%s)", path, f->title, f->container);
    if (!f->tensors && f->rank) printf(", %" PRId64 "x%" PRId64, f->shape[1], f->shape[0]);
    if (f->tensors && f->rank)
        printf(", %s %s", f->precision, label_shape(f->rank, f->shape).chars);
    else if (f->tensors)
        printf(", %" PRId64 " tensors with %" PRId64 " values, mostly %s", f->tensors, f->values, f->precision);
    putchar('\n');
    if (f->parameters) print_plainly(f->parameters);
}

void inspect_file(const settings *s, const gesso_file_info *f) {
    if (!s->json) print_file(s->model, f);
    print_json(s, json_pack("{s:o, s:s, s:s, s:s, s:s?, s:I, s:I, s:s?, s:o, s:s?}", "name", json_text(s->model),
                            "kind", f->kind, "title", f->title, "container", f->container, "family", f->family,
                            "tensors", (json_int_t)f->tensors, "values", (json_int_t)f->values, "precision",
                            f->precision, "shape", json_shape(f->rank, f->shape), "parameters", f->parameters));
}
