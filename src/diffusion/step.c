#include "diffusion/step.h"

_Static_assert((int)MAX_CONTROLS <= MAX_GUESTS, "each ControlNet is a guest");
_Static_assert(STEP_CONDITIONS + CONDITION_COUNT + CONTROL_INPUTS * MAX_CONTROLS <= MAX_INPUTS, "the inputs must fit");

// An optional input that was left out has no tensor.
static bool is_given(tensor input) {
    return input.builder;
}

// Between a row for each picture and one for the whole batch.
static tensor regroup(tensor x, int rows) {
    return dim(x, 0) == rows ? x : reshape(x, SHAPE(rows, dim(x, 0) * dim(x, 1) / rows, dim(x, 2), dim(x, 3)));
}

// A row for each prompt and picture.
static tensor predict(scope root, const step_network *step, const tensor *in, tensor latents,
                      unet_shortcuts *shortcuts) {
    unet_inputs inputs = {latents, in[STEP_TIMESTEPS], .copies = dim(in[STEP_GUIDANCE], 1), .rows = in[STEP_ROWS]};
    unet_take_conditions(step->unet, in + STEP_CONDITIONS, &inputs);
    unet_features residuals = {0};
    for (int c = 0; c < step->network.guest_count; c++) {
        const tensor *own = in + step_control_inputs(step, c);
        const unet_features added = controlnet(guest_scope(root, c), step->controls[c], &inputs, own[CONTROL_HINT]);
        for (int i = 0; i < added.count; i++) {
            const tensor weighted = mul(added.of[i], own[CONTROL_STRENGTH]);
            residuals.of[i] = c ? add(residuals.of[i], weighted) : weighted;
        }
        residuals.count = added.count;
    }
    if (is_given(in[STEP_BESIDE])) inputs.sample = concat(latents, in[STEP_BESIDE], 1);
    inputs.shortcuts = shortcuts; // not for the ControlNets, of which a cache leaves only the outer layers anyway
    return unet(root, step->unet, &inputs, &residuals);
}

static tensor guide(tensor each, const tensor *in, int pictures) {
    const tensor guided = combine(regroup(each, dim(in[STEP_GUIDANCE], 1)), in[STEP_GUIDANCE]);
    if (!is_given(in[STEP_RESCALE])) return guided;
    const tensor prompted = slice(each, 0, dim(each, 0) - pictures, dim(each, 0));
    return regroup(rescale_guidance(regroup(guided, pictures), prompted, in[STEP_RESCALE]), 1);
}

// `known` is zero wherever the mask lets x through.
static tensor through_mask(tensor x, tensor known, const tensor *in) {
    return add(mul(x, in[STEP_REPAINTED]), known);
}

static unet_shortcuts take_shortcuts(const tensor *in) {
    const int32_t *values = node_of(in[STEP_SHORTCUTS])->value;
    if (!values) return (unet_shortcuts){0}; // the builder has failed
    return (unet_shortcuts){values[SHORTCUT_DOWNSAMPLING], values[SHORTCUT_CACHE_DEPTH], in[STEP_CACHED_FEATURES]};
}

// As sampling/plan.h describes it.
static void build(scope root, const void *settings, const tensor *in) {
    const step_network *step = settings;
    const tensor state = in[STEP_STATE];
    const int registers = dim(state, 0), pictures = dim(state, 1) / step->unet->out_channels;
    unet_shortcuts shortcuts = take_shortcuts(in);

    const tensor sample = regroup(combine(state, in[STEP_INPUT_MIX]), pictures);
    const tensor prediction = guide(predict(root, step, in, sample, &shortcuts), in, pictures);

    tensor denoised = combine(concat(state, prediction, 0), in[STEP_DENOISING_MIX]);
    if (is_given(in[STEP_THRESHOLD])) denoised = regroup(threshold(regroup(denoised, pictures), in[STEP_THRESHOLD]), 1);
    tensor shown = denoised;
    if (is_given(in[STEP_KNOWN])) shown = through_mask(denoised, slice(in[STEP_KNOWN], 0, 0, 1), in);
    if (!is_given(in[STEP_KNOWN_MIX])) denoised = shown;

    tensor next = combine(concat(state, concat(denoised, in[STEP_NOISE], 0), 0), in[STEP_UPDATE]);
    if (is_given(in[STEP_KNOWN_MIX])) {
        const tensor latents = through_mask(slice(next, 0, 0, 1), combine(in[STEP_KNOWN], in[STEP_KNOWN_MIX]), in);
        next = registers > 1 ? concat(latents, slice(next, 0, 1, registers), 0) : latents;
    }

    builder_output("state", next);
    builder_output("denoised", shown);
    if (shortcuts.cache_depth && !is_given(in[STEP_CACHED_FEATURES]))
        builder_output("deep_features", shortcuts.deep_features);
}

