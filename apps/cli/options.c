#include "cli.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum { HEADING, FLAG, STRING, COUNT, INTEGER, NUMBER, LIST } option_kind;

typedef struct {
    option_kind kind;
    const char *name, *argument, *help;
    char letter;
    unsigned commands;
    size_t offset;
} option_entry;

static const option_entry OPTIONS[] = {
#define GROUP(title) {HEADING, .help = (title)},
#define OPTION(field, name, letter, kind, argument, commands, help)                                                    \
    {kind, name, argument, help, letter, commands, offsetof(settings, field)},
#include "options.def"
};

enum { OPTION_COUNT = COUNT_OF(OPTIONS), FIRST_CODE = 256, LOOSE_ARGUMENT = 1 };

void print_help(const command *c) {
    printf("Usage: gesso %s %s\n\n%s.\n", c->name, c->arguments, c->summary);
    const char *heading = NULL;
    for (const option_entry *o = OPTIONS; o < OPTIONS + OPTION_COUNT; o++) {
        if (o->kind == HEADING) heading = o->help;
        if (!(o->commands & c->id)) continue;
        if (heading) printf("\n%s:\n", heading);
        heading = NULL;
        char spelling[64];
        snprintf(spelling, sizeof spelling, "--%s %s", o->name, o->argument ? o->argument : "");
        printf("  %c%c%c %-26s %s\n", o->letter ? '-' : ' ', o->letter ? o->letter : ' ', o->letter ? ',' : ' ',
               spelling, o->help);
    }
}

static int64_t parse_integer(const option_entry *o, const char *text) {
    char *end;
    errno = 0;
    const int64_t value = strtoll(text, &end, 10);
    if (end == text || *end) quit(EXIT_USAGE, "--%s takes a whole number, not '%s'", o->name, text);
    if (errno || (o->kind == COUNT && value > INT_MAX)) quit(EXIT_USAGE, "--%s: %s is too large", o->name, text);
    if (o->kind == COUNT && value < 1) quit(EXIT_USAGE, "--%s must be at least 1, not %s", o->name, text);
    return value;
}

static double parse_number(const option_entry *o, const char *text) {
    char *end;
    const double value = strtod(text, &end);
    if (end == text || *end || !isfinite(value))
        quit(EXIT_USAGE, "--%s takes a number such as 7.5, not '%s'", o->name, text);
    return value;
}

static void append(string_list *list, const char *item) {
    list->items = must(realloc(list->items, (list->count + 1) * sizeof *list->items));
    list->items[list->count++] = item;
}

static void store(settings *s, const option_entry *o, const char *text) {
    void *field = (char *)s + o->offset;
    switch (o->kind) {
    case STRING: *(const char **)field = text; break;
    case COUNT: *(int *)field = (int)parse_integer(o, text); break;
    case INTEGER: *(int64_t *)field = parse_integer(o, text); break;
    case NUMBER: *(double *)field = parse_number(o, text); break;
    case LIST: append(field, text); break;
    default: *(bool *)field = true; break;
    }
}

static void store_loose(const command *c, settings *s, const char *text) {
    if (s->shapes_from.count)
        append(&s->shapes_from, text);
    else if (c->id == INSPECT && !s->model)
        s->model = text;
    else
        quit(EXIT_USAGE, "'%s' belongs to no flag%s", text,
             c->id == GENERATE ? "; put the prompt in quotes, after -p" : "");
}

static const option_entry *entry_for(const command *c, int code) {
    for (const option_entry *o = OPTIONS; o < OPTIONS + OPTION_COUNT; o++)
        if (o->commands & c->id && code == (o->letter ? o->letter : FIRST_CODE + (o - OPTIONS))) return o;
    return NULL;
}

// getopt_long takes abbreviations, which a later flag could make ambiguous. Scripts are safer without them.
static bool is_spelled_out(const char *word, const option_entry *o) {
    return strncmp(word, "--", 2) != 0 || strcspn(word + 2, "=") == strlen(o->name);
}

settings parse_options(const command *c, int argc, char **argv) {
    struct option names[OPTION_COUNT + 1] = {0}, *name = names;
    char letters[2 * OPTION_COUNT] = "-:", *letter = letters + 2;
    for (const option_entry *o = OPTIONS; o < OPTIONS + OPTION_COUNT; o++) {
        if (!(o->commands & c->id)) continue;
        *name++ =
            (struct option){o->name, o->kind != FLAG, NULL, o->letter ? o->letter : FIRST_CODE + (int)(o - OPTIONS)};
        if (o->letter) *letter++ = o->letter;
        if (o->letter && o->kind != FLAG) *letter++ = ':';
    }

    settings s = {.seed = -1, .warmup = 1};
    for (const option_entry *o = OPTIONS; o < OPTIONS + OPTION_COUNT; o++)
        if (o->kind == NUMBER) *(double *)((char *)&s + o->offset) = NAN;
    for (int at = 1, code; (code = getopt_long(argc, argv, letters, names, NULL)) != -1; at = optind) {
        const option_entry *o = entry_for(c, code);
        if (code == LOOSE_ARGUMENT)
            store_loose(c, &s, optarg);
        else if (o && is_spelled_out(argv[at], o))
            store(&s, o, optarg);
        else if (code == ':')
            quit(EXIT_USAGE, "%s needs a value", argv[at]);
        else
            quit(EXIT_USAGE, "'gesso %s' has no flag %s; see 'gesso %s --help'", c->name, argv[at], c->name);
    }
    for (int at = optind; at < argc; at++) store_loose(c, &s, argv[at]);
    return s;
}
