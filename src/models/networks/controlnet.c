#include "models/networks/controlnet.h"

#include "models/imported/imported.h"

void controlnet_read_config(config *c, const family *f, controlnet_config *net) {
    static const int usual_widths[MAX_LEVELS] = {16, 32, 96, 256};
    const char *widths = "conditioning_embedding_out_channels";
    config_expect(c, "{\"num_control_type\": null}");
    net->family = f;
    unet_read_config(c, f->time_id_count, &net->body);
    net->hint_channels = config_int(c, "conditioning_channels", 3, 1, MAX_LEVELS);
    net->hint_levels = config_length(c, widths, 4, MAX_LEVELS);
    for (int i = 0; i < net->hint_levels; i++)
        net->hint_widths[i] = config_int_at(c, widths, i, usual_widths[i], 1, MAX_WIDTH);
    net->reversed_hint = config_choice(c, "controlnet_conditioning_channel_order", CHOICES("rgb", "bgr"));
    net->pooled = config_flag(c, CONTROL_POOLING, false);
}

static tensor reverse_channels(tensor x) {
    tensor reversed = slice(x, -1, 0, 1);
    for (int i = 1; i < dim(x, -1); i++) reversed = concat(slice(x, -1, i, i + 1), reversed, -1);
    return reversed;
}

static tensor embed_hint(scope m, tensor hint, const controlnet_config *c) {
    tensor x = channels_last(hint);
    x = silu(conv(at(m, "conv_in"), c->reversed_hint ? reverse_channels(x) : x, c->hint_widths[0], SAME_3X3));
    for (int i = 1; i < c->hint_levels; i++) {
        x = silu(conv(at(m, "blocks.%d", 2 * i - 2), x, dim(x, -1), SAME_3X3));
        x = silu(conv(at(m, "blocks.%d", 2 * i - 1), x, c->hint_widths[i], UNET_HALVING));
    }
    return conv(at(m, "conv_out"), x, c->body.levels[0].channels, SAME_3X3);
}

unet_features controlnet(scope m, const controlnet_config *c, const unet_inputs *in, tensor hint) {
    if (c->body.imported) return imported_controlnet(m, c, in, hint);
    tensor seen = embed_hint(at(m, "controlnet_cond_embedding"), hint, c);
    if (dim(hint, 0) == 1) seen = repeat(seen, dim(in->sample, 0));
    unet_features f = unet_descend(m, &c->body, in, repeat(seen, in->copies));
    for (int i = 0; i < f.count; i++) {
        const scope layer = i < f.count - 1 ? at(m, "controlnet_down_blocks.%d", i) : at(m, "controlnet_mid_block");
        f.of[i] = linear(layer, c->pooled ? average(f.of[i]) : f.of[i], dim(f.of[i], -1));
    }
    return f;
}

static void build(scope root, const void *settings, const tensor *inputs) {
    const controlnet_config *c = settings;
    const unet_inputs in = unet_take_inputs(&c->body, inputs);
    const unet_features f = controlnet(root, c, &in, inputs[unet_input_count(&c->body)]);
    for (int i = 0; i < f.count; i++) builder_output(residual_name(i, f.count), channels_first(f.of[i]));
}

void controlnet_describe(const controlnet_config *c, int context_length, network *n) {
    unet_describe(&c->body, hint_pixels_per_cell(c), context_length, n);
    n->build = build;
    n->config = c;
    network_add_input(n, (port){"controlnet_cond", DTYPE_F32,
                                SHAPE(ONE_OR_BATCH, c->hint_channels, ANY_HEIGHT, ANY_WIDTH), .in_pixels = true});
}

static bool reads_text(const unet_config *c) {
    for (const unet_level *level = c->levels; level < c->levels + c->level_count; level++)
        for (int i = 0; i < level->layers; i++)
            if (level->down_depth[i]) return true;
    return c->middle == MIDDLE_FULL && c->middle_depth;
}

bool controlnet_fits(const controlnet_config *c, const unet_config *u, int pixels_per_cell) {
    const unet_config *own = &c->body;
    const int outputs = own->imported ? own->imported->graph->output_count : unet_feature_count(own);
    if (outputs != unet_feature_count(u)) return false;
    for (int i = 0; !own->imported && !u->imported && i < u->level_count; i++)
        if (own->levels[i].channels != u->levels[i].channels || own->levels[i].layers != u->levels[i].layers)
            return false;
    return (own->imported || u->imported || own->level_count == u->level_count) &&
           own->in_channels == u->out_channels && hint_pixels_per_cell(c) == pixels_per_cell &&
           ((!own->imported && !reads_text(own)) || own->context_width == u->context_width) &&
           own->pooled_width == u->pooled_width && own->time_id_count == u->time_id_count &&
           own->class_count == u->class_count && (!own->guidance_width || own->guidance_width == u->guidance_width);
}
