// Text to jansson's values. Its own reader overruns a buffer if memory runs out at the end of a string (as of 2.14),
// and refuses the NaN and Infinity that Python writes.
#include "formats/json.h"

#include "formats/plain_text.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <utf8proc.h>

// Without a problem, a NULL value means that memory ran out.
typedef struct {
    const char *at, *end;
    text token;
    const char *problem;
} reader;

static json_t *refuse(reader *r, const char *problem) {
    r->problem = r->at == r->end ? "it ends too soon" : problem;
    return NULL;
}

static bool is_at(const reader *r, const char *characters) {
    return r->at < r->end && *r->at && strchr(characters, *r->at);
}

static bool take(reader *r, const char *word) {
    if (r->at == r->end || *r->at != *word) return false;
    const bool found = bytes_start_with((bytes){(const uint8_t *)r->at, r->end - r->at}, word);
    r->at += found ? strlen(word) : 0;
    return found;
}

static void skip_space(reader *r) {
    while (r->at < r->end && *r->at <= ' ' && is_at(r, " \n\r\t")) r->at++;
}

static bool take_mark(reader *r, const char *mark) {
    skip_space(r);
    return take(r, mark);
}

static bool take_digits(reader *r) {
    const char *start = r->at;
    while (r->at < r->end && *r->at >= '0' && *r->at <= '9') r->at++;
    return r->at > start;
}

static bool take_unsigned_number(reader *r) {
    if (!take(r, "0") && !take_digits(r)) return false;
    if (take(r, ".") && !take_digits(r)) return false;
    if (!take(r, "e") && !take(r, "E")) return true;
    r->at += is_at(r, "+-");
    return take_digits(r);
}

static json_t *real_from(const char *spelled) {
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return NULL;
    const double value = strtod_l(spelled, NULL, plain);
    freelocale(plain);
    return json_real(isinf(value) ? copysign(1e308, value) : value);
}

static json_t *read_number(reader *r) {
    const char *start = r->at;
    take(r, "-");
    if (!take(r, "Infinity") && !take_unsigned_number(r)) return refuse(r, "a value is missing or misspelt");
    r->token.length = 0;
    text_append(&r->token, start, r->at - start);
    if (r->token.failed) return NULL;
    char *end;
    errno = 0;
    const json_int_t whole = strtoll(r->token.chars, &end, 10);
    return *end || errno ? real_from(r->token.chars) : json_integer(whole);
}

// Negative unless \uXXXX is next.
static int32_t take_code_unit(reader *r) {
    char digits[5] = "";
    if (!take(r, "\\u")) return -1;
    for (int i = 0; i < 4 && is_at(r, "0123456789abcdefABCDEF"); i++) digits[i] = *r->at++;
    return digits[3] ? (int32_t)strtol(digits, NULL, 16) : -1;
}

static int32_t take_escape(reader *r) {
    static const char WRITTEN[] = "\"\\/bfnrt", MEANT[] = "\"\\/\b\f\n\r\t";
    if (r->end - r->at > 1 && r->at[1] != 'u') {
        r->at++;
        return is_at(r, WRITTEN) ? MEANT[strchr(WRITTEN, *r->at++) - WRITTEN] : -1;
    }
    const int32_t first = take_code_unit(r);
    reader ahead = *r;
    const int32_t second = first >= 0 && (first & 0xfc00) == 0xd800 ? take_code_unit(&ahead) : 0;
    if ((second & 0xfc00) != 0xdc00) return first;
    r->at = ahead.at;
    return 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff));
}

static int32_t take_character(reader *r) {
    int32_t code;
    const ssize_t length = utf8proc_iterate((const uint8_t *)r->at, r->end - r->at, &code);
    if (length <= 0 || code < ' ') return -1;
    r->at += length;
    return code;
}

// After its opening quote.
static json_t *read_string(reader *r) {
    for (r->token.length = 0;;) {
        const char *plain = r->at;
        while (r->at < r->end && *r->at >= ' ' && *r->at <= '~' && *r->at != '"' && *r->at != '\\') r->at++;
        text_append(&r->token, plain, r->at - plain);
        if (take(r, "\"")) return r->token.failed ? NULL : json_stringn_nocheck(r->token.chars, r->token.length);
        const int32_t code = is_at(r, "\\") ? take_escape(r) : take_character(r);
        if (code < 0) return refuse(r, "a string holds a line break, a bad escape, or bytes that are not UTF-8");
        append_code_point(&r->token, code);
    }
}

// NOLINTBEGIN(misc-no-recursion): to MAX_NESTING
static json_t *read_value(reader *r, int depth);

static void read_member(reader *r, json_t **object, int depth) {
    json_t *key = take_mark(r, "\"") ? read_string(r) : refuse(r, "a key in quotes is missing"), *value = NULL;
    if (key && strlen(json_string_value(key)) < json_string_length(key))
        refuse(r, "a key holds a zero");
    else if (key)
        value = take_mark(r, ":") ? read_value(r, depth) : refuse(r, "a colon is missing");
    json_put(object, json_string_value(key), value);
    json_decref(key);
}

static json_t *read_items(reader *r, json_t *items, const char *closing, int depth) {
    if (take_mark(r, closing)) return items;
    do {
        if (*closing == '}')
            read_member(r, &items, depth);
        else
            json_push(&items, read_value(r, depth));
    } while (items && take_mark(r, ","));
    if (!items || take_mark(r, closing)) return items;
    json_decref(items);
    return refuse(r, "a comma or a bracket is missing");
}

static json_t *read_value(reader *r, int depth) {
    if (take_mark(r, "\"")) return read_string(r);
    if (depth == MAX_NESTING && is_at(r, "[{")) return refuse(r, "it is nested over 64 deep");
    if (take(r, "{")) return read_items(r, json_object(), "}", depth + 1);
    if (take(r, "[")) return read_items(r, json_array(), "]", depth + 1);
    if (take(r, "true")) return json_true();
    if (take(r, "false")) return json_false();
    return take(r, "null") || take(r, "NaN") ? json_null() : read_number(r);
}
// NOLINTEND(misc-no-recursion)

json_t *json_parse(const char *chars, size_t length, gesso_error *err) {
    reader r = {chars, chars + length};
    json_t *value = read_value(&r, 0);
    text_free(&r.token);
    skip_space(&r);
    if (value && r.at == r.end) return value;
    if (value) refuse(&r, "more follows its end");
    json_decref(value);
    if (!r.problem) return NULL_AFTER(FAIL_MEMORY(err));
    int line = 1;
    while (chars < r.at) line += *chars++ == '\n';
    return NULL_AFTER(FAIL(err, GESSO_BAD_FILE, "not valid JSON at line %d: %s", line, r.problem));
}
