// Changes one field of a protocol buffer, and the lengths of the messages around it. It needs no schema.
#include "mutator.h"

#include "base/text.h"

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5, WIRE_TYPES = 8 };

typedef struct {
    uint64_t tag, number;
    bytes whole, content;
} field;

static bool take_varint(bytes *rest, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && rest->size; shift += 7) {
        const uint8_t byte = *rest->data++;
        rest->size--;
        *value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) return true;
    }
    return false;
}

static void append_varint(text *out, uint64_t value) {
    for (; value >= 128; value >>= 7) text_append(out, &(uint8_t){value | 128}, 1);
    text_append(out, &(uint8_t){value}, 1);
}

static bool take_field(bytes *rest, field *f) {
    const uint8_t *start = rest->data;
    if (!take_varint(rest, &f->tag) || f->tag < WIRE_TYPES) return false;
    const uint64_t type = f->tag % WIRE_TYPES;
    if (type == VARINT || type == DELIMITED ? !take_varint(rest, &f->number) : type != FIXED32 && type != FIXED64)
        return false;
    const uint64_t size = type == DELIMITED ? f->number : type == FIXED32 ? 4 : type == FIXED64 ? 8 : 0;
    if (size > rest->size) return false;
    f->content = (bytes){rest->data, size};
    *rest = (bytes){rest->data + size, rest->size - size};
    f->whole = (bytes){start, rest->data - start};
    return true;
}

// A long field is the likelier choice. False if this is no message.
static bool choose_field(bytes message, field *chosen) {
    size_t weights = 0;
    for (field f; message.size;) {
        if (!take_field(&message, &f)) return false;
        const size_t weight = min64((int64_t)f.whole.size, 64);
        if (below(weights += weight) < weight) *chosen = f;
    }
    return weights;
}

// A name, or a tensor's raw values.
static void append_changed_bytes(text *out, bytes old) {
    if (old.size && old.size % sizeof(int64_t) == 0 && below(8)) {
        text_append(out, old.data, old.size);
        const size_t at = below(old.size / sizeof(int64_t)) * sizeof(int64_t);
        write_little_endian((uint8_t *)out->chars + at, sizeof(int64_t), awkward_integer());
    } else {
        text_printf(out, "%s", below(4) ? known_word() : (const char[]){"xzmkwcpqy"[below(10)], 0});
    }
}

// NOLINTBEGIN(misc-no-recursion): each level is shorter than the last
static bool append_changed_message(text *out, bytes message);

static void append_changed_field(text *out, const field *f) {
    text content = {0};
    append_varint(out, f->tag);
    if (f->tag % WIRE_TYPES == VARINT) {
        append_varint(out, awkward_integer());
    } else if (f->tag % WIRE_TYPES == DELIMITED) {
        if (!append_changed_message(&content, f->content)) append_changed_bytes(&content, f->content);
        append_varint(out, content.length);
        text_append(out, content.chars, content.length);
    } else {
        text_append(out, (float[]){(float)awkward_integer() / (float)below(4), 0}, f->content.size);
    }
    text_free(&content);
}

static bool append_changed_message(text *out, bytes message) {
    field f = {0};
    if (!choose_field(message, &f)) return false;
    const uint8_t *after = f.whole.data + f.whole.size;
    const size_t choice = below(16);
    text_append(out, message.data, (choice == 0 ? after : f.whole.data) - message.data); // the first repeats the field
    if (choice != 1) append_changed_field(out, &f);
    text_append(out, after, message.data + message.size - after);
    return true;
}
// NOLINTEND(misc-no-recursion)

size_t change_value(uint8_t *data, size_t size, size_t max_size) {
    text changed = {0};
    const bool fits = append_changed_message(&changed, (bytes){data, size}) && changed.length <= max_size;
    const size_t new_size = fits ? changed.length : 0;
    if (new_size) memcpy(data, changed.chars, new_size);
    text_free(&changed);
    return new_size;
}
