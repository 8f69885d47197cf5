// Our JSON reader against jansson's, and against Python's json module where that takes more.
#include "random.h"
#include "support.h"

#include "base/text.h"

static const char SAMPLE[] =
    "{\"a\": [1, -20, 0.5, -1.25e+3, 7E-2, 0, true, false, null, [], {}],\r\n\t\"b\\n\": "
    "{\"c\": \"\\\"\\\\\\/\\b\\f\\r\\t \\u00e9\\u0000 \\ud83e\\udd8a f\xc3\xbc\xe7\x8b\x90\"}}";

static json_t *parse_json(const char *source) {
    return json_parse(source, strlen(source), &err);
}

static bool is_only_for_python(const json_error_t *refusal) {
    return json_error_code(refusal) == json_error_numeric_overflow || strstr(refusal->text, "invalid Unicode");
}

static void changed_documents_read_as_they_do_in_jansson(void **state) {
    static const char MARKS[] = "{}[],:\"\\ \n\x01+-.0189eEdu/\xc3\xa9\xff";
    dice d = {1};
    int taken = 0, refused = 0;
    for (int round = 0; round < 50000; round++) {
        char source[sizeof SAMPLE];
        memcpy(source, SAMPLE, sizeof SAMPLE);
        size_t length = sizeof SAMPLE - 1;
        for (int changes = round % 4; changes--;) {
            const size_t at = roll(&d, 0, (int)length - 1);
            if (roll(&d, 0, 2))
                source[at] = MARKS[roll(&d, 0, sizeof MARKS - 2)];
            else
                memmove(source + at, source + at + 1, length-- - at);
        }
        json_error_t refusal;
        json_t *expected = json_loadb(source, length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &refusal);
        json_t *actual = json_parse(source, length, &err);
        if (expected ? !json_equal(actual, expected) : actual && !is_only_for_python(&refusal)) fail_msg("%s", source);
        taken += expected != NULL;
        refused += expected == NULL;
        json_decref(expected);
        json_decref(actual);
    }
    must(taken > 15000 && refused > 15000);
}

static void what_only_python_writes_is_read(void **state) {
    json_t *list = parse_json("[NaN, Infinity, -Infinity, 18446744073709551616, \"\\ud83e!\"]");
    must(json_is_null(json_array_get(list, 0)));
    must(json_real_value(json_array_get(list, 1)) > 1e300 && json_real_value(json_array_get(list, 2)) < -1e300);
    must(json_real_value(json_array_get(list, 3)) == 0x1p64);
    assert_string_equal(json_string_value(json_array_get(list, 4)), "\ufffd!");
    json_decref(list);
}

static void a_mistake_is_named_with_its_line(void **state) {
    must_fail(parse_json("{\n\"a\": 1,\n}"), "line 3: a key in quotes is missing");
    must_fail(parse_json("[1,\n2"), "line 2: it ends too soon");
    must_fail(parse_json("[Infinity.5]"), "line 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(changed_documents_read_as_they_do_in_jansson),
        cmocka_unit_test(what_only_python_writes_is_read),
        cmocka_unit_test(a_mistake_is_named_with_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
