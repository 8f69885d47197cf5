#include "sampler_loop.h"

static training_schedule training;

static double number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static const char *string(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static void read_case_training(const json_t *recorded, const json_t *row) {
    const json_t *options = json_object_get(row, "options"), *given = json_object_get(options, "override");
    const training_overrides overrides = {number(given, "beta_start"), number(given, "beta_end"),
                                          (int)number(given, "num_train_timesteps"),
                                          json_is_true(json_object_get(given, "rescale_betas_zero_snr"))};
    json_t *settings = json_copy(json_object_get(recorded, "config"));
    json_object_update(settings, json_object_get(row, "config"));
    must(read_training(settings, &training) && training_schedule_override(&training, &overrides, &err));
    training.is_xl = json_is_true(json_object_get(options, "xl"));
    json_decref(settings);
}

// Returns the relative error of one run.
static double repeat_case(const json_t *row, int steps, uint64_t seed, const json_t *result) {
    const json_t *options = json_object_get(row, "options"), *listed = json_object_get(options, "sigmas");
    double sigmas[16];
    for (size_t i = 0; i < json_array_size(listed); i++) sigmas[i] = json_number_value(json_array_get(listed, i));
    const sampling_options settings = {
        .sampler = string(row, "sampler"),
        .schedule = string(row, "schedule"),
        .steps = steps,
        .sigmas = listed ? sigmas : NULL,
        .sigma_count = (int)json_array_size(listed),
        .order = (int)number(options, "solver_order"),
        .solver_type = string(options, "solver_type"),
        .keep_order = json_is_false(json_object_get(options, "lower_order_final")),
        .has_eta = json_object_get(options, "eta"),
        .eta = number(options, "eta"),
        .as_a1111 = json_object_get(options, "a1111"),
    };
    const int first = (int)number(options, "first"), end = (int)number(options, "end");
    sampling_plan plan = make_plan(&settings, &training, first, end);
    if (end && plan.noise_scale > plan.first_sigma) plan.result_scale = 1 / hypot(plan.last_sigma, 1); // as diffusers

    float latents[ELEMENTS], expected[ELEMENTS], next_draw;
    noise_source noise;
    noise_seed(&noise, GESSO_RNG_CPU, seed);
    noise_fill(&noise, latents, ELEMENTS);
    for (int i = 0; i < ELEMENTS; i++) {
        latents[i] = (float)(first ? 0.5 + latents[i] * plan.first_sigma : latents[i] * plan.noise_scale);
        expected[i] = (float)json_number_value(json_array_get(result, i));
    }
    run_plan(&plan, (float)number(options, "thresholding"), &noise, latents);
    noise_fill(&noise, &next_draw, 1);
    const bool skipped_last = !end && plan.stages[plan.count - 1].step < steps - 1;
    if (json_array_size(result) > ELEMENTS && !skipped_last)
        must(fabs(next_draw - json_number_value(json_array_get(result, ELEMENTS))) < 1e-5);
    sampling_plan_free(&plan);
    return relative_error(latents, expected, ELEMENTS);
}

static void samplers_follow_their_references(void **state) {
    json_t *recorded = read_json("reference/samplers.json"), *row, *steps;
    size_t index, run;
    int runs = 0, failures = 0;
    double worst = 0;
    json_array_foreach(json_object_get(recorded, "cases"), index, row) {
        read_case_training(recorded, row);
        json_array_foreach(json_object_get(row, "steps"), run, steps) {
            const double error = repeat_case(row, (int)json_integer_value(steps), (uint64_t)number(recorded, "seed"),
                                             json_array_get(json_object_get(row, "results"), run));
            worst = fmax(worst, error);
            runs++;
            if (error < 1e-4) continue;
            print_error("line %zu, %s, %d steps: off by %g\n", index + 2, string(row, "sampler"),
                        (int)json_integer_value(steps), error);
            failures++;
        }
    }
    print_message("%d runs; the worst is off by %.2g\n", runs, worst);
    must(runs > 1000 && !failures);
    json_decref(recorded);
}

static void check_finite_run(const sampling_options *options) {
    sampling_plan plan = make_plan(options, &training, 0, 0);
    float latents[ELEMENTS];
    noise_source noise;
    noise_seed(&noise, GESSO_RNG_CUDA, 1);
    noise_fill(&noise, latents, ELEMENTS);
    for (int i = 0; i < ELEMENTS; i++) latents[i] *= (float)plan.noise_scale;
    run_plan(&plan, 0, &noise, latents);
    for (int i = 0; i < ELEMENTS; i++)
        if (!isfinite(latents[i])) fail_msg("%s on %s, %d steps", options->sampler, options->schedule, options->steps);
    for (const sampling_stage *stage = plan.stages; stage < plan.stages + plan.count; stage++)
        must(stage->timestep >= 0 && stage->timestep <= training.count - 1 && stage->sigma > 0);
    sampling_plan_free(&plan);
}

static void every_sampler_works_on_every_schedule(void **state) {
    const char *const models[] = {
        "{\"beta_schedule\": \"scaled_linear\", \"beta_start\": 0.00085, \"beta_end\": 0.012, \"steps_offset\": 1}",
        "{\"rescale_betas_zero_snr\": true, \"prediction_type\": \"v_prediction\", \"timestep_spacing\": \"leading\"}",
        "{\"num_train_timesteps\": 4, \"prediction_type\": \"sample\", \"steps_offset\": 3}",
    };
    for (size_t model = 0; model < COUNT_OF(models); model++) {
        json_t *settings = json_loads(models[model], 0, NULL);
        must(settings && read_training(settings, &training));
        json_decref(settings);
        for (const sampler *s = SAMPLERS; s->name; s++)
            for (const schedule *levels = SCHEDULES; levels->name; levels++) {
                sampling_options options = {s->name, levels->name, .order = s->max_order};
                const int counts[] = {1, 2, 3, 20, model ? 7 : MAX_STEPS};
                for (size_t i = 0; i < 2 * COUNT_OF(counts); i++) {
                    options.steps = counts[i / 2];
                    options.as_a1111 = i % 2;
                    check_finite_run(&options);
                }
            }
    }
}

static void a_step_of_zero_length_is_skipped(void **state) {
    const double plain[] = {9, 4, 2, 1, 0.3, 0.1, 0}, repeating[] = {9, 9, 4, 2, 2, 2, 1, 0.3, 0.1, 0};
    must(read_training(NULL, &training));
    for (const sampler *s = SAMPLERS; s->name; s++) {
        sampling_plan a = make_plan(&(sampling_options){s->name, .sigmas = plain, COUNT_OF(plain)}, &training, 0, 0);
        sampling_plan b =
            make_plan(&(sampling_options){s->name, .sigmas = repeating, COUNT_OF(repeating)}, &training, 0, 0);
        must(a.count >= 6 && a.count == b.count && b.stages[0].step == 1 && b.stages[b.count - 1].step == 8);
        must(variance_on_gaussian(&a, 1) == variance_on_gaussian(&b, 1));
        sampling_plan_free(&a);
        sampling_plan_free(&b);
    }
}

// From sigma 4 to 0.5. The first steps are short, so that the low order of a multistep method's start does not show.
static sampling_plan graded_plan(sampling_options options, int steps) {
    double sigmas[MAX_STEPS + 1];
    for (int i = 0; i <= steps; i++) sigmas[i] = 4 * pow(0.125, pow((double)i / steps, 2));
    options.sigmas = sigmas;
    options.sigma_count = steps + 1;
    return make_plan(&options, &training, 0, 0);
}

// On unit Gaussian data, the latents' spread is sqrt(1 + sigma^2) all the way, with noise or without.
static double error_of_spread(sampling_options options, int steps) {
    sampling_plan plan = graded_plan(options, steps);
    const double spread = sqrt(variance_on_gaussian(&plan, hypot(plan.first_sigma, 1)));
    const double error = fabs(spread - hypot(plan.last_sigma, 1));
    sampling_plan_free(&plan);
    return error;
}

static void check_order(sampling_options options, int expected) {
    const double order = log2(error_of_spread(options, 400) / error_of_spread(options, 800));
    if (fabs(order - expected) > 0.15)
        fail_msg("%s (order %d) converges at order %.2f, not %d", options.sampler, options.order, order, expected);
}

static void samplers_converge_at_their_order(void **state) {
    const struct {
        const char *sampler;
        int setting, order;
    } cases[] = {
        {"euler", 0, 1},       {"euler_a", 0, 1},      {"ddim", 0, 1},         {"tcd", 0, 1},
        {"heun", 0, 2},        {"dpm2", 0, 2},         {"dpm2_a", 0, 2},       {"dpm++2s_a", 0, 2},
        {"dpm++sde", 0, 2},    {"dpm++2m", 0, 2},      {"dpm++2m_sde", 0, 2},  {"dpm++2m_sde_heun", 0, 2},
        {"dpm++3m_sde", 0, 2}, {"pndm", 0, 2},         {"lms", 1, 1},          {"lms", 2, 2},
        {"lms", 3, 3},         {"lms", 4, 4},          {"dpm-solver", 1, 1},   {"dpm-solver", 2, 2},
        {"dpm-solver", 3, 2},  {"dpm-solver++", 1, 1}, {"dpm-solver++", 2, 2}, {"dpm-solver++", 3, 2},
    };
    must(read_training(NULL, &training));
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_order((sampling_options){cases[i].sampler, .order = cases[i].setting, .has_eta = true}, cases[i].order);
    // The last step has no corrector, but one step's error is of an order more than a run's.
    for (int order = 1; order <= 3; order++)
        check_order((sampling_options){"unipc", .order = order, .keep_order = true}, order + 1);
}

static void noise_keeps_the_spread_of_the_data(void **state) {
    must(read_training(NULL, &training));
    for (const sampler *s = SAMPLERS; s->name; s++) {
        if (!(s->flags & TAKES_ETA) || same_string(s->name, "tcd")) continue; // TCD's overshoot never shrinks
        const sampling_options options = {s->name, .has_eta = true, .eta = s->usual_eta ? s->usual_eta : 1};
        const double coarse = error_of_spread(options, 100), fine = error_of_spread(options, 400);
        if (!(fine < 0.01 && fine < coarse / 3)) fail_msg("%s: off by %g, then %g", s->name, coarse, fine);
    }
}

// The recorded variances are of 200,000 elements, so their standard error is 0.3 %.
static void variance_is_that_with_a_brownian_tree(void **state) {
    json_t *recorded = read_json("reference/samplers.json"), *expected;
    const char *name;
    must(read_training(NULL, &training) && json_object_size(json_object_get(recorded, "variances")) == 3);
    json_object_foreach(json_object_get(recorded, "variances"), name, expected) {
        sampling_plan plan = make_plan(&(sampling_options){name, "karras", 8}, &training, 0, 0);
        const double ratio = variance_on_gaussian(&plan, plan.first_sigma) / json_number_value(expected);
        if (fabs(ratio - 1) > 0.012) fail_msg("%s has %g times the variance", name, ratio);
        sampling_plan_free(&plan);
    }
    json_decref(recorded);
}

static void two_stretches_make_a_whole_run(void **state) {
    const sampling_options options = {"ddim", "trailing", 9};
    must(read_training(NULL, &training));
    sampling_plan whole = make_plan(&options, &training, 0, 0), head = make_plan(&options, &training, 0, 6);
    sampling_plan tail = make_plan(&options, &training, 6, 0);
    must(head.last_sigma == tail.first_sigma && head.result_scale == 1 && tail.result_scale == whole.result_scale);
    must(tail.stages[0].step == 6 &&
         run_on_gaussian(&tail, run_on_gaussian(&head, 1, -1), -1) == run_on_gaussian(&whole, 1, -1));
    sampling_plan_free(&whole);
    sampling_plan_free(&head);
    sampling_plan_free(&tail);
}

static void a_plan_has_only_the_calls_and_registers_that_it_needs(void **state) {
    const struct {
        const char *sampler;
        int calls, registers;
    } cases[] = {{"euler", 10, 1}, {"dpm++2m", 10, 2}, {"heun", 19, 2}, {"dpm++sde", 19, 3},
                 {"lms", 10, 4},   {"pndm", 11, 4},    {"unipc", 10, 4}};
    must(read_training(NULL, &training));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sampling_plan plan = make_plan(&(sampling_options){cases[i].sampler, .steps = 10}, &training, 0, 0);
        assert_int_equal(plan.count, cases[i].calls);
        assert_int_equal(plan.registers, cases[i].registers);
        sampling_plan_free(&plan);
    }
}

