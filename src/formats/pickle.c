#include "formats/pickle.h"

#include "formats/plain_text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

// A tensor takes about 40 steps. No step keeps more than a few words, so this also bounds memory.
enum { MAX_STEPS = 3000000, HIGHEST_PROTOCOL = 5 };

// Named as in Python's pickletools.
// clang-format off
enum {
    MARK = '(', STOP = '.', POP = '0', POP_MARK = '1', DUP = '2', FLOAT = 'F', INT = 'I', BININT = 'J', BININT1 = 'K',
    LONG = 'L', BININT2 = 'M', NONE = 'N', PERSID = 'P', BINPERSID = 'Q', REDUCE = 'R', STRING = 'S', BINSTRING = 'T',
    SHORT_BINSTRING = 'U', UNICODE = 'V', BINUNICODE = 'X', APPEND = 'a', BUILD = 'b', GLOBAL = 'c', DICT = 'd',
    EMPTY_DICT = '}', APPENDS = 'e', GET = 'g', BINGET = 'h', INST = 'i', LONG_BINGET = 'j', LIST = 'l',
    EMPTY_LIST = ']', OBJ = 'o', PUT = 'p', BINPUT = 'q', LONG_BINPUT = 'r', SETITEM = 's', TUPLE = 't',
    EMPTY_TUPLE = ')', SETITEMS = 'u', BINFLOAT = 'G', BINBYTES = 'B', SHORT_BINBYTES = 'C',
    PROTO = 0x80, NEWOBJ, EXT1, EXT2, EXT4, TUPLE1, TUPLE2, TUPLE3, NEWTRUE, NEWFALSE, LONG1, LONG4, SHORT_BINUNICODE,
    BINUNICODE8, BINBYTES8, EMPTY_SET, ADDITEMS, FROZENSET, NEWOBJ_EX, STACK_GLOBAL, MEMOIZE, FRAME, BYTEARRAY8,
};
// clang-format on

// Failure sticks, and from then on every value is `spare`; so a step needs no checks of its own.
typedef struct {
    cursor *in;
    size_t start;
    arena *memory;
    gesso_error *err;
    bool failed;
    pickled spare;
    pickled stack, memo; // used as lists; on the stack, NULL is a mark
    int stack_room;
    pickled *persistent;
} machine;

static pickled *damaged(machine *m) {
    if (!m->failed) error_set(m->err, GESSO_BAD_FILE, "its pickle is damaged at byte %zu", m->in->at);
    m->failed = true;
    return &m->spare;
}

static pickled *make(machine *m, pickled value) {
    pickled *v = m->failed ? NULL : arena_alloc(m->memory, 1, sizeof *v, m->err);
    m->failed = !v;
    if (!v) return &m->spare;
    *v = value;
    return v;
}

static void append(machine *m, pickled *list, pickled *item) {
    pickled **items = m->failed ? NULL : arena_grow(m->memory, list->items, list->count, sizeof(pickled *), m->err);
    m->failed = !items;
    if (!items) return;
    list->items = items;
    list->items[list->count++] = item;
}

static void push(machine *m, pickled *v) {
    if (m->stack.count < m->stack_room) {
        m->stack.items[m->stack.count++] = v;
        return;
    }
    append(m, &m->stack, v);
    m->stack_room = m->stack.count;
}

static void push_new(machine *m, pickled value) {
    push(m, make(m, value));
}

static pickled *top(machine *m) {
    return m->stack.count && m->stack.items[m->stack.count - 1] ? m->stack.items[m->stack.count - 1] : damaged(m);
}

static pickled *pop(machine *m) {
    pickled *v = top(m);
    m->stack.count -= !m->failed;
    return v;
}

// A run of values that has left the stack, and is valid until the next push.
typedef struct {
    pickled **items;
    int count;
} run;

static run pop_run(machine *m, int count) {
    for (int i = 0; i < count; i++) pop(m);
    return m->failed ? (run){0} : (run){m->stack.items + m->stack.count, count};
}

