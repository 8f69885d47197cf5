#include "random.h"
#include "support.h"

#include "diffusion/prompt.h"
#include "formats/characters.h"

enum { LONGEST = 64 << 10 };

static arena memory;

static int free_memory(void **state) {
    arena_free(&memory);
    return 0;
}

// The texts of all the steps, with a slash after each.
static void check_run(const char *prompt, prompt_step step, bool as_a1111, const char *expected) {
    text all = {0};
    for (; step.index < step.count; step.index++) {
        const char *edited = prompt_at_step(prompt, step, as_a1111, &memory, &err);
        must(edited);
        text_printf(&all, "%s/", edited);
    }
    assert_string_equal(all.chars, expected);
    text_free(&all);
}

static void check_steps(const char *prompt, int steps, const char *expected) {
    check_run(prompt, (prompt_step){0, steps}, false, expected);
    check_run(prompt, (prompt_step){0, steps}, true, expected);
}

static void text_switches_at_a_step_or_a_share(void **state) {
    check_steps("[fox:owl:1] flies", 3, "fox flies/owl flies/owl flies/");
    check_steps("[x:y:0.5]", 5, "x/x/y/y/y/");
    check_steps("[x:y:1.0]", 2, "x/x/");
    check_steps("[x:y:0][p:q:-3][m:n:99]", 2, "yqm/yqm/");
    check_steps("sky[ and moon:2]", 3, "sky/sky/sky and moon/");
    check_steps("sky[ and sun::.34]", 3, "sky and sun/sky/sky/");
    check_steps("[:late:1][::1]", 2, "/late/");
    check_steps("[ x : y :\t+2e0\u3000]", 3, " x / x / y /");
    check_steps("[(x:1.2):[y]:1]", 2, "(x:1.2)/[y]/");
    check_steps("([x:y:1]:1.5)", 2, "(x:1.5)/(y:1.5)/");
    check_steps("[[p:q:1]:[r:s:3]:2]", 4, "p/q/r/s/");
    check_steps("[a\\:b:c\\]:1]", 2, "a\\:b/c\\]/");
    // In double precision, 0.29 * 100 falls just short of 29.
    assert_string_equal(prompt_at_step("[x:y:0.29]", (prompt_step){27, 100}, false, &memory, &err), "x");
    assert_string_equal(prompt_at_step("[x:y:0.29]", (prompt_step){28, 100}, false, &memory, &err), "y");
}

static void a_second_pass_goes_on_counting(void **state) {
    check_run("[x:y:0.9][p:q:1.5][m:n:21]", (prompt_step){0, 4, 20}, false, "ypm/ypn/yqn/yqn/");
}

static void texts_take_turns(void **state) {
    check_steps("[oak|elm|ash]", 4, "oak/elm/ash/oak/");
    check_steps("[|un]happy", 3, "happy/unhappy/happy/");
    check_steps("[[x:y:2]|(z:2)]", 4, "x/(z:2)/y/(z:2)/");
    check_steps("[[x|y]:z:3]", 4, "x/y/x/z/");
}

static void malformed_groups_stay_as_typed(void **state) {
    const char *const prompts[] = {"",          "[x:y]",     "[x:y:z:1]", "[x:y:1", "x:y:1]",      "[x:y:1.2.3]",
                                   "[x:y:1)",   "\\[x:y:1]", "[x|y:1]",   "[(x:1]", "[(x:y:z):1]", "(x|y)",
                                   "[x:y:0,5]", "x\\"};
    for (size_t i = 0; i < COUNT_OF(prompts); i++)
        assert_string_equal(prompt_at_step(prompts[i], (prompt_step){1, 2}, false, &memory, &err), prompts[i]);
    check_steps(") [ [x:y:1] (", 2, ") [ x (/) [ y (/");
    check_run("p | [x:y:1]", (prompt_step){0, 2}, false, "p | x/p | y/");
    check_run("p | [x:y:1]", (prompt_step){0, 2}, true, "p | [x:y:1]/p | [x:y:1]/");
}

// Each fragment as {text weight}, and a break as a bar.
static void check_fragments(const char *prompt, bool as_a1111, const char *expected) {
    weighted_prompt weighted;
    text all = {0};
    must(prompt_weigh(prompt, as_a1111, &memory, &weighted, &err));
    for (int i = 0; i < weighted.count; i++) {
        const prompt_fragment *f = &weighted.fragments[i];
        if (f->text)
            text_printf(&all, "{%s %.4g}", f->text, f->weight);
        else
            text_printf(&all, "|");
    }
    must(text_finish(&all, &err));
    assert_string_equal(all.chars, expected);
    text_free(&all);
}

