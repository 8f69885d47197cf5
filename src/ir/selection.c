#include "ir/selection.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

bool selection_next(const char **rest, char word[SELECTION_WORD_BYTES]) {
    if (!*rest) return false;
    *rest += strspn(*rest, ", ");
    if (!**rest) return false;
    const size_t length = strcspn(*rest, ", ");
    snprintf(word, SELECTION_WORD_BYTES, "%.*s", (int)min64((int64_t)length, SELECTION_WORD_BYTES), *rest);
    *rest += length;
    return true;
}

bool word_is_op(const char *word) {
    for (op_id op = OP_NONE + 1; op < OP_COUNT; op++)
        if (strcasecmp(word, op_name(op)) == 0) return true;
    return false;
}

bool word_selects_layer(const char *word, const char *layer) {
    const size_t length = strlen(word);
    if (strncmp(word, layer, length) == 0) return !layer[length] || layer[length] == '.' || layer[length] == '/';
    return fnmatch(word, layer, 0) == 0;
}

bool is_selected(const char *selection, op_id op, const char *layer) {
    for (char word[SELECTION_WORD_BYTES]; selection_next(&selection, word);)
        if (strcasecmp(word, op_name(op)) == 0 || word_selects_layer(word, layer)) return true;
    return false;
}