static run pop_to_mark(machine *m) {
    for (int count = 0; m->stack.count; count++)
        if (!m->stack.items[--m->stack.count]) return (run){m->stack.items + m->stack.count + 1, count};
    damaged(m);
    return (run){0};
}

static pickled *collect(machine *m, pickle_kind kind, run r) {
    pickled *v = kind == PICKLE_DICT && r.count % 2 ? damaged(m) : make(m, (pickled){kind});
    for (int i = 0; i < r.count; i++) append(m, v, r.items[i]);
    return v;
}

// Adds to the list or dict below the run. An object of any class may be filled too; it keeps only keys and values.
static void fill(machine *m, pickle_kind kind, run r) {
    pickled *v = top(m);
    if ((v->kind != kind && v->kind != PICKLE_CALL) || (kind == PICKLE_DICT && r.count % 2)) damaged(m);
    if (v->kind == PICKLE_CALL && kind == PICKLE_LIST) return;
    for (int i = 0; i < r.count; i++) append(m, v, r.items[i]);
}

static bytes take_line(machine *m) {
    const uint8_t *start = m->in->content.data + m->in->at;
    const size_t rest = m->in->content.size - m->in->at;
    const uint8_t *end = memchr(start, '\n', rest);
    bytes line = take_bytes(m->in, (end ? (size_t)(end - start) : rest) + 1);
    line.size -= line.size > 0;
    return line;
}

static pickled number_in_line(machine *m, pickle_kind kind) {
    const bytes line = take_line(m);
    char digits[40] = "", *end;
    if (line.size >= sizeof digits) return (pickled){PICKLE_LONG, .text = line};
    memcpy(digits, line.data, line.size);
    errno = 0;
    const pickled number = kind == PICKLE_REAL ? (pickled){kind, .real = strtod(digits, &end)}
                                               : (pickled){kind, .integer = strtoll(digits, &end, 10)};
    if (end == digits) damaged(m);
    return errno == ERANGE && kind == PICKLE_INTEGER ? (pickled){PICKLE_LONG, .text = line} : number;
}

static int64_t index_in_line(machine *m) {
    const pickled number = number_in_line(m, PICKLE_INTEGER);
    return number.kind == PICKLE_INTEGER ? number.integer : -1;
}

static pickled long_of(bytes digits) {
    if (digits.size > sizeof(int64_t)) return (pickled){PICKLE_LONG, .text = digits};
    return (pickled){PICKLE_INTEGER, .integer = digits.size ? take_signed(&(cursor){digits}, (int)digits.size) : 0};
}

static pickled take_real(machine *m) {
    const uint64_t bits = __builtin_bswap64(take_unsigned(m->in, sizeof bits));
    pickled v = {PICKLE_REAL};
    memcpy(&v.real, &bits, sizeof bits);
    return v;
}

// Protocol 0 writes text as Latin-1, with \uXXXX and \UXXXXXXXX for the rest.
static pickled take_escaped(machine *m) {
    const bytes line = take_line(m);
    text decoded = {0};
    for (size_t i = 0; i < line.size; i++) {
        long code = line.data[i];
        const int letter = code == '\\' && i + 1 < line.size ? line.data[i + 1] : 0;
        const size_t width = letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
        if (width && i + 1 + width < line.size) {
            char digits[9] = "";
            code = strtol(memcpy(digits, line.data + i + 2, width), NULL, 16);
            i += 1 + width;
        }
        append_code_point(&decoded, code < 0 || code > 0x10ffff ? 0xfffd : (int32_t)code);
    }
    const uint8_t *copy =
        text_finish(&decoded, m->err) ? arena_copy(m->memory, decoded.chars, decoded.length, m->err) : NULL;
    const pickled v = {PICKLE_STRING, .text = {copy, decoded.length}};
    m->failed |= !copy;
    text_free(&decoded);
    return v;
}

