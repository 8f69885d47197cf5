// Round and square brackets pair up independently of each other, so they may overlap.
#include "diffusion/prompt.h"

#include "base/text.h"
#include "formats/characters.h"

#include <math.h>
#include <stdlib.h>

static const double EMPHASIS = 1.1;
static const char BREAK[] = "BREAK";

enum { ROUND, SQUARE, BRACKET_KINDS };
typedef enum { TEXT, OPEN, CLOSE } lexeme_kind;

typedef struct {
    lexeme_kind kind;
    span text;
    int bracket;
    double factor;  // of an opening bracket, as its closing one decides
    int enclosing;  // the opening bracket of the same kind that this one stands in, or 0
    double product; // of the factors of those, and its own
} lexeme;

// Reads ":1.3)", with any spaces around the number, and returns where it ends, or NULL.
static const char *read_weight(const char *colon, double *weight) {
    const char *number = skip_spaces(colon + 1), *end = read_decimal(number, weight);
    if (!end || end > number + strspn(number, "+-.0123456789")) return NULL; // A1111 reads no exponent here
    end = skip_spaces(end);
    return *end == ')' ? end + 1 : NULL;
}

static lexeme next_lexeme(const char *c) {
    const int bracket = *c == '[' || *c == ']' ? SQUARE : ROUND;
    const double usual = bracket == ROUND ? EMPHASIS : 1 / EMPHASIS;
    if (*c == '\\') return (lexeme){TEXT, {c + 1, c + 1 + (c[1] && strchr("()[]\\", c[1]))}};
    if (*c == '(' || *c == '[') return (lexeme){OPEN, {c, c + 1}, bracket, usual};
    if (*c == ')' || *c == ']') return (lexeme){CLOSE, {c, c + 1}, bracket, usual};
    if (*c != ':') return (lexeme){TEXT, {c, c + strcspn(c, "\\()[]:")}};
    double weight;
    const char *end = read_weight(c, &weight);
    return end ? (lexeme){CLOSE, {c, end}, ROUND, weight} : (lexeme){TEXT, {c, c + 1}};
}

// Fills in lexemes from 1 on, and returns their end. A bracket without a partner is text, though A1111 lets an opening
// one reach to the end of the prompt.
static int lex(const char *prompt, bool as_a1111, lexeme *lexemes) {
    int count = 1, open[BRACKET_KINDS] = {0};
    for (const char *c = prompt; *c; c = lexemes[count++].text.end) {
        lexeme *l = &lexemes[count];
        *l = next_lexeme(c);
        int *innermost = &open[l->bracket];
        if (l->kind == OPEN) {
            l->enclosing = *innermost;
            *innermost = count;
        } else if (l->kind == CLOSE && *innermost) {
            lexemes[*innermost].factor = l->factor;
            *innermost = lexemes[*innermost].enclosing;
        } else if (l->kind == CLOSE) {
            l->kind = TEXT;
        }
    }
    for (int bracket = 0; bracket < BRACKET_KINDS && !as_a1111; bracket++)
        for (int i = open[bracket]; i; i = lexemes[i].enclosing) lexemes[i].kind = TEXT;
    return count;
}

typedef struct {
    weighted_prompt *out;
    char *end; // the fragments' texts lie one after another, and the last can grow
    bool as_a1111;
    arena *memory;
    gesso_error *err;
} writer;

static bool add_fragment(writer *w, const char *chars, float weight) {
    weighted_prompt *out = w->out;
    out->fragments = arena_grow(w->memory, out->fragments, out->count, sizeof *out->fragments, w->err);
    if (out->fragments) out->fragments[out->count++] = (prompt_fragment){chars, weight};
    return out->fragments;
}

static bool add_text(writer *w, span s, float weight) {
    if (!span_length(s)) return true;
    if (!isfinite(weight))
        return FAIL(w->err, GESSO_INVALID_ARGUMENT, "the prompt's brackets give '%.*s' a weight that is out of range",
                    (int)min64((int64_t)span_length(s), 40), s.start);
    const prompt_fragment *last = w->out->count ? &w->out->fragments[w->out->count - 1] : NULL;
    if ((!last || !last->text || last->weight != weight) && !add_fragment(w, ++w->end, weight)) return false;
    memcpy(w->end, s.start, span_length(s));
    w->end += span_length(s);
    return true;
}

// A1111 marks a break by the weight -1. Brackets around it spoil the mark, and the word is read out.
static bool add_break(writer *w, float weight) {
    if (w->as_a1111 && weight != 1) return add_text(w, (span){BREAK, BREAK + strlen(BREAK)}, -weight);
    return add_fragment(w, NULL, 1);
}

// Splits the text at each BREAK that is a word of its own, and drops the white space around that.
static bool add_text_and_breaks(writer *w, span s, float weight) {
    for (const char *c = s.start; c < s.end;) {
        span word = {c, c};
        for (size_t length; (length = word_character_at(word.end));) word.end += length;
        c = word.end + !span_length(word);
        if (span_length(word) != strlen(BREAK) || !starts_with(word.start, BREAK)) continue;
        const span before = trim_span((span){s.start, word.start});
        if (span_length(before) && !add_text(w, (span){s.start, before.end}, weight)) return false;
        if (!add_break(w, weight)) return false;
        c = s.start = skip_spaces(word.end);
    }
    return add_text(w, s, weight);
}

static bool write_fragments(writer *w, lexeme *lexemes, int count) {
    int open[BRACKET_KINDS] = {0};
    lexemes[0].product = 1;
    for (int i = 1; i < count; i++) {
        lexeme *l = &lexemes[i];
        int *innermost = &open[l->bracket];
        if (l->kind == OPEN) {
            l->product = lexemes[*innermost].product * l->factor;
            l->enclosing = *innermost;
            *innermost = i;
        } else if (l->kind == CLOSE) {
            *innermost = lexemes[*innermost].enclosing;
        } else if (!add_text_and_breaks(w, l->text,
                                        (float)(lexemes[open[ROUND]].product * lexemes[open[SQUARE]].product))) {
            return false;
        }
    }
    return true;
}

bool prompt_weigh(const char *prompt, bool as_a1111, arena *memory, weighted_prompt *out, gesso_error *err) {
    const size_t length = strlen(prompt);
    *out = (weighted_prompt){0};
    writer w = {out, arena_alloc(memory, 2 * length + 1, 1, err), as_a1111, memory, err};
    lexeme *lexemes = w.end ? allocate(length + 1, sizeof *lexemes, err) : NULL;
    const bool ok = lexemes && write_fragments(&w, lexemes, lex(prompt, as_a1111, lexemes));
    free(lexemes);
    return ok;
}
