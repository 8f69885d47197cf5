// A group in brackets counts only if all that it holds is well formed. Anything else stays as it was typed.
#include "diffusion/prompt.h"

#include "formats/characters.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *prompt;
    prompt_step step;
    int *marks; // a stack: where the open brackets are, and the colons and bars after each
    int mark_count;
    int *resume;    // for each byte, where copying goes on if this byte begins text that is left out; else 0
    int stray_bars; // how many belong to no alternation
} editor;

// A closed group: its opening bracket, its separators, and its closing bracket.
typedef struct {
    const int *marks;
    int parts, colons;
} group;

// Leaves out all of the group but one part, or, for a negative part, all of it.
static void keep_part(editor *e, group g, int part) {
    const int after = g.marks[g.parts] + 1;
    e->resume[g.marks[0]] = part < 0 ? after : g.marks[part] + 1;
    if (part >= 0) e->resume[g.marks[part + 1]] = after;
}

static bool resolve_switch(editor *e, group g) {
    const char *number = skip_spaces(e->prompt + g.marks[g.parts - 1] + 1);
    double when;
    const char *end = read_decimal(number, &when);
    if (!end || skip_spaces(end) != e->prompt + g.marks[g.parts]) return false;
    const bool is_share = memchr(number, '.', end - number);
    const double steps_before =
        is_share ? (when - (e->step.earlier_steps > 0)) * e->step.count : when - e->step.earlier_steps;
    const int to = g.parts - 2;
    keep_part(e, g, e->step.index < trunc(steps_before) ? to - 1 : to);
    return true;
}

// Returns whether the group is well formed.
static bool resolve(editor *e, group g) {
    const char open = e->prompt[g.marks[0]], close = e->prompt[g.marks[g.parts]];
    const int bars = g.parts - 1 - g.colons;
    if (open == '(') return close == ')' && !bars && g.colons <= 1;
    if (close != ']' || (bars && g.colons) || g.colons > 2) return false;
    if (bars) keep_part(e, g, e->step.index % g.parts);
    e->stray_bars -= bars;
    return !g.colons || resolve_switch(e, g);
}

// The closing bracket is on top of the stack. A fault spoils every group that is still open.
static void close_group(editor *e) {
    int first = e->mark_count - 2, colons = 0;
    for (; first >= 0 && strchr(":|", e->prompt[e->marks[first]]); first--) colons += e->prompt[e->marks[first]] == ':';
    const bool well_formed = first >= 0 && resolve(e, (group){e->marks + first, e->mark_count - 1 - first, colons});
    e->mark_count = well_formed ? first : 0;
}

// Returns whether A1111's grammar accepts the prompt.
static bool find_edits(editor *e) {
    bool dangling_escape = false;
    for (int at = 0; e->prompt[at]; at++) {
        const char c = e->prompt[at];
        if (c == '\\') {
            dangling_escape |= !e->prompt[at + 1] || e->prompt[at + 1] == '\n';
            at += e->prompt[at + 1] != 0;
        } else if (strchr("([:|])", c)) {
            e->marks[e->mark_count++] = at;
            e->stray_bars += c == '|';
            if (c == ')' || c == ']') close_group(e);
        }
    }
    return !dangling_escape && !e->stray_bars;
}

const char *prompt_at_step(const char *prompt, prompt_step step, bool as_a1111, arena *memory, gesso_error *err) {
    const size_t length = strlen(prompt);
    char *edited = arena_copy(memory, prompt, length, err);
    int *scratch = edited ? allocate(2 * length + 1, sizeof(int), err) : NULL;
    if (!scratch) return NULL;
    editor e = {prompt, step, .marks = scratch, .resume = scratch + length};
    // One stray bar, and A1111 makes no change anywhere.
    if (find_edits(&e) || !as_a1111) {
        char *out = edited;
        for (int at = 0; prompt[at];) {
            if (e.resume[at])
                at = e.resume[at];
            else
                *out++ = prompt[at++];
        }
        *out = 0;
    }
    free(scratch);
    return edited;
}