// Python 2's str in protocol 0. Escapes stay as they are; names have none.
static pickled take_quoted(machine *m) {
    const bytes line = take_line(m);
    return line.size < 2 ? *damaged(m) : (pickled){PICKLE_STRING, .text = {line.data + 1, line.size - 2}};
}

static pickled *take_global(machine *m) {
    const bytes module = take_line(m);
    return make(m, (pickled){PICKLE_GLOBAL, .text = take_line(m), .module = module});
}

static void push_stack_global(machine *m) {
    const pickled *name = pop(m), *module = pop(m);
    if (name->kind != PICKLE_STRING || module->kind != PICKLE_STRING) damaged(m);
    push_new(m, (pickled){PICKLE_GLOBAL, .text = name->text, .module = module->text});
}

static void push_call(machine *m, const pickled *callee, pickled *arguments) {
    push_new(m, (pickled){PICKLE_CALL, .callee = callee, .arguments = arguments});
}

static void push_persistent(machine *m, pickled *description) {
    push_new(m, (pickled){PICKLE_PERSISTENT, .arguments = description});
    append(m, m->persistent, top(m));
}

static void remember(machine *m, int64_t index) {
    // Picklers number their entries in order, so an index cannot be ahead of the bytes read.
    if (index < 0 || index > min64((int64_t)(m->in->at - m->start), MAX_STEPS)) damaged(m);
    while (!m->failed && m->memo.count <= index) append(m, &m->memo, NULL);
    if (!m->failed) m->memo.items[index] = top(m);
}

static void recall(machine *m, int64_t index) {
    push(m, index >= 0 && index < m->memo.count && m->memo.items[index] ? m->memo.items[index] : damaged(m));
}

static void push_integer(machine *m, int64_t value) {
    push_new(m, (pickled){PICKLE_INTEGER, .integer = value});
}

static void push_string(machine *m, int length_bytes) {
    push_new(m, (pickled){PICKLE_STRING, .text = take_counted(m->in, length_bytes)});
}

static void push_ignored(machine *m, uint64_t size) {
    take_bytes(m->in, size);
    push_new(m, (pickled){PICKLE_NONE});
}