void step_describe(step_network *step, const model *m) {
    const network *whole = &m->parts[PART_UNET].network;
    const shape latents = SHAPE(ANY_LENGTH, ANY_LENGTH, ANY_HEIGHT, ANY_WIDTH);
    const port own[STEP_CONDITIONS] = {
        [STEP_STATE] = {"state", DTYPE_F32, latents},
        [STEP_ROWS] = {"step", DTYPE_I32, SHAPE(ANY_LENGTH)},
        [STEP_INPUT_MIX] = {"input_mix", DTYPE_F32, SHAPE(1, ANY_LENGTH)},
        [STEP_DENOISING_MIX] = {"denoising_mix", DTYPE_F32, SHAPE(1, ANY_LENGTH)},
        [STEP_UPDATE] = {"update", DTYPE_F32, SHAPE(ANY_LENGTH, ANY_LENGTH)},
        [STEP_NOISE] = {"noise", DTYPE_F32, latents},
        [STEP_KNOWN_MIX] = {"known_mix", DTYPE_F32, SHAPE(1, 2), .optional = true},
        [STEP_TIMESTEPS] = {"timesteps", DTYPE_F32, SHAPE(ANY_LENGTH, 1), .fixed = true},
        [STEP_GUIDANCE] = {"guidance", DTYPE_F32, SHAPE(1, ANY_LENGTH), .fixed = true},
        [STEP_RESCALE] = {"rescale", DTYPE_F32, SHAPE(1), .fixed = true, .optional = true},
        [STEP_THRESHOLD] = {"threshold", DTYPE_F32, SHAPE(2), .fixed = true, .optional = true},
        [STEP_BESIDE] = {"beside", DTYPE_F32, latents, .fixed = true, .optional = true},
        [STEP_REPAINTED] = {"repainted", DTYPE_F32, latents, .fixed = true, .optional = true},
        [STEP_KNOWN] = {"known", DTYPE_F32, latents, .fixed = true, .optional = true},
        [STEP_SHORTCUTS] = {"shortcuts", DTYPE_I32, SHAPE(SHORTCUT_COUNT), .is_shape_tensor = true},
        [STEP_CACHED_FEATURES] = {"cached_features", DTYPE_F32, SHAPE(ANY_BATCH, ANY_HEIGHT, ANY_WIDTH, ANY_LENGTH),
                                  .fixed = true, .optional = true},
    };
    *step = (step_network){{.name = whole->name, .build = build, .config = step, .weights = whole->weights}, &m->unet};
    for (int i = 0; i < STEP_CONDITIONS; i++) network_add_input(&step->network, own[i]);
    for (int i = UNET_CONDITIONS; i < whole->input_count; i++) {
        port condition_port = whole->inputs[i];
        condition_port.fixed = true;
        network_add_input(&step->network, condition_port);
    }
}

void step_add_control(step_network *step, const control *c) {
    static const char *const NAMES[MAX_CONTROLS][CONTROL_INPUTS] = {
        {"hint_1", "strength_1"}, {"hint_2", "strength_2"}, {"hint_3", "strength_3"}, {"hint_4", "strength_4"},
        {"hint_5", "strength_5"}, {"hint_6", "strength_6"}, {"hint_7", "strength_7"}, {"hint_8", "strength_8"}};
    network *n = &step->network;
    const int index = n->guest_count++;
    n->guests[index] = c->owner->parts[c->part].network.weights;
    step->controls[index] = control_config(c);
    network_add_input(
        n, (port){NAMES[index][CONTROL_HINT], DTYPE_F32, SHAPE(1, RGB, ANY_HEIGHT, ANY_WIDTH), .fixed = true});
    network_add_input(n, (port){NAMES[index][CONTROL_STRENGTH], DTYPE_F32, SHAPE(ANY_LENGTH, 1, 1, 1)});
}

int step_control_inputs(const step_network *step, int index) {
    return step->network.input_count - CONTROL_INPUTS * (step->network.guest_count - index);
}
