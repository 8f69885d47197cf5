#include "diffusion/denoise.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// The registers, this step's numbers, and what is fixed for the picture. STEP is the step's rows of the time embedding.
enum { STATE, STEP, INPUT_MIX, UPDATE, TIMESTEPS, GUIDANCE, CONDITIONS };

static void build_step(scope root, const void *settings, const tensor *in) {
    const tensor sample = combine(in[STATE], in[INPUT_MIX]);
    unet_inputs inputs = {sample, in[TIMESTEPS], .copies = dim(in[GUIDANCE], 1), .rows = in[STEP]};
    unet_take_conditions(settings, in + CONDITIONS, &inputs);
    const tensor predicted = combine(unet(root, settings, &inputs, NULL), in[GUIDANCE]);
    builder_output("state", combine(concat(in[STATE], predicted, 0), in[UPDATE]));
}

void denoise_describe(const model *m, network *step) {
    const network *whole = &m->parts[PART_UNET].network;
    *step = (network){.name = whole->name, .build = build_step, .config = &m->unet, .weights = whole->weights};
    network_add_input(step, (port){"state", DTYPE_F32, SHAPE(REGISTERS, m->unet.in_channels, ANY_HEIGHT, ANY_WIDTH)});
    network_add_input(step, (port){"step", DTYPE_I32, SHAPE(ANY_LENGTH)});
    network_add_input(step, (port){"input_mix", DTYPE_F32, SHAPE(1, REGISTERS)});
    network_add_input(step, (port){"update", DTYPE_F32, SHAPE(REGISTERS, TERMS)});
    network_add_input(step, (port){"timesteps", DTYPE_F32, SHAPE(ANY_LENGTH, 1), .fixed = true});
    network_add_input(step, (port){"guidance", DTYPE_F32, SHAPE(1, ANY_LENGTH), .fixed = true});
    for (int i = UNET_CONDITIONS; i < whole->input_count; i++) {
        port condition_port = whole->inputs[i];
        condition_port.fixed = true;
        network_add_input(step, condition_port);
    }
}

static int rows_per_step(const denoising *d) {
    return unet_rows_per_step(&d->model->unet, d->conditions.text->prompts);
}

static input_shapes step_shapes(const denoising *d) {
    input_shapes shapes;
    for (int i = 0; i < CONDITIONS; i++) shapes.of[i] = d->step->inputs[i].shape;
    shapes.of[STATE] = d->latents;
    shapes.of[STATE].dims[0] = REGISTERS;
    shapes.of[STEP].dims[0] = rows_per_step(d);
    shapes.of[TIMESTEPS].dims[0] = d->levels.steps;
    shapes.of[GUIDANCE].dims[1] = d->conditions.text->prompts;
    condition_shapes(d->model, &d->conditions, shapes.of + CONDITIONS);
    return shapes;
}

bool denoise_check(const denoising *d, session *s, gesso_error *err) {
    const input_shapes shapes = step_shapes(d);
    // The profile belongs to the UNet on its own.
    input_shapes alone = {{d->latents, SHAPE(1)}};
    alone.of[UNET_SAMPLE].dims[0] = d->conditions.text->prompts;
    condition_shapes(d->model, &d->conditions, alone.of + UNET_CONDITIONS);
    return network_check_shapes(&d->model->parts[PART_UNET].network, &alone, err) &&
           session_can_run(s, d->step, &shapes, err);
}

// The sampler's table speaks of the denoised latents; the graph has the latents and what the model predicts.
static void express_in_prediction(const sampler_step *step, prediction kind, double sigma,
                                  float update[REGISTERS][TERMS]) {
    const double variance = sigma * sigma + 1;
    const double of_latents = kind == PREDICT_EPSILON ? 1 : kind == PREDICT_V ? 1 / variance : 0;
    const double of_prediction = kind == PREDICT_EPSILON ? -sigma : kind == PREDICT_V ? -sigma / sqrt(variance) : 1;
    for (int r = 0; r < REGISTERS; r++) {
        const double *row = step->next[r];
        for (int term = 0; term < TERMS; term++) update[r][term] = (float)row[term];
        update[r][LATENTS] = (float)(row[LATENTS] + row[DENOISED] * of_latents);
        update[r][DENOISED] = (float)(row[DENOISED] * of_prediction);
    }
}

static bool take_step(const denoising *d, session *s, int32_t index, gesso_error *err) {
    const double sigma = d->levels.sigmas[index];
    const float input_mix[REGISTERS] = {[LATENTS] = (float)(1 / sqrt(sigma * sigma + 1))};
    const int32_t rows[MAX_PROMPTS] = {index * rows_per_step(d), index * rows_per_step(d) + 1};
    float update[REGISTERS][TERMS];
    sampler_step step = {0};
    d->sampler->plan_step(&d->levels, index, &step);
    express_in_prediction(&step, d->training->prediction, sigma, update);
    return session_write(s, STEP, DTYPE_I32, rows, err) && session_write(s, INPUT_MIX, DTYPE_F32, input_mix, err) &&
           session_write(s, UPDATE, DTYPE_F32, update, err) && session_run(s, err) &&
           session_feed_back(s, 0, STATE, err);
}

static bool run_loop(const denoising *d, session *s, float *state, gesso_error *err) {
    const int steps = d->levels.steps;
    const float scale = d->conditions.guidance, guidance[] = {d->conditions.text->prompts == 2 ? 1 - scale : 1, scale};
    if (!session_write(s, STATE, DTYPE_F32, state, err) || !session_write(s, GUIDANCE, DTYPE_F32, guidance, err) ||
        !session_write(s, TIMESTEPS, DTYPE_F64, d->levels.timesteps, err) ||
        !write_conditions(d->model, &d->conditions, s, CONDITIONS, err) || !session_run_hoisted(s, err))
        return false;
    for (int index = 0; index < steps; index++) {
        report_progress(d->observer, GESSO_STAGE_SAMPLE, d->step->name, index, steps);
        // A NaN never goes away, so a look after the first step spares most of a doomed run.
        if (!take_step(d, s, index, err) || (index == 0 && !session_read(s, 0, DTYPE_F32, state, err))) return false;
    }
    report_progress(d->observer, GESSO_STAGE_SAMPLE, d->step->name, steps, steps);
    return session_read(s, 0, DTYPE_F32, state, err);
}

bool denoise(const denoising *d, session *s, float *latents, gesso_error *err) {
    const int64_t size = shape_count(&d->latents);
    const double sigma = d->levels.sigmas[0], spread = d->sampler->unit_variance ? sqrt(sigma * sigma + 1) : sigma;
    float *state = allocate(REGISTERS * size, sizeof(float), err);
    if (!state) return false;
    for (int64_t i = 0; i < size; i++) state[LATENTS * size + i] = (float)(latents[i] * spread);

    const input_shapes shapes = step_shapes(d);
    plan *p = session_bind(s, d->step, &shapes, err);
    const bool ok = p && session_start(s, p, err) && run_loop(d, s, state, err);
    session_stop(s);
    memcpy(latents, state + LATENTS * size, size * sizeof(float));
    free(state);
    return ok;
}
