#include "formats/state_dict.h"

#include <inttypes.h>
#include <stdio.h>

enum { MAX_NAME_BYTES = 4096, MAX_NOTE_BYTES = 65536 };

// A dict's mark.
enum { UNSEEN, ENTERED, BARREN };

typedef struct {
    checkpoint *c;
    const torch_storages *storages;
    int64_t found;
    int64_t allowance; // of entries and bytes of names: dicts that share dicts can spell exponentially many
    char name[MAX_NAME_BYTES];
    gesso_error *err;
} search;

// Keys and values in turn; or, as Python 2 saves an OrderedDict, a list of pairs. NULL if `v` is no kind of dict.
static const pickled *entries_of(const pickled *v) {
    if (pickled_is(v, PICKLE_DICT)) return v;
    if (!pickled_is(v, PICKLE_CALL)) return NULL;
    if (v->count) return v;
    const pickled *pairs = pickled_item(v->arguments, 0), *contents = pickled_item(v->arguments, 2);
    if (pickled_is_global(v->callee, "collections", "OrderedDict") && pickled_is(pairs, PICKLE_LIST)) return pairs;
    // How protocols 0 and 1 save a subclass of dict.
    return pickled_is_global(v->callee, "copy_reg", "_reconstructor") && pickled_is(contents, PICKLE_DICT) ? contents
                                                                                                           : NULL;
}

typedef struct {
    pickled *key, *value;
} entry;

static int entry_count(const pickled *entries) {
    return !entries ? 0 : entries->kind == PICKLE_LIST ? entries->count : entries->count / 2;
}

static entry entry_at(const pickled *entries, ptrdiff_t i) {
    if (entries->kind != PICKLE_LIST) return (entry){entries->items[2 * i], entries->items[2 * i + 1]};
    return (entry){pickled_item(entries->items[i], 0), pickled_item(entries->items[i], 1)};
}

static pickled *look_up(const pickled *dict, const char *key) {
    const pickled *entries = entries_of(dict);
    for (int i = entry_count(entries); i--;)
        if (pickled_is_string(entry_at(entries, i).key, key)) return entry_at(entries, i).value;
    return NULL;
}

static bool spend(search *s, int64_t cost) {
    return (s->allowance -= cost) >= 0 ||
           FAIL(s->err, GESSO_BAD_FILE, "its pickle repeats itself too often to be a model's");
}

static bool check_depth(search *s, int depth) {
    return depth < MAX_NESTING || FAIL(s->err, GESSO_BAD_FILE, "its pickle is nested more than %d deep", MAX_NESTING);
}

// Writes a string or a number, and returns its length; or -1 if it is neither, or does not fit.
static int print_scalar(char *to, size_t room, const pickled *v) {
    int length = -1;
    if (pickled_is(v, PICKLE_INTEGER)) length = snprintf(to, room, "%" PRId64, v->integer);
    if (pickled_is(v, PICKLE_REAL)) length = snprintf(to, room, "%.15g", v->real);
    if (pickled_is(v, PICKLE_STRING) && v->text.size < room)
        length = snprintf(to, room, "%.*s", (int)v->text.size, (const char *)v->text.data);
    return length < (int)room ? length : -1;
}

static bool add_tensor(search *s, const pickled *v) {
    tensor_view view;
    if (s->found++ == MAX_TENSORS) return FAIL(s->err, GESSO_BAD_FILE, "it holds over a million tensors");
    if (!torch_rebuild_tensor(v, s->storages, &view, &s->c->memory, s->err))
        return FAIL_WITHIN(s->err, "the tensor %s", s->name);
    return spend(s, (int64_t)strlen(s->name)) && checkpoint_add(s->c, s->name, &view, s->err);
}

// NOLINTBEGIN(misc-no-recursion): up to MAX_NESTING
static bool visit(search *s, pickled *v, int prefix, int depth);

static bool visit_entries(search *s, const pickled *entries, int prefix, int depth) {
    for (int i = 0; i < entry_count(entries); i++) {
        const entry e = entry_at(entries, i);
        if (!depth && pickled_is_string(e.key, "state_dict") && !torch_is_tensor(e.value)) continue;
        const int length = print_scalar(s->name + prefix, sizeof s->name - prefix - 1, e.key);
        if (!spend(s, 2 + length)) return false;
        if (length < 0) continue;
        if (torch_is_tensor(e.value)) {
            if (!add_tensor(s, e.value)) return false;
            continue;
        }
        s->name[prefix + length] = '.';
        if (!visit(s, e.value, prefix + length + 1, depth + 1)) return false;
    }
    return true;
}

// A module that was saved whole, such as a ParameterDict, gets the names that its state_dict() would give.
static bool visit_module(search *s, const pickled *state, int prefix, int depth) {
    static const char *const members[] = {"_parameters", "_buffers", "_modules"};
    if (!spend(s, entry_count(entries_of(state)))) return false;
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (!visit(s, look_up(state, members[i]), prefix, depth + 1)) return false;
    return true;
}

// Adds the tensors inside `v`, whose names begin with the first `prefix` bytes of the name at hand.
static bool visit(search *s, pickled *v, int prefix, int depth) {
    const pickled *entries = entries_of(v), *state = pickled_is(v, PICKLE_CALL) ? v->state : NULL;
    if ((!entries && !state) || v->mark != UNSEEN) return true;
    if (!check_depth(s, depth)) return false;
    const int64_t before = s->found;
    v->mark = ENTERED;
    const bool ok = entries ? visit_entries(s, entries, prefix, depth) : visit_module(s, state, prefix, depth);
    v->mark = s->found == before ? BARREN : UNSEEN;
    return ok;
}
// NOLINTEND(misc-no-recursion)

static bool add_notes(search *s, const pickled *entries) {
    char value[MAX_NOTE_BYTES];
    for (int i = 0; i < entry_count(entries); i++) {
        const int key_length = print_scalar(s->name, sizeof s->name, entry_at(entries, i).key);
        const int length = print_scalar(value, sizeof value, entry_at(entries, i).value);
        if (!spend(s, 3 + key_length + length)) return false;
        if (key_length >= 0 && length >= 0 && !checkpoint_add_note(s->c, s->name, value, s->err)) return false;
    }
    return true;
}

// The weights are in the outermost `state_dict` that has any, and otherwise at the top.
static bool find_weights(search *s, pickled *root) {
    if (torch_is_tensor(root)) {
        strcpy(s->name, "tensor");
        return add_tensor(s, root);
    }
    pickled *wrapped = root;
    for (int depth = 0; !s->found && (wrapped = look_up(wrapped, "state_dict")) && !wrapped->mark; depth++) {
        if (!check_depth(s, depth) || !spend(s, entry_count(entries_of(wrapped))) || !visit(s, wrapped, 0, 0))
            return false;
    }
    if (s->found ? !add_notes(s, entries_of(wrapped)) : !visit(s, root, 0, 0)) return false;
    if (!s->found) return FAIL(s->err, GESSO_BAD_FILE, "this is a PyTorch file, but it holds no named tensors");
    return add_notes(s, entries_of(root));
}

bool state_dict_read(checkpoint *c, const pickle *p, const torch_storages *storages, gesso_error *err) {
    search s = {c, storages, .allowance = min64((1 << 18) + 16 * (int64_t)p->size, 4L * MAX_DOCUMENT_BYTES),
                .err = err};
    return find_weights(&s, p->root);
}
