#include "support.h"

#include "diffusion/noise.h"
#include "diffusion/tokenizer.h"

static int load_clip_vocabulary(void **state) {
    static const model without_tokenizer;
    static vocabulary v;
    *state = &v;
    return !vocabulary_load(&v, &without_tokenizer, PART_TEXT_ENCODER, &err);
}

static int free_vocabulary(void **state) {
    vocabulary_free(*state);
    return 0;
}

static void token_ids_equal_hugging_faces(void **state) {
    json_t *rows = read_json("reference/tokens.json");
    must(json_array_size(rows) >= 3000);
    for (size_t row = 0; row < json_array_size(rows); row++) {
        const char *prompt = json_string_value(json_array_get(json_array_get(rows, row), 0));
        const json_t *expected = json_array_get(json_array_get(rows, row), 1);
        token_list tokens;
        must(tokenize(*state, prompt, &tokens, &err));
        bool same = (size_t)tokens.count == json_array_size(expected);
        for (int i = 0; same && i < tokens.count; i++)
            same = tokens.ids[i] == json_integer_value(json_array_get(expected, i));
        if (!same) fail_msg("prompt %zu differs: %s", row, prompt);
        free(tokens.ids);
    }
    json_decref(rows);
}

// The recorded ids rest on a vocabulary derived from the same merges. These are the ids of the published one.
static void ids_are_those_of_the_published_vocabulary(void **state) {
    const vocabulary *v = *state;
    const int32_t expected[] = {320, 1125, 539, 320, 2368};
    token_list tokens;
    must(tokenize(v, "a photo of a cat", &tokens, &err) && tokens.count == COUNT_OF(expected));
    assert_memory_equal(tokens.ids, expected, sizeof expected);
    must(v->start == 49406 && v->end == 49407 && v->pad == 49407);
    free(tokens.ids);
}

static void invalid_utf8_reads_as_the_replacement_character(void **state) {
    token_list broken, replaced;
    must(tokenize(*state, "caf\xe9 \xff\xf0\x9f", &broken, &err) &&
         tokenize(*state, "caf\ufffd \ufffd\ufffd\ufffd", &replaced, &err));
    assert_int_equal(broken.count, replaced.count);
    assert_memory_equal(broken.ids, replaced.ids, broken.count * sizeof(int32_t));
    free(broken.ids);
    free(replaced.ids);
}

static void cpu_noise_is_pytorchs(void **state) {
    json_t *recorded = read_json("reference/noise.json"), *draw;
    noise_source source;
    noise_seed(&source, GESSO_RNG_CPU, json_integer_value(json_object_get(recorded, "seed")));
    size_t index;
    json_array_foreach(json_object_get(recorded, "draws"), index, draw) {
        float values[1024];
        noise_fill(&source, values, (int64_t)json_array_size(draw));
        for (size_t i = 0; i < json_array_size(draw); i++)
            must(fabs(values[i] - json_number_value(json_array_get(draw, i))) < 3e-6);
    }
    must(index > 0);
    json_decref(recorded);
}

// The numbers are from the documentation of A1111's modules/rng_philox.py.
static void cuda_noise_is_a1111s(void **state) {
    const float expected[] = {-0.92466259f, -0.42534415f, -2.6438457f, 0.14518388f};
    float values[COUNT_OF(expected)];
    noise_source source;
    noise_seed(&source, GESSO_RNG_CUDA, 0);
    noise_fill(&source, values, COUNT_OF(values));
    must(relative_error(values, expected, COUNT_OF(values)) < 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(token_ids_equal_hugging_faces),
        cmocka_unit_test(ids_are_those_of_the_published_vocabulary),
        cmocka_unit_test(invalid_utf8_reads_as_the_replacement_character),
        cmocka_unit_test(cpu_noise_is_pytorchs),
        cmocka_unit_test(cuda_noise_is_a1111s),
    };
    return cmocka_run_group_tests(tests, load_clip_vocabulary, free_vocabulary);
}