static void check_weights(const char *prompt, const char *expected) {
    check_fragments(prompt, false, expected);
    check_fragments(prompt, true, expected);
}

static void brackets_weigh_text(void **state) {
    check_weights("", "");
    check_weights("ratio 16:9, 夜", "{ratio 16:9, 夜 1}");
    check_weights("a (red) [old] barn", "{a  1}{red 1.1}{  1}{old 0.9091}{ barn 1}");
    check_weights("((x)y)", "{x 1.21}{y 1.1}");
    check_weights("(x(y:2)z: .5 )", "{x 0.5}{y 1}{z 0.5}");
    check_weights("(x:-1)(y:0)(z:+3.)", "{x -1}{y 0}{z 3}");
    check_weights("((x:2):0)y", "{x 0}{y 1}");
    check_weights("sun[(flow)]er()", "{sunflower 1}");
    check_weights("(x[y)z]", "{x 1.1}{y 1}{z 0.9091}");
    check_weights("(x:y)(z:1,5)(w:1e1)", "{x:yz:1,5w:1e1 1.1}");
    check_weights("(x:1.2.3)", "{x:1.2.3 1.1}");
    check_weights("miku \\(cosplay\\) \\[1\\] c:\\\\d \\m/\\", "{miku (cosplay) [1] c:\\d m/ 1}");
    check_weights("(x\\\\)", "{x\\ 1.1}");
}

static void unbalanced_brackets_are_text(void **state) {
    check_weights("smile :) x] y:1.5)", "{smile :) x] y:1.5) 1}");
    check_fragments("sad :( (x) [y", false, "{sad :(  1}{x 1.1}{ [y 1}");
    check_fragments("sad :( (x) [y", true, "{sad : 1}{  1.1}{x 1.21}{  1.1}{y 1}");
}

static void break_is_a_word_of_its_own(void **state) {
    check_weights(" sea \n BREAK\tland ", "{ sea 1}|{land  1}");
    check_weights("BREAK BREAK (x),BREAK", "||{x 1.1}{, 1}|");
    check_weights("BREAKS éBREAK BREAK_ break", "{BREAKS éBREAK BREAK_ break 1}");
    check_fragments("(x BREAK y:2)", false, "{x 2}|{y 2}");
    check_fragments("(x BREAK y:2)", true, "{x 2}{BREAK -2}{y 2}");
}

static prompt_tag only_tag(const char *prompt) {
    tagged_prompt tagged;
    must(prompt_extract_tags(prompt, &memory, &tagged, &err) && tagged.tag_count == 1);
    return tagged.tags[0];
}

static void check_lora(const char *prompt, const char *name, double text_weight, double unet_weight) {
    const prompt_tag tag = only_tag(prompt);
    assert_string_equal(tag.name, name);
    must(tag.is_lora && tag.text_weight == text_weight && tag.unet_weight == unet_weight);
}

static void tags_are_taken_out(void **state) {
    tagged_prompt tagged;
    must(prompt_extract_tags("a<lora:ink:1> <3 <b> <c:> <hypernet:h:x>z <lora:open", &memory, &tagged, &err));
    assert_string_equal(tagged.text, "a <3 <b> <c:> z <lora:open");
    must(tagged.tag_count == 2 && !tagged.tags[0].unsupported && !tagged.tags[1].is_lora);
    assert_string_equal(tagged.tags[1].kind, "hypernet");

    check_lora("<lora:ink>", "ink", 1, 1);
    check_lora("<lyco:水墨 (v1.5): -0.8 >", "水墨 (v1.5)", -0.8, -0.8);
    check_lora("<lora:ink:0.25:2>", "ink", 0.25, 2);
    check_lora("<lora:ink:unet=0.5>", "ink", 1, 0.5);
    check_lora("<lora:ink:te=1e-1:3>", "ink", 0.1, 0.1);
    assert_string_equal(only_tag("<lora:ink:1:lbw=0,1,1:dyn=4>").unsupported, "lbw=0,1,1");
    assert_string_equal(only_tag("<lora:ink:1:1:8>").unsupported, "8");
    must_fail(prompt_extract_tags("<lora:ink:0,8>", &memory, &tagged, &err), "ink the weight '0,8'");
    must_fail(prompt_extract_tags("<lora:ink:>", &memory, &tagged, &err), "not a number");
    must_fail(prompt_extract_tags("<lora:ink:1e99>", &memory, &tagged, &err), "not a number");
    must_fail(prompt_extract_tags("<lora::1>", &memory, &tagged, &err), "without a name");
}

