#include "sampling/spelling.h"

#include <string.h>

static const char *skip_separators(const char *c) {
    return c + strspn(c, " -_");
}

// Not tolower(), which follows the host program's locale.
static int plain(char c) {
    if (c == '+') return 'p';
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

const char *after_spelling(const char *name, const char *spelling) {
    for (; spelling; name++, spelling++) {
        name = skip_separators(name);
        spelling = skip_separators(spelling);
        if (!*spelling) return name;
        if (plain(*name) != plain(*spelling)) break;
    }
    return NULL;
}

bool is_spelled(const char *name, const char *spelling) {
    const char *rest = after_spelling(name, spelling);
    return rest && !*rest;
}
