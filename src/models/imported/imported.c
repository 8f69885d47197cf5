// A pipeline's parts, around their graphs.
#include "models/imported/imported.h"

#include "ir/general.h"

// The pipeline's buffers go by the configs, so a graph must give exactly what those promise.
static tensor checked(scope m, const imported_part *p, const tensor *outputs, int index, shape expected) {
    if (!outputs || !builder_ok(m.builder)) return (tensor){m.builder, 0};
    const shape made = shape_of(outputs[index]);
    if (!shape_equal(&made, &expected) || node_of(outputs[index])->type.dtype != DTYPE_F32)
        error_set(&m.builder->error, GESSO_INVALID_ARGUMENT, "its output %s is %s, where floats of %s are needed",
                  p->graph->outputs[index].value->name, label_shape(&made).chars, label_shape(&expected).chars);
    return outputs[index];
}

static void give_the_rest(scope root, const imported_part *p, const tensor *outputs) {
    const graph *made = &root.builder->graph;
    for (int i = 0; outputs && i < p->graph->output_count; i++) {
        bool given = false;
        for (int j = 0; j < made->output_count && builder_ok(root.builder); j++)
            given |= same_string(made->outputs[j].name, p->graph->outputs[i].value->name);
        if (!given) builder_output(p->graph->outputs[i].value->name, outputs[i]);
    }
}

// ---- Text ----

int last_state_output(const onnx_model *graph) {
    const int named = output_named(graph, "last_hidden_state");
    if (named >= 0) return named;
    return output_named(graph, "text_embeds") == 0 && graph->output_count > 1 ? 1 : 0;
}

static tensor with_embeddings(tensor tokens, const void *argument) {
    const tensor *inputs = argument;
    return add(mul(tokens, inputs[CLIP_KEPT]), inputs[CLIP_VECTORS]);
}

static tensor text_output(scope root, const imported_part *p, const tensor *outputs, const char *name, shape expected) {
    const int index = output_named(p->graph, name);
    if (index < 0 && builder_ok(root.builder))
        error_set(&root.builder->error, GESSO_UNSUPPORTED, "it was exported without the output %s", name);
    return checked(root, p, outputs, index, expected);
}

static const tensor *encode_rows(scope root, const imported_part *p, const tensor *inputs) {
    const onnx_port *ids = input_with_role(p->graph, p->id, INPUT_MAIN);
    const tensor given[INPUT_UNKNOWN] = {inputs[CLIP_IDS]};
    onnx_feed feed = {.edit = with_embeddings, .argument = inputs};
    if (inputs[CLIP_VECTORS].builder && !(ids && (feed.edited = onnx_first_layer(p->graph, ids->value))))
        error_set(&root.builder->error, GESSO_UNSUPPORTED,
                  "its table of tokens was not found, so it takes no embeddings");
    return imported_outputs(root, p, given, &feed);
}

static void build_text_encoder(scope root, const void *settings, const tensor *inputs) {
    const clip_config *c = settings;
    const imported_part *p = c->imported;
    const int64_t batch = dim(inputs[CLIP_IDS], 0);
    const shape states = SHAPE(batch, dim(inputs[CLIP_IDS], 1), c->width);
    const tensor *outputs = encode_rows(root, p, inputs);
    const tensor last = checked(root, p, outputs, last_state_output(p->graph), states);
    builder_output("last_hidden_state", last);
    if (c->projection)
        builder_output("text_embeds", text_output(root, p, outputs, "text_embeds", SHAPE(batch, c->projection)));
    else
        builder_output("pooler_output", outputs && output_named(p->graph, "pooler_output") >= 0
                                            ? outputs[output_named(p->graph, "pooler_output")]
                                            : pick_token(last, inputs[CLIP_IDS], -1));
    for (int i = 0; c->all_states && i <= c->used_layers; i++) {
        const weight_name name = name_weight("hidden_states.%d", i);
        builder_output(name.chars, text_output(root, p, outputs, name.chars, states));
    }
    give_the_rest(root, p, outputs);
}

// ---- VAE ----

bool has_noise(const onnx_model *graph) {
    return onnx_count_nodes(graph, "RandomNormalLike");
}

// An encoder that samples gives mean + deviation * noise. Noise of 0 and of 1 bring the two back, and the pipeline then
// draws from the picture's seed as it always does. The passes merge all that the two builds share.
static void build_encoder(scope root, const void *settings, const tensor *inputs) {
    const vae_config *c = settings;
    const imported_part *p = c->imported_encoder;
    const int cell = vae_pixels_per_cell(c);
    const tensor given[INPUT_UNKNOWN] = {inputs[0]};
    const tensor *outputs = imported_outputs(root, p, given, &(onnx_feed){.noise = &(float){0}});
    shape s = SHAPE(dim(inputs[0], 0), 2 * c->latent_channels, dim(inputs[0], 2) / cell, dim(inputs[0], 3) / cell);
    if (!outputs || dim(outputs[0], 1) != c->latent_channels) {
        builder_output("latent_parameters", checked(root, p, outputs, 0, s));
        return;
    }
    s.dims[1] = c->latent_channels;
    const tensor mean = checked(root, p, outputs, 0, s);
    const tensor raised = checked(root, p, imported_outputs(root, p, given, &(onnx_feed){.noise = &(float){1}}), 0, s);
    const tensor deviation = with_number(FN_MAX, binary(FN_MINUS, raised, mean), 1e-7);
    builder_output("latent_parameters", concat(mean, with_number(FN_TIMES, unary(FN_LOG, deviation), 2), 1));
    give_the_rest(root, p, imported_outputs(root, p, given, &(onnx_feed){0}));
}