static void numbers_are_read_as_strtod_reads_them(void **state) {
    dice d = {1};
    for (int i = 0; i < 2000; i++) {
        char digits[48];
        double value;
        snprintf(digits, sizeof digits, "%d.%0*de%d", roll(&d, -99, 99), roll(&d, 1, 9), roll(&d, 0, 99999),
                 roll(&d, -9, 9));
        must(read_decimal(digits, &value) == digits + strlen(digits) && value == strtod(digits, NULL));
    }
    double value;
    must(!read_decimal("-.", &value) && *read_decimal("2e+", &value) == 'e' && value == 2);
    must(read_decimal("0.5000000000000000000000000000001", &value) && value == 0.5);
}

// `left` so many times, then `middle`, then `right` so many times.
static const char *nest(const char *left, const char *middle, const char *right) {
    const size_t times = (LONGEST - strlen(middle)) / (strlen(left) + strlen(right));
    char *prompt = arena_alloc(&memory, LONGEST + 1, 1, &err), *end = prompt;
    for (size_t i = 0; i < times; i++) end = stpcpy(end, left);
    end = stpcpy(end, middle);
    for (size_t i = 0; i < times; i++) end = stpcpy(end, right);
    return prompt;
}

static void the_longest_prompts_nest_to_any_depth(void **state) {
    check_steps(nest("[", "x", "::1]"), 2, "x//");
    check_steps(nest("[y|", "x", "]"), 2, "y/x/");
    check_weights(nest("(", "x", ":1)"), "{x 1}");
    weighted_prompt weighted;
    must_fail(prompt_weigh(nest("(", "x", ")"), false, &memory, &weighted, &err), "'x' a weight that is out of range");
    must(prompt_weigh(nest("(", "", ""), false, &memory, &weighted, &err) && weighted.count == 1);
    must(strlen(weighted.fragments[0].text) == LONGEST);
    must(prompt_weigh(nest("(x)y", "", ""), false, &memory, &weighted, &err) && weighted.count == LONGEST / 2);
    tagged_prompt tagged;
    must(prompt_extract_tags(nest("<a:", "", ""), &memory, &tagged, &err) && !tagged.tag_count);
}

static int count_of(char wanted, const char *string) {
    int count = 0;
    for (; string && *string; string++) count += *string == wanted;
    return count;
}

static void no_jumble_loses_a_word(void **state) {
    const char *const pieces[] = {"(", ")", "[", "]", ":", "|", "\\", " ", "1", ".", "BREAK", "x", "x", "\xe3", "é"};
    dice d = {2};
    for (int round = 0; round < 20000; round++) {
        char prompt[128], *end = prompt;
        for (int i = roll(&d, 1, 24); i; i--) end = stpcpy(end, pieces[roll(&d, 0, COUNT_OF(pieces) - 1)]);
        const char *edited = prompt_at_step(prompt, (prompt_step){round % 3, 3}, round % 2, &memory, &err);
        weighted_prompt weighted;
        must(edited && prompt_weigh(edited, round % 2, &memory, &weighted, &err));
        int kept = 0;
        for (int i = 0; i < weighted.count; i++) kept += count_of('x', weighted.fragments[i].text);
        must(kept == count_of('x', edited));
        arena_free(&memory);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_switches_at_a_step_or_a_share),
        cmocka_unit_test(a_second_pass_goes_on_counting),
        cmocka_unit_test(texts_take_turns),
        cmocka_unit_test(malformed_groups_stay_as_typed),
        cmocka_unit_test(brackets_weigh_text),
        cmocka_unit_test(unbalanced_brackets_are_text),
        cmocka_unit_test(break_is_a_word_of_its_own),
        cmocka_unit_test(tags_are_taken_out),
        cmocka_unit_test(numbers_are_read_as_strtod_reads_them),
        cmocka_unit_test(the_longest_prompts_nest_to_any_depth),
        cmocka_unit_test(no_jumble_loses_a_word),
    };
    return cmocka_run_group_tests(tests, NULL, free_memory);
}