static void check_spelling(const char *name, const char *schedule_name, const char *sampler_is,
                           const char *schedule_is) {
    sampling s;
    must(sampling_read(&(sampling_options){name, schedule_name, 20, .as_a1111 = true}, &s, &err));
    assert_string_equal(s.sampler->name, sampler_is);
    assert_string_equal(s.schedule ? s.schedule->name : "the model's", schedule_is);
}

static void other_tools_spellings_are_understood(void **state) {
    check_spelling(NULL, NULL, "dpm++2m", "karras");
    check_spelling("dpm++ 2m sde", "Automatic", "dpm++2m_sde", "exponential");
    check_spelling("DPM++ 2M SDE Heun Karras", "automatic", "dpm++2m_sde_heun", "karras");
    check_spelling("DPM2 a Karras", "Uniform", "dpm2_a", "linspace");
    check_spelling("k_dpmpp_2s_a_ka", NULL, "dpm++2s_a", "karras");
    check_spelling("k_euler_ancestral", NULL, "euler_a", "linspace");
    check_spelling("k_dpm_2", "SGMUniform", "dpm2", "sgm_uniform");
    check_spelling("Euler", "align_your_steps", "euler", "ays");
    check_spelling("ddim_trailing", NULL, "ddim", "trailing");
    check_spelling("PLMS", NULL, "pndm", "the model's");
    for (const sampler *s = SAMPLERS; s->name; s++)
        for (const schedule *levels = SCHEDULES; levels->name; levels++) {
            char joined[64];
            snprintf(joined, sizeof joined, "%s %s", s->label, levels->label);
            check_spelling(joined, NULL, s->name, levels->name);
            check_spelling(s->name, levels->name, s->name, levels->name);
        }
}

