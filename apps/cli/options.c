#include "cli.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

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

enum { OPTION_COUNT = COUNT_OF(OPTIONS), FIRST_CODE = 256, LOOSE_ARGUMENT = 1, MAX_NAME_BYTES = 64 };
_Static_assert(COUNT_OF(OPTIONS) <= MAX_OPTIONS, "settings.given is too short");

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

static bool parse_truth(const option_entry *o, const char *text) {
    if (!text || strcasecmp(text, "true") == 0) return true;
    if (strcasecmp(text, "false") != 0) quit(EXIT_USAGE, "--%s is true or false, not '%s'", o->name, text);
    return false;
}

static const void *field_of(const settings *s, const option_entry *o) {
    return (const char *)s + o->offset;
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
    default: *(bool *)field = parse_truth(o, text); break;
    }
}

static void store_loose(const command *c, settings *s, const char *text) {
    if (s->shapes_from.count)
        append(&s->shapes_from, text);
    else if (c->id == INSPECT && !s->model)
        s->model = text;
    else if (c->id & GENERATE)
        quit(EXIT_USAGE, "'%s' belongs to no flag; put the prompt in quotes, after -p", text);
    else
        quit(EXIT_USAGE, "'%s' belongs to no flag; the usage is 'gesso %s %s'", text, c->name, c->arguments);
}

// What getopt_long returns for it.
static int code_of(const option_entry *o) {
    return o->letter ? o->letter : FIRST_CODE + (int)(o - OPTIONS);
}

static const option_entry *entry_for(const command *c, int code) {
    for (const option_entry *o = OPTIONS; o < OPTIONS + OPTION_COUNT; o++)
        if (o->commands & c->id && code == code_of(o)) return o;
    return NULL;
}

// getopt_long takes abbreviations, which a later flag could make ambiguous. Scripts are safer without them.
static bool is_spelled_out(const char *word, const option_entry *o) {
    return strncmp(word, "--", 2) != 0 || strcspn(word + 2, "=") == strlen(o->name);
}

// Catches -steps, which getopt_long would read as -s with the value "teps", and --cfg_scale.
static void refuse_near_miss(const command *c, const char *word) {
    const int dashes = (int)strspn(word, "-"), length = (int)strcspn(word, "=");
    char name[MAX_NAME_BYTES];
    snprintf(name, sizeof name, "%.*s", length - dashes, word + dashes);
    for (char *underscore; (underscore = strchr(name, '_'));) *underscore = '-';
    for (const option_entry *o = OPTIONS; o < OPTIONS + OPTION_COUNT; o++) {
        if (!(o->commands & c->id) || strcmp(o->name, name) != 0) continue;
        if (dashes != 2 || memchr(word, '_', length))
            quit(EXIT_USAGE, "'gesso %s' has no flag %.*s; write --%s", c->name, length, word, name);
        if (o->kind == FLAG && word[length]) quit(EXIT_USAGE, "--%s takes no value", name);
    }
}

// `code` is what getopt_long has just made of `word`.
static void store_flag(const command *c, settings *s, int code, const char *word) {
    const bool lacks_value = code == ':';
    const option_entry *o = entry_for(c, lacks_value ? optopt : code);
    refuse_near_miss(c, word);
    if (!o || !is_spelled_out(word, o))
        quit(EXIT_USAGE, "'gesso %s' has no flag %s; see 'gesso %s --help'", c->name, word, c->name);
    if (lacks_value) quit(EXIT_USAGE, "%s needs a value", word);
    store(s, o, o->kind == FLAG ? NULL : optarg);
    s->given[o - OPTIONS] = true;
}

static settings default_settings(void) {
    settings s = {.seed = -1, .warmup = 1};
    for (const option_entry *o = OPTIONS; o < OPTIONS + OPTION_COUNT; o++)
        if (o->kind == NUMBER) *(double *)((char *)&s + o->offset) = NAN;
    return s;
}

settings parse_options(const command *c, int argc, char **argv) {
    struct option names[OPTION_COUNT + 1] = {0}, *name = names;
    char letters[2 * OPTION_COUNT] = "-:", *letter = letters + 2; // loose arguments come in turn, and errors silently
    for (const option_entry *o = OPTIONS; o < OPTIONS + OPTION_COUNT; o++) {
        if (!(o->commands & c->id)) continue;
        *name++ = (struct option){o->name, o->kind != FLAG, NULL, code_of(o)};
        if (o->letter) *letter++ = o->letter;
        if (o->letter && o->kind != FLAG) *letter++ = ':';
    }

    settings s = default_settings();
    for (int at = 1, code; (code = getopt_long(argc, argv, letters, names, NULL)) != -1; at = optind) {
        if (code == LOOSE_ARGUMENT)
            store_loose(c, &s, optarg);
        else
            store_flag(c, &s, code, argv[at]);
    }
    for (int at = optind; at < argc; at++) store_loose(c, &s, argv[at]);
    return s;
}

