#include "formats/characters.h"

#include <math.h>
#include <string.h>
#include <utf8proc.h>

// A byte that is not UTF-8 has length 0.
static size_t decode(const char *c, int32_t *code) {
    return (size_t)max64(utf8proc_iterate((const utf8proc_uint8_t *)c, (utf8proc_ssize_t)strnlen(c, 4), code), 0);
}

size_t space_at(const char *c) {
    int32_t code;
    const size_t length = decode(c, &code);
    if (!length) return 0;
    const utf8proc_category_t kind = utf8proc_category(code);
    const bool control = (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= 0x1f) || code == 0x85;
    return control || (kind >= UTF8PROC_CATEGORY_ZS && kind <= UTF8PROC_CATEGORY_ZP) ? length : 0;
}

size_t word_character_at(const char *c) {
    int32_t code;
    const size_t length = decode(c, &code);
    if (!length) return 0;
    const utf8proc_category_t kind = utf8proc_category(code);
    const bool letter = kind >= UTF8PROC_CATEGORY_LU && kind <= UTF8PROC_CATEGORY_LO;
    const bool number = kind >= UTF8PROC_CATEGORY_ND && kind <= UTF8PROC_CATEGORY_NO;
    return letter || number || code == '_' ? length : 0;
}

const char *skip_spaces(const char *c) {
    for (size_t length; (length = space_at(c));) c += length;
    return c;
}

span trim_span(span s) {
    span kept = {s.end, s.end};
    for (const char *c = s.start; c < s.end;) {
        const size_t space = space_at(c);
        if (!space && kept.start == s.end) kept.start = c;
        c += space ? space : 1;
        if (!space) kept.end = c;
    }
    return kept;
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static const char *read_exponent(const char *c, int64_t *exponent) {
    if (*c != 'e' && *c != 'E') return c;
    const char *digit = c + 1 + (c[1] == '+' || c[1] == '-');
    if (!is_digit(*digit)) return c;
    int64_t size = 0;
    for (; is_digit(*digit); digit++) size = min64(size * 10 + (*digit - '0'), INT32_MAX);
    *exponent += c[1] == '-' ? -size : size;
    return digit;
}

// Correctly rounded for up to 15 digits and a power of ten up to 22: both are then exact, and there is one operation.
const char *read_decimal(const char *c, double *value) {
    const bool negative = *c == '-';
    bool any = false, past_point = false;
    double digits = 0;
    int64_t exponent = 0;
    for (c += negative || *c == '+'; is_digit(*c) || (*c == '.' && !past_point); c++) {
        if (*c == '.') {
            past_point = true;
            continue;
        }
        const bool fits = digits < 1e17;
        if (fits) digits = digits * 10 + (*c - '0');
        exponent += !fits - past_point;
        any = true;
    }
    if (!any) return NULL;
    c = read_exponent(c, &exponent);
    const double scale = digits ? pow(10, fabs((double)exponent)) : 1;
    *value = (negative ? -1 : 1) * (exponent < 0 ? digits / scale : digits * scale);
    return c;
}