static void bad_settings_are_named(void **state) {
    sampling s;
#define READ(...) sampling_read(&(sampling_options){__VA_ARGS__}, &s, &err)
    must_fail(READ("Restart", NULL, 20), "there is no sampler 'Restart'; the samplers are dpm++2m, ");
    must_fail(READ("Euler Kar", NULL, 20), "no sampler");
    must_fail(READ("euler", "", 20), "there is no schedule ''");
    must_fail(READ("euler", NULL, 1001), "1001 steps");
    must_fail(READ("lms", NULL, 20, .order = 5), "lms has no order 5; choose 1 to 4");
    must_fail(READ("dpm-solver", NULL, 20, .solver_type = "bh2"), "midpoint or heun");
    must_fail(READ("ddim", NULL, 20, .has_eta = true, .eta = NAN), "eta is nan");
    must_fail(READ(.sigmas = (double[]){1}, 1), "1 sigmas");
    must_fail(READ(.sigmas = (double[]){1, 2, 0}, 3), "2 follows 1");
    must_fail(READ(.sigmas = (double[]){1, 0, 0}, 3), "only the last may be 0");
    must_fail(READ(.sigmas = (double[]){NAN, 0}, 2), "sigma 1 is nan");
    must(READ("euler", NULL, 20, .order = 3, .has_eta = true, .eta = 1) && s.eta == 0);
    assert_string_equal(s.ignored, "solver order, eta");

    static noise_levels levels;
    sampling_plan plan;
    must(read_training(NULL, &training));
    sampling_levels(&s, &training, &levels);
    must_fail(sampling_plan_make(&s, &training, &levels, 5, 21, &plan, &err), "no stretch from 5 to 21");
    must_fail(training_schedule_override(&training, &(training_overrides){.beta_end = 2}, &err), "last beta is 2");
    must_fail(training_schedule_override(&training, &(training_overrides){.count = 1}, &err), "1 training timesteps");
    must_fail(training_schedule_override(&training, &(training_overrides){0.5, 0.5}, &err), "leave no signal");
    json_t *settings = json_loads("{\"trained_betas\": [0.1, 0.2]}", 0, NULL);
    must_fail(read_training(settings, &training), "trained_betas is [0.1");
    json_decref(settings);
}

static void thresholding_hides_no_nan(void **state) {
    float x[] = {NAN, 3, -INFINITY, 0};
    run_op(OP_THRESHOLD, floats(SHAPE(1, 4), x), floats(SHAPE(2), (float[]){0.25f, 1}), x);
    must(isnan(x[0]) && x[1] == 1 && isinf(x[2]) && x[3] == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samplers_follow_their_references),
        cmocka_unit_test(every_sampler_works_on_every_schedule),
        cmocka_unit_test(a_step_of_zero_length_is_skipped),
        cmocka_unit_test(samplers_converge_at_their_order),
        cmocka_unit_test(noise_keeps_the_spread_of_the_data),
        cmocka_unit_test(variance_is_that_with_a_brownian_tree),
        cmocka_unit_test(two_stretches_make_a_whole_run),
        cmocka_unit_test(a_plan_has_only_the_calls_and_registers_that_it_needs),
        cmocka_unit_test(other_tools_spellings_are_understood),
        cmocka_unit_test(bad_settings_are_named),
        cmocka_unit_test(thresholding_hides_no_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
