#include "diffusion/denoise.h"

#include <stdlib.h>
#include <string.h>

// clang-format off
enum {
    STATE, STEP, INPUT_MIX, DENOISING_MIX, UPDATE, FRESH_NOISE, // of each stage; STEP is its rows of the time embedding
    TIMESTEPS, GUIDANCE, RESCALE, THRESHOLD, CONDITIONS,        // fixed for the stretch
};
// clang-format on

// As sampling/plan.h describes it.
static void build_step(scope root, const void *settings, const tensor *in) {
    const int prompts = dim(in[GUIDANCE], 1);
    const tensor sample = combine(in[STATE], in[INPUT_MIX]);
    const unet_inputs inputs = {sample, in[TIMESTEPS], in + CONDITIONS, .copies = prompts, .rows = in[STEP]};
    const tensor each = unet(root, settings, inputs);
    tensor predicted = combine(each, in[GUIDANCE]);
    if (in[RESCALE].builder) predicted = rescale_guidance(predicted, slice(each, 0, prompts - 1, prompts), in[RESCALE]);
    tensor denoised = combine(concat(in[STATE], predicted, 0), in[DENOISING_MIX]);
    if (in[THRESHOLD].builder) denoised = threshold(denoised, in[THRESHOLD]);
    builder_output("state", combine(concat(in[STATE], concat(denoised, in[FRESH_NOISE], 0), 0), in[UPDATE]));
}

void denoise_describe(const model *m, network *step) {
    const network *whole = &m->parts[PART_UNET].network;
    const int channels = m->unet.out_channels;
    const port own[CONDITIONS] = {
        [STATE] = {"state", DTYPE_F32, SHAPE(ANY_LENGTH, channels, ANY_HEIGHT, ANY_WIDTH)},
        [STEP] = {"step", DTYPE_I32, SHAPE(ANY_LENGTH)},
        [INPUT_MIX] = {"input_mix", DTYPE_F32, SHAPE(1, ANY_LENGTH)},
        [DENOISING_MIX] = {"denoising_mix", DTYPE_F32, SHAPE(1, ANY_LENGTH)},
        [UPDATE] = {"update", DTYPE_F32, SHAPE(ANY_LENGTH, ANY_LENGTH)},
        [FRESH_NOISE] = {"noise", DTYPE_F32, SHAPE(1, channels, ANY_HEIGHT, ANY_WIDTH)},
        [TIMESTEPS] = {"timesteps", DTYPE_F32, SHAPE(ANY_LENGTH, 1), .fixed = true},
        [GUIDANCE] = {"guidance", DTYPE_F32, SHAPE(1, ANY_LENGTH), .fixed = true},
        [RESCALE] = {"rescale", DTYPE_F32, SHAPE(1), .fixed = true, .optional = true},
        [THRESHOLD] = {"threshold", DTYPE_F32, SHAPE(2), .fixed = true, .optional = true},
    };
    *step = (network){.name = whole->name, .build = build_step, .config = &m->unet, .weights = whole->weights};
    for (int i = 0; i < CONDITIONS; i++) network_add_input(step, own[i]);
    for (int i = UNET_CONDITIONS; i < whole->input_count; i++) {
        port condition_port = whole->inputs[i];
        condition_port.fixed = true;
        network_add_input(step, condition_port);
    }
}

static int rows_per_step(const denoising *d) {
    return unet_rows_per_step(&d->model->unet, d->conditions.text->prompts);
}

static bool rescales(const denoising *d) {
    return d->request->options.guidance_rescale > 0 && d->conditions.text->prompts > 1;
}

static input_shapes step_shapes(const denoising *d) {
    const int registers = d->plan.registers;
    input_shapes shapes = {{
        [STATE] = d->latents,
        [STEP] = SHAPE(rows_per_step(d)),
        [INPUT_MIX] = SHAPE(1, registers),
        [DENOISING_MIX] = SHAPE(1, registers + 1),
        [UPDATE] = SHAPE(registers, registers + 2),
        [FRESH_NOISE] = d->latents,
        [TIMESTEPS] = SHAPE(d->plan.count, 1),
        [GUIDANCE] = SHAPE(1, d->conditions.text->prompts),
        [RESCALE] = rescales(d) ? SHAPE(1) : ABSENT,
        [THRESHOLD] = d->request->options.thresholding ? SHAPE(2) : ABSENT,
    }};
    shapes.of[STATE].dims[0] = registers;
    condition_shapes(d->model, &d->conditions, shapes.of + CONDITIONS);
    return shapes;
}