static void build_decoder(scope root, const void *settings, const tensor *inputs) {
    const vae_config *c = settings;
    const int64_t cell = vae_pixels_per_cell(c);
    const tensor given[INPUT_UNKNOWN] = {inputs[0]};
    const shape s = SHAPE(dim(inputs[0], 0), c->out_channels, dim(inputs[0], 2) * cell, dim(inputs[0], 3) * cell);
    builder_output("sample", checked(root, c->imported_decoder,
                                     imported_outputs(root, c->imported_decoder, given, &(onnx_feed){0}), 0, s));
}

// ---- UNet and ControlNet ----

// The copies are made where the native network makes them, so that share-prefix finds them.
static tensor copied(tensor picture, int copies) {
    return copies > 1 ? channels_first(repeat(channels_last(picture), copies)) : picture;
}

static void give_denoiser_inputs(const unet_inputs *in, tensor *given) {
    const tensor timesteps = in->rows.builder ? gather(in->timesteps, in->rows) : in->timesteps;
    given[INPUT_MAIN] = copied(in->sample, in->copies);
    given[INPUT_TIMESTEP] = reshape(timesteps, SHAPE(dim(timesteps, 0)));
    for (condition kind = 0; kind < CONDITION_COUNT; kind++) given[INPUT_CONDITIONS + kind] = in->given[kind];
}

// Tracing freezes each upsampling at twice the size, which fits the next skip only where every halving was exact.
static void explain_size(const imported_part *p, tensor sample, gesso_error *err) {
    const int64_t step = (int64_t)p->pixels_per_cell << min64(onnx_count_nodes(p->graph, "Resize"), MAX_LEVELS);
    const int64_t width = (int64_t)dim(sample, 3) * p->pixels_per_cell;
    const int64_t height = (int64_t)dim(sample, 2) * p->pixels_per_cell;
    if (err->status != GESSO_INVALID_ARGUMENT || (width % step == 0 && height % step == 0)) return;
    error_set(err, GESSO_INVALID_ARGUMENT,
              "this export takes only sides that are multiples of %lld pixels, and so not %lldx%lld; the nearest sizes "
              "are %lldx%lld and %lldx%lld",
              (long long)step, (long long)width, (long long)height, (long long)max64(width / step * step, step),
              (long long)max64(height / step * step, step), (long long)round_up(width, step),
              (long long)round_up(height, step));
}

tensor imported_unet(scope m, const unet_config *c, const unet_inputs *in, const unet_features *residuals) {
    tensor given[INPUT_UNKNOWN] = {0};
    give_denoiser_inputs(in, given);
    for (int i = 0; residuals && i < residuals->count; i++)
        given[INPUT_RESIDUALS + i] = channels_first(residuals->of[i]);
    if (!builder_ok(m.builder)) return (tensor){m.builder, 0};
    shape expected = shape_of(given[INPUT_MAIN]);
    expected.dims[1] = c->out_channels;
    const tensor y = checked(m, c->imported, imported_outputs(m, c->imported, given, &(onnx_feed){0}), 0, expected);
    explain_size(c->imported, in->sample, &m.builder->error);
    return y;
}

// The outputs go by their order alone.
unet_features imported_controlnet(scope m, const controlnet_config *c, const unet_inputs *in, tensor hint) {
    const imported_part *p = c->body.imported;
    tensor given[INPUT_UNKNOWN] = {0};
    give_denoiser_inputs(in, given);
    given[INPUT_HINT] = dim(hint, 0) > 1 ? copied(hint, in->copies) : hint;
    const tensor *outputs = imported_outputs(m, p, given, &(onnx_feed){0});
    unet_features f = {.count = (int)min64(p->graph->output_count, MAX_FEATURES)};
    for (int i = 0; i < f.count; i++) {
        const tensor x = outputs ? outputs[i] : NO_TENSOR, sample = given[INPUT_MAIN];
        const shape most =
            SHAPE(dim(sample, 0), dim(x, 1), min64(dim(x, 2), dim(sample, 2)), min64(dim(x, 3), dim(sample, 3)));
        f.of[i] = move_axis(checked(m, p, outputs, i, most), 1, -1);
        if (c->pooled) f.of[i] = average(f.of[i]);
    }
    return f;
}

// Of the ports that have free axes beside the batch.
static input_role role_of_port(const network *n, const port *ours) {
    if (ours == n->inputs) return INPUT_MAIN;
    if (ours->length) return INPUT_CONDITIONS + CONTEXT;
    return ours->in_pixels ? INPUT_HINT : INPUT_UNKNOWN;
}

void imported_replace(const imported_part *p, network *n) {
    if (is_text_encoder(p->id)) n->build = build_text_encoder;
    if (is_vae(p->id)) n->build = p->id == PART_VAE_ENCODER ? build_encoder : build_decoder;
    for (port *ours = n->inputs; ours < n->inputs + n->input_count; ours++) {
        const input_role role = role_of_port(n, ours);
        const onnx_port *theirs = role == INPUT_UNKNOWN ? NULL : input_with_role(p->graph, p->id, role);
        for (int axis = 1; axis < ours->shape.rank; axis++)
            if (ours->shape.dims[axis] < 0 && fixed_size(theirs, axis))
                ours->shape.dims[axis] = fixed_size(theirs, axis);
    }
}
