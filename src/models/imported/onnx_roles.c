#include "models/imported/onnx_roles.h"

#include "models/sources/dialect.h"

static const struct {
    const char *name;
    input_role role;
} DENOISER_INPUTS[] = {
    {"sample", INPUT_MAIN},
    {"timestep", INPUT_TIMESTEP},
    {"encoder_hidden_states", INPUT_CONDITIONS + CONTEXT},
    {"text_embeds", INPUT_CONDITIONS + POOLED_TEXT},
    {"time_ids", INPUT_CONDITIONS + TIME_IDS},
    {"class_labels", INPUT_CONDITIONS + CLASS_LABELS},
    {"timestep_cond", INPUT_CONDITIONS + EMBEDDED_GUIDANCE},
    {"controlnet_cond", INPUT_HINT},
    {"conditioning_scale", INPUT_ONES},
};

static bool is_skip(const onnx_port *port) {
    return starts_with(port->value->name, "down_block");
}

static bool is_residual(const onnx_port *port) {
    return is_skip(port) || starts_with(port->value->name, "mid_block");
}

int count_residual_inputs(const onnx_model *graph) {
    int count = 0;
    for (int i = 0; i < graph->input_count; i++) count += is_residual(&graph->inputs[i]);
    return count;
}

// The skips go by their numbers, which need not be padded with zeros, and the middle block comes last.
static bool comes_before(const onnx_port *a, const onnx_port *b) {
    const size_t left = strlen(a->value->name), right = strlen(b->value->name);
    if (is_skip(a) != is_skip(b)) return is_skip(a);
    return left != right ? left < right : strcmp(a->value->name, b->value->name) < 0;
}

static input_role role_by_name(const onnx_model *graph, part_id part, const onnx_port *port) {
    const char *name = port->value->name;
    if (is_text_encoder(part) && same_string(name, "attention_mask")) return INPUT_ONES;
    if (is_text_encoder(part)) return same_string(name, "input_ids") ? INPUT_MAIN : INPUT_UNKNOWN;
    if (is_vae(part))
        return same_string(name, part == PART_VAE_ENCODER ? "sample" : "latent_sample") ? INPUT_MAIN : INPUT_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(DENOISER_INPUTS); i++)
        if (same_string(name, DENOISER_INPUTS[i].name)) return DENOISER_INPUTS[i].role;
    if (!is_residual(port) || part != PART_UNET) return INPUT_UNKNOWN;
    int place = 0;
    for (const onnx_port *other = graph->inputs; other < graph->inputs + graph->input_count; other++)
        place += is_residual(other) && comes_before(other, port);
    return (input_role)min64(INPUT_RESIDUALS + place, INPUT_UNKNOWN);
}

input_role role_of_input(const onnx_model *graph, part_id part, int input) {
    const onnx_port *port = &graph->inputs[input];
    const input_role named = role_by_name(graph, part, port);
    if (named != INPUT_UNKNOWN) return named;
    if (!port->value->needed) return INPUT_UNUSED;
    if (input == 0 && port->shape.rank == (is_text_encoder(part) ? 2 : 4)) return INPUT_MAIN;
    if (is_text_encoder(part) || is_vae(part)) return INPUT_UNKNOWN;
    if (input == 1 && port->shape.rank <= 1) return INPUT_TIMESTEP;
    return input == 2 && port->shape.rank == 3 ? INPUT_CONDITIONS + CONTEXT : INPUT_UNKNOWN;
}

const onnx_port *input_with_role(const onnx_model *graph, part_id part, input_role role) {
    for (int i = 0; i < graph->input_count; i++)
        if (role_of_input(graph, part, i) == role) return &graph->inputs[i];
    return NULL;
}

int output_named(const onnx_model *graph, const char *name) {
    for (int i = 0; i < graph->output_count; i++)
        if (same_string(graph->outputs[i].value->name, name)) return i;
    return -1;
}

int fixed_size(const onnx_port *port, int axis) {
    if (!port || axis >= port->shape.rank || -axis > port->shape.rank) return 0;
    return (int)max64(shape_dim(&port->shape, axis), 0);
}

int width_taken(const onnx_model *graph, const onnx_port *port) {
    const onnx_node *layer = port ? onnx_first_layer(graph, port->value) : NULL;
    if (!layer) return 0;
    return (int)layer->kernel->shape.dims[layer->kernel->role == ROLE_KERNEL ? 1 : 0];
}

static bool has_weight_like(const onnx_model *graph, const char *piece) {
    for (const onnx_weight *w = graph->weights; w; w = w->next)
        if (strstr(w->name, piece)) return true;
    return false;
}

static bool has_names_of(const onnx_model *graph, part_id part) {
    for (const onnx_port *port = graph->inputs; port < graph->inputs + graph->input_count; port++)
        if (role_by_name(graph, part, port) == INPUT_UNKNOWN && port->value->needed) return false;
    return input_with_role(graph, part, INPUT_MAIN);
}

part_id recognise_part(const onnx_model *graph) {
    if (graph->input_count > MAX_INPUTS) return PART_NETWORK;
    if (has_names_of(graph, PART_TEXT_ENCODER) && has_weight_like(graph, "token_embedding") && graph->input_count == 1)
        return output_named(graph, "text_embeds") < 0 ? PART_TEXT_ENCODER : PART_TEXT_ENCODER_2;
    if (has_names_of(graph, PART_VAE_DECODER)) return PART_VAE_DECODER;
    if (has_names_of(graph, PART_VAE_ENCODER) && starts_with(graph->outputs->value->name, "latent"))
        return PART_VAE_ENCODER;
    if (!has_names_of(graph, PART_UNET) || !input_with_role(graph, PART_UNET, INPUT_TIMESTEP)) return PART_NETWORK;
    return input_with_role(graph, PART_UNET, INPUT_HINT) ? PART_CONTROLNET : PART_UNET;
}

static const char *without_wrappers(const char *name) {
    const char *const *roots =
        CHOICES("text_model.", "embeddings.", "text_projection.", "final_layer_norm.", "encoder.", "decoder.",
                "quant_conv.", "post_quant_conv.", "conv_in.", "time_embedding.", "add_embedding.", "class_embedding.",
                "down_blocks.", "mid_block.", "up_blocks.", "conv_norm_out.", "conv_out.", "controlnet_");
    for (const char *rest = name; *rest; rest += strspn(rest, ".")) {
        for (const char *const *root = roots; *root; root++)
            if (starts_with(rest, *root)) return rest;
        rest += strcspn(rest, ".");
    }
    return NULL;
}

bool give_native_names(onnx_model *graph, part_id part, gesso_error *err) {
    arena *a = &graph->memory;
    map taken = {0};
    if (part != PART_NETWORK && graph->input_count > MAX_INPUTS)
        return FAIL(err, GESSO_UNSUPPORTED, "its %s has over %d inputs", PARTS[part].name, MAX_INPUTS);
    for (const onnx_weight *w = graph->weights; w; w = w->next)
        if (!map_put_name(&taken, a, w->name, 0, err)) return false;
    for (onnx_weight *w = graph->weights; w && part != PART_NETWORK; w = w->next) {
        const char *inner = without_wrappers(w->name);
        const weight_name canonical = canonical_name(part, inner ? inner : "");
        if (!inner || map_get_name(&taken, canonical.chars) != MAP_ABSENT) continue;
        if (!(w->name = arena_format(a, err, "%s", canonical.chars)) || !map_put_name(&taken, a, w->name, 0, err))
            return false;
    }
    return true;
}