bool denoise_prepare(denoising *d, session *s, gesso_error *err) {
    if (!sampling_plan_make(&d->request->sampling, &d->schedule->training, &d->schedule->levels, d->first, d->end,
                            &d->plan, err))
        return false;
    const input_shapes shapes = step_shapes(d);
    // The profile belongs to the UNet on its own.
    input_shapes alone = {{d->latents, SHAPE(1)}};
    alone.of[UNET_SAMPLE].dims[0] = d->conditions.text->prompts;
    condition_shapes(d->model, &d->conditions, alone.of + UNET_CONDITIONS);
    return network_check_shapes(&d->model->parts[PART_UNET].network, &alone, err) &&
           (!d->plan.count || session_can_run(s, d->step, &shapes, err));
}

static bool write_settings(const denoising *d, session *s, gesso_error *err) {
    const gesso_generate_options *o = &d->request->options;
    const float scale = d->conditions.guidance, guidance[] = {d->conditions.text->prompts == 2 ? 1 - scale : 1, scale};
    const float limit[] = {o->threshold_ratio, o->threshold_floor};
    float timesteps[MAX_STAGES];
    for (int i = 0; i < d->plan.count; i++) timesteps[i] = (float)d->plan.stages[i].timestep;
    return session_write(s, TIMESTEPS, DTYPE_F32, timesteps, err) &&
           session_write(s, GUIDANCE, DTYPE_F32, guidance, err) &&
           (!rescales(d) || session_write(s, RESCALE, DTYPE_F32, &o->guidance_rescale, err)) &&
           (!o->thresholding || session_write(s, THRESHOLD, DTYPE_F32, limit, err));
}

// The hoisted work is done again whenever an edit changes the prompt.
static bool follow_prompt(const denoising *d, session *s, int index, gesso_error *err) {
    const sampling_stage *stage = &d->plan.stages[index];
    const bool second_call = index && stage[-1].step == stage->step;
    if (!encoded_text_seek(d->conditions.text, stage->step, second_call) && index) return true;
    return write_conditions(d->model, &d->conditions, s, CONDITIONS, err) && session_run_hoisted(s, err);
}

static bool run_stage(const denoising *d, session *s, int index, gesso_error *err) {
    const stage_matrices m = sampling_stage_matrices(&d->plan.stages[index], d->plan.registers);
    const int32_t rows[MAX_PROMPTS] = {index * rows_per_step(d), index * rows_per_step(d) + 1};
    return session_write(s, STEP, DTYPE_I32, rows, err) && session_write(s, INPUT_MIX, DTYPE_F32, m.input, err) &&
           session_write(s, DENOISING_MIX, DTYPE_F32, m.denoise, err) &&
           session_write(s, UPDATE, DTYPE_F32, m.update, err) && session_run(s, err) &&
           session_feed_back(s, 0, STATE, err);
}

// `state` has room for the registers, and after them for a draw of noise.
static bool run_loop(const denoising *d, session *s, float *state, noise_source *noise, gesso_error *err) {
    const int64_t size = shape_count(&d->latents), steps = d->end - d->first;
    float *drawn = state + d->plan.registers * size;
    if (!session_write(s, STATE, DTYPE_F32, state, err) || !write_settings(d, s, err)) return false;
    for (int index = 0; index < d->plan.count; index++) {
        const sampling_stage *stage = &d->plan.stages[index];
        if (!follow_prompt(d, s, index, err)) return false;
        if (!index || stage[-1].step != stage->step)
            report_progress(d->observer, GESSO_STAGE_SAMPLE, d->step->name, stage->step - d->first, steps);
        if (stage->draws) noise_fill(noise, drawn, size);
        if ((stage->draws || !index) && !session_write(s, FRESH_NOISE, DTYPE_F32, drawn, err)) return false;
        // A NaN never goes away, so a look after the first stage spares most of a doomed run.
        if (!run_stage(d, s, index, err) || (!index && !session_read(s, 0, DTYPE_F32, state, err))) return false;
    }
    report_progress(d->observer, GESSO_STAGE_SAMPLE, d->step->name, steps, steps);
    return session_read(s, 0, DTYPE_F32, state, err);
}

bool denoise(const denoising *d, session *s, float *latents, noise_source *noise, gesso_error *err) {
    const int64_t size = shape_count(&d->latents);
    float *state = allocate((d->plan.registers + 1) * size, sizeof(float), err);
    if (!state) return false;
    memcpy(state, latents, size * sizeof(float));
    bool ok = true;
    if (d->plan.count) {
        const input_shapes shapes = step_shapes(d);
        plan *p = session_bind(s, d->step, &shapes, err);
        ok = p && session_start(s, p, err) && run_loop(d, s, state, noise, err);
        session_stop(s);
    }
    for (int64_t i = 0; i < size; i++) latents[i] = (float)(state[i] * d->plan.result_scale);
    free(state);
    return ok;
}

void denoise_free(denoising *d) {
    sampling_plan_free(&d->plan);
}