static void step(machine *m, int opcode) {
    cursor *in = m->in;
    pickled *v;
    // clang-format off
    switch (opcode) {
    case PROTO: if (take_unsigned(in, 1) > HIGHEST_PROTOCOL) damaged(m); break;
    case FRAME: take_bytes(in, 8); break;
    case MARK: push(m, NULL); break;
    case POP: if (m->stack.count) m->stack.count--; else damaged(m); break;
    case POP_MARK: pop_to_mark(m); break;
    case DUP: push(m, top(m)); break;

    case NONE: push_ignored(m, 0); break;
    case NEWTRUE: case NEWFALSE: push_integer(m, opcode == NEWTRUE); break;
    case INT: case LONG: push_new(m, number_in_line(m, PICKLE_INTEGER)); break;
    case BININT: push_integer(m, take_signed(in, 4)); break;
    case BININT1: push_integer(m, (int64_t)take_unsigned(in, 1)); break;
    case BININT2: push_integer(m, (int64_t)take_unsigned(in, 2)); break;
    case LONG1: push_new(m, long_of(take_counted(in, 1))); break;
    case LONG4: push_new(m, long_of(take_counted(in, 4))); break;
    case FLOAT: push_new(m, number_in_line(m, PICKLE_REAL)); break;
    case BINFLOAT: push_new(m, take_real(m)); break;
    case STRING: push_new(m, take_quoted(m)); break;
    case UNICODE: push_new(m, take_escaped(m)); break;
    case SHORT_BINSTRING: case SHORT_BINUNICODE: push_string(m, 1); break;
    case BINSTRING: case BINUNICODE: push_string(m, 4); break;
    case BINUNICODE8: push_string(m, 8); break;
    case SHORT_BINBYTES: push_ignored(m, take_unsigned(in, 1)); break;
    case BINBYTES: push_ignored(m, take_unsigned(in, 4)); break;
    case BINBYTES8: case BYTEARRAY8: push_ignored(m, take_unsigned(in, 8)); break;

    case EMPTY_TUPLE: case EMPTY_LIST: case EMPTY_SET: push_new(m, (pickled){PICKLE_LIST}); break;
    case TUPLE1: case TUPLE2: case TUPLE3: push(m, collect(m, PICKLE_LIST, pop_run(m, opcode - TUPLE1 + 1))); break;
    case TUPLE: case LIST: case FROZENSET: push(m, collect(m, PICKLE_LIST, pop_to_mark(m))); break;
    case APPEND: fill(m, PICKLE_LIST, pop_run(m, 1)); break;
    case APPENDS: case ADDITEMS: fill(m, PICKLE_LIST, pop_to_mark(m)); break;
    case EMPTY_DICT: push_new(m, (pickled){PICKLE_DICT}); break;
    case DICT: push(m, collect(m, PICKLE_DICT, pop_to_mark(m))); break;
    case SETITEM: fill(m, PICKLE_DICT, pop_run(m, 2)); break;
    case SETITEMS: fill(m, PICKLE_DICT, pop_to_mark(m)); break;

    case PUT: remember(m, index_in_line(m)); break;
    case BINPUT: remember(m, (int64_t)take_unsigned(in, 1)); break;
    case LONG_BINPUT: remember(m, (int64_t)take_unsigned(in, 4)); break;
    case MEMOIZE: remember(m, m->memo.count); break;
    case GET: recall(m, index_in_line(m)); break;
    case BINGET: recall(m, (int64_t)take_unsigned(in, 1)); break;
    case LONG_BINGET: recall(m, (int64_t)take_unsigned(in, 4)); break;

    case GLOBAL: push(m, take_global(m)); break;
    case STACK_GLOBAL: push_stack_global(m); break;
    case EXT1: case EXT2: case EXT4: push_ignored(m, 1 << (opcode - EXT1)); break;
    case NEWOBJ_EX: pop(m); // fall through
    case REDUCE: case NEWOBJ: v = pop(m); push_call(m, pop(m), v); break;
    case INST: v = take_global(m); push_call(m, v, collect(m, PICKLE_LIST, pop_to_mark(m))); break;
    case OBJ: pop_to_mark(m); push_call(m, NULL, NULL); break;
    case BUILD: v = pop(m); if (top(m)->kind == PICKLE_CALL) top(m)->state = v; break;
    case PERSID: push_persistent(m, make(m, (pickled){PICKLE_STRING, .text = take_line(m)})); break;
    case BINPERSID: push_persistent(m, pop(m)); break;
    default: damaged(m);
    }
    // clang-format on
}

bool pickle_read(cursor *in, pickle *out, arena *memory, gesso_error *err) {
    machine m = {in, in->at, memory, err};
    m.persistent = make(&m, (pickled){PICKLE_LIST});
    for (int steps = 0, opcode; !m.failed && (opcode = (int)take_unsigned(in, 1)) != STOP; steps++) {
        if (steps == MAX_STEPS)
            return FAIL(err, GESSO_BAD_FILE, "its pickle is over the limit of 3 million instructions");
        step(&m, opcode);
        if (in->at - m.start > MAX_DOCUMENT_BYTES)
            return FAIL(err, GESSO_BAD_FILE, "its pickle is over the limit of 100 MB");
    }
    pickled *root = top(&m);
    if (!m.failed) *out = (pickle){root, m.persistent, in->at - m.start};
    return !m.failed;
}

pickled *pickled_item(const pickled *list, int index) {
    return pickled_is(list, PICKLE_LIST) && index < list->count ? list->items[index] : NULL;
}

bool pickled_is_string(const pickled *v, const char *string) {
    return pickled_is(v, PICKLE_STRING) && bytes_are(v->text, string);
}

bool pickled_is_global(const pickled *v, const char *module, const char *name) {
    return pickled_is(v, PICKLE_GLOBAL) && bytes_are(v->module, module) && bytes_are(v->text, name);
}
