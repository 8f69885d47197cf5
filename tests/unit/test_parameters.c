#include "random.h"
#include "support.h"

#include "formats/parameters.h"

// The settings are given as {key=value}.
static void check_read(const char *source, const char *prompt, const char *negative_prompt, const char *settings) {
    parameters p;
    text all = {0};
    must(parameters_read(source, &p, &err));
    for (int i = 0; i < p.count; i++) text_printf(&all, "{%s=%s}", p.settings[i].key, p.settings[i].value);
    must(text_finish(&all, &err));
    assert_string_equal(p.prompt, prompt);
    assert_string_equal(p.negative_prompt, negative_prompt);
    assert_string_equal(all.chars, settings);
    text_free(&all);
    parameters_free(&p);
}

#define THREE "Steps: 20, Sampler: Euler a, Size: 64x96"
#define THREE_READ "{Steps=20}{Sampler=Euler a}{Size=64x96}"

static void prompts_and_settings_are_told_apart(void **state) {
    check_read("fox, (snow:1.2)\nNegative prompt: blurry\n" THREE, "fox, (snow:1.2)", "blurry", THREE_READ);
    check_read(THREE, "", "", THREE_READ);
    check_read("Negative prompt: blurry\n" THREE, "", "blurry", THREE_READ);
    check_read("one\n\n  two \nNegative prompt:\nthree\nNegative prompt: four\n" THREE, "one\n\ntwo", "three\nfour",
               THREE_READ);
    check_read("fox\n\n" THREE, "fox\n", "", THREE_READ);
    check_read("aa: 1, bb: 2, cc: 3\n" THREE, "aa: 1, bb: 2, cc: 3", "", THREE_READ);
    check_read("", "", "", "");
    check_read(" \n\t", "", "", "");
}

static void text_reads_the_same_however_it_was_saved(void **state) {
    check_read("\ufeff\r\none\r\ntwo\u00a0\r\nNegative prompt: bad\r\n" THREE " \r\n\r\n", "one\ntwo", "bad",
               THREE_READ);
    check_read("caf\xe9\n" THREE, "caf\ufffd", "", THREE_READ);
}

static void fewer_than_three_pairs_are_prompt(void **state) {
    check_read("fox\nSteps: 20, Seed: 1", "fox\nSteps: 20, Seed: 1", "", "");
    check_read("fox\nNegative prompt: (bad:1.2), ugly", "fox", "(bad:1.2), ugly", "");
    check_read("a: 1, b: 2, c: 3", "a: 1, b: 2, c: 3", "", "");
    check_read("Steps: 20, Seed: 1, Model:", "", "", "{Steps=20}{Seed=1}");
}

static void values_may_be_json_strings(void **state) {
    check_read(THREE ", Lora hashes: \"ink: 12ab, oil: 34cd\", Note: \"a\\n\\\"b\\\" \\u00e9\\ud83e\\udd8a\"", "", "",
               THREE_READ "{Lora hashes=ink: 12ab, oil: 34cd}{Note=a\n\"b\" é🦊}");
    check_read(THREE ", Path: \"c:\\x\", Empty: \"\", Lone: \"", "", "",
               THREE_READ "{Path=\"c:\\x\"}{Empty=}{Lone=\"}");
    check_read(THREE ", Open: \"a, Next: \"b\" c", "", "", THREE_READ "{Open=\"a}{Next=\"b\" c}");
}

static void what_is_no_pair_is_passed_over(void **state) {
    check_read("junk, (x) Hi-res/2 größe:1:2 ,, -Seed:  5," THREE, "", "", "{Hi-res/2 größe=1:2 }{Seed=5}" THREE_READ);
    parameters p;
    must(parameters_read(THREE ", Steps: 30", &p, &err) && !parameters_get(&p, "steps"));
    assert_string_equal(parameters_get(&p, "Steps"), "30");
    parameters_free(&p);
}

static void writing_gives_a1111s_form(void **state) {
    text out = {0};
    parameters_writer w = parameters_begin(&out, " a red fox,\r\n(snow:1.2) ", "blurry");
    parameters_add_integer(&w, "Seed", 1ll << 40);
    parameters_add(&w, "Model", "é, v2");
    const float numbers[] = {7, 0.1f, -2.5f, 1e-5f, 1.5e20f, 1.0000001f};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) parameters_add_number(&w, "CFG", numbers[i]);
    must(text_finish(&out, &err));
    assert_string_equal(out.chars, "a red fox,\n(snow:1.2)\nNegative prompt: blurry\nSeed: 1099511627776, "
                                   "Model: \"é, v2\", CFG: 7.0, CFG: 0.1, CFG: -2.5, CFG: 1e-05, CFG: 1.5e+20, "
                                   "CFG: 1.0000001");
    text_free(&out);
}

static void check_round_trip(const char *prompt, const char *negative_prompt, const char *value,
                             const char *prompt_back, const char *negative_back) {
    text out = {0};
    parameters p;
    parameters_writer w = parameters_begin(&out, prompt, negative_prompt);
    const char *const keys[] = {"First", "In between", "Last"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) parameters_add(&w, keys[i], value);
    must(text_finish(&out, &err) && parameters_read(out.chars, &p, &err) && p.count == COUNT_OF(keys));
    assert_string_equal(p.prompt, prompt_back);
    assert_string_equal(p.negative_prompt, negative_back);
    for (size_t i = 0; i < COUNT_OF(keys); i++) assert_string_equal(parameters_get(&p, keys[i]), value);
    parameters_free(&p);
    text_free(&out);
}

static void a_prompt_cannot_pose_as_the_negative_one(void **state) {
    check_round_trip("x\n Negative prompt: y", "z\nNegative prompt: w", "", "x\nnegative prompt: y",
                     "z\nnegative prompt: w");
    check_round_trip(" \n", "\t", "1", "", "");
}

static void jumble(dice *d, char *out, const char *const *pieces, int choices) {
    *out = 0;
    for (int i = roll(d, 0, 8); i; i--) out = stpcpy(out, pieces[roll(d, 0, choices - 1)]);
}

static void what_is_written_reads_back_the_same(void **state) {
    // Those that would put white space at the end of a prompt's line come last.
    const char *const pieces[] = {"\"",
                                  "\\",
                                  ",",
                                  ":",
                                  "ab",
                                  "🦊",
                                  "\x01",
                                  "%s",
                                  THREE,
                                  "a\nb",
                                  "a\n\nb",
                                  "a b",
                                  "\u3000",
                                  "\r",
                                  "\n",
                                  " ",
                                  "Negative prompt:"};
    dice d = {3};
    for (int round = 0; round < 5000; round++) {
        char prompt[512], negative[512], value[512];
        jumble(&d, prompt, pieces, COUNT_OF(pieces) - 5);
        jumble(&d, negative, pieces, COUNT_OF(pieces) - 5);
        jumble(&d, value, pieces, COUNT_OF(pieces));
        check_round_trip(prompt, negative, value, prompt, negative);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prompts_and_settings_are_told_apart),
        cmocka_unit_test(text_reads_the_same_however_it_was_saved),
        cmocka_unit_test(fewer_than_three_pairs_are_prompt),
        cmocka_unit_test(values_may_be_json_strings),
        cmocka_unit_test(what_is_no_pair_is_passed_over),
        cmocka_unit_test(writing_gives_a1111s_form),
        cmocka_unit_test(a_prompt_cannot_pose_as_the_negative_one),
        cmocka_unit_test(what_is_written_reads_back_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