// Among the flags of 'generate' and 'upscale'. NULL if there is none.
static const option_entry *entry_named(const char *name) {
    for (const option_entry *o = OPTIONS; o < OPTIONS + OPTION_COUNT; o++)
        if (o->commands & (GENERATE | PAINT | UPSCALE) && strcmp(o->name, name) == 0) return o;
    return NULL;
}

// The title of its section.
static const char *group_of(const option_entry *o) {
    while (o->kind != HEADING) o--;
    return o->help;
}

void set_flag(settings *s, const char *name, const char *value) {
    const option_entry *o = entry_named(name);
    if (!o) quit(EXIT_USAGE, "'gesso generate' has no flag --%s", name);
    if (o->kind == LIST) *(string_list *)((char *)s + o->offset) = (string_list){0}; // other settings may share it
    store(s, o, value);
}

void give_flag(settings *s, const char *name, int index, const char *value) {
    const option_entry *o = entry_named(name);
    if (index && o)
        store(s, o, value);
    else
        set_flag(s, name, value);
    s->given[o - OPTIONS] = true;
}

void free_own_lists(const settings *s, const settings *copied) {
    for (const option_entry *o = OPTIONS; o < OPTIONS + OPTION_COUNT; o++) {
        if (o->kind != LIST) continue;
        const string_list *own = field_of(s, o), *shared = field_of(copied, o);
        if (own->items != shared->items) free(own->items);
    }
}

bool is_repeatable(const char *name) {
    const option_entry *o = entry_named(name);
    return o && o->kind == LIST;
}

bool was_given(const settings *s, const char *name) {
    for (int i = 0; i < OPTION_COUNT; i++)
        if (s->given[i] && strcmp(OPTIONS[i].name, name) == 0) return true;
    return false;
}

static bool is_among(const char *word, const char *const *words) {
    while (*words && strcmp(word, *words) != 0) words++;
    return *words;
}

static bool concerns_the_run(const option_entry *o) {
    return strcmp(group_of(o), "Everywhere") == 0 ||
           is_among(o->name,
                    (const char *[]){"prompt-file", "from", "keep-parts", "cache-dir", "batch-size", "preview", NULL});
}

bool is_picture_flag(const char *name) {
    const option_entry *o = entry_named(name);
    return o && !concerns_the_run(o) &&
           !is_among(group_of(o), (const char *[]){"Model", "Shape profile", "Compiler", NULL});
}

// FNV-1a.
static const uint64_t HASH_START = 0xcbf29ce484222325, HASH_PRIME = 0x100000001b3;

static uint64_t mix(uint64_t hash, const void *data, size_t size) {
    for (const uint8_t *byte = data; size--; byte++) hash = (hash ^ *byte) * HASH_PRIME;
    return hash;
}

static uint64_t mix_string(uint64_t hash, const char *string) {
    return string ? mix(hash, string, strlen(string) + 1) : hash;
}

static uint64_t mix_value(uint64_t hash, const option_entry *o, const settings *s) {
    static const size_t SIZES[] = {
        [FLAG] = sizeof(bool), [COUNT] = sizeof(int), [INTEGER] = sizeof(int64_t), [NUMBER] = sizeof(double)};
    const void *field = field_of(s, o);
    if (o->kind == STRING) return mix_string(hash, *(const char *const *)field);
    if (o->kind != LIST) return mix(hash, field, SIZES[o->kind]);
    const string_list *list = field;
    for (int i = 0; i < list->count; i++) hash = mix_string(hash, list->items[i]);
    return hash;
}

// A flag that has its default does not count, so a later gesso with more flags gives the same result.
uint64_t fingerprint_settings(const settings *s) {
    const settings usual = default_settings();
    uint64_t sum = 0;
    for (const option_entry *o = OPTIONS; o < OPTIONS + OPTION_COUNT; o++) {
        if (o->kind == HEADING || concerns_the_run(o)) continue;
        const uint64_t name = mix_string(HASH_START, o->name);
        sum += mix_value(name, o, s) - mix_value(name, o, &usual);
    }
    return sum;
}

double given_or(double value, double usual) {
    return isnan(value) ? usual : value;
}

int choose(const char *flag, const char *value, const char *choices) {
    const char *choice = choices;
    for (int index = 0; value && *choice; index++) {
        const size_t length = strcspn(choice, "|");
        if (length == strlen(value) && strncmp(choice, value, length) == 0) return index;
        choice += length + (choice[length] != 0);
    }
    if (value) quit(EXIT_USAGE, "--%s takes %s, not '%s'", flag, choices, value);
    return 0;
}

void require_with(const settings *s, bool present, const char *needed, const char *const *flags) {
    for (; !present && *flags; flags++)
        if (was_given(s, *flags)) quit(EXIT_USAGE, "--%s needs %s", *flags, needed);
}
