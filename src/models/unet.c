#include "models/unet.h"

#define HALVING ((conv_window){.size = 3, .stride = 2, .pad_before = 1, .pad_after = 1})

// What every block sees, and the skip connections that are waiting for the way up.
typedef struct {
    const unet_config *config;
    tensor time, context;
    tensor skips[1 + MAX_LEVELS * (MAX_LAYERS + 1)];
    int skip_count;
} unet_state;

static tensor feed_forward(scope m, tensor x) {
    const int width = dim(x, -1), inner = 4 * width;
    const tensor both = linear(at(m, "net.0.proj"), x, 2 * inner);
    const tensor gated = mul(slice(both, -1, 0, inner), activate(slice(both, -1, inner, 2 * inner), ACT_GELU));
    return linear(at(m, "net.2"), gated, width);
}

static tensor transformer_block(scope m, tensor x, tensor context, const unet_level *level) {
    const tensor h = layer_norm(at(m, "norm1"), x, 1e-5f);
    x = add(x, attend(at(m, "attn1"), h, level->only_cross ? context : h, level->heads, linear_without_bias));
    x = add(x,
            attend(at(m, "attn2"), layer_norm(at(m, "norm2"), x, 1e-5f), context, level->heads, linear_without_bias));
    return add(x, feed_forward(at(m, "ff"), layer_norm(at(m, "norm3"), x, 1e-5f)));
}

static tensor transformer(scope m, tensor x, const unet_state *u, const unet_level *level, int depth) {
    if (depth == 0) return x;
    tensor h = linear(at(m, "proj_in"), group_norm(at(m, "norm"), x, u->config->norm.groups, 1e-6f), dim(x, -1));
    for (int i = 0; i < depth; i++) h = transformer_block(at(m, "transformer_blocks.%d", i), h, u->context, level);
    return add(x, linear(at(m, "proj_out"), h, dim(x, -1)));
}

static tensor layer(scope block, int index, tensor x, const unet_state *u, const unet_level *level, int depth) {
    x = resnet(at(block, "resnets.%d", index), x, u->time, level->channels, u->config->norm);
    return transformer(at(block, "attentions.%d", index), x, u, level, depth);
}

static tensor keep_as_skip(unet_state *u, tensor x) {
    return u->skips[u->skip_count++] = x;
}

static tensor down_block(scope m, tensor x, unet_state *u, const unet_level *level, bool halve) {
    for (int i = 0; i < level->layers; i++) x = keep_as_skip(u, layer(m, i, x, u, level, level->down_depth[i]));
    return halve ? keep_as_skip(u, conv(at(m, "downsamplers.0.conv"), x, level->channels, HALVING)) : x;
}

static tensor middle_block(scope m, tensor x, const unet_state *u, const unet_level *last) {
    const unet_level level = {last->channels, last->heads};
    if (u->config->middle == MIDDLE_FULL)
        return layer(m, 1, layer(m, 0, x, u, &level, u->config->middle_depth), u, &level, 0);
    return u->config->middle == MIDDLE_RESNET ? layer(m, 0, x, u, &level, 0) : x;
}

static tensor up_block(scope m, tensor x, unet_state *u, const unet_level *level) {
    for (int i = 0; i <= level->layers; i++)
        x = layer(m, i, concat(x, u->skips[--u->skip_count], -1), u, level, level->up_depth[i]);
    if (u->skip_count == 0) return x;
    // An odd size was rounded up on the way down, so the next skip says how far to go.
    return conv(at(m, "upsamplers.0.conv"), upsample(x, u->skips[u->skip_count - 1]), level->channels, SAME_3X3);
}

static tensor perceptron(scope m, tensor x, int width) {
    return linear(at(m, "linear_2"), silu(linear(at(m, "linear_1"), x, width)), width);
}

// What each prompt adds to the time's embedding, if anything.
static tensor own_embedding(scope m, const unet_config *c, const tensor *given, int width) {
    const tensor label =
        c->class_count ? embedding(at(m, "class_embedding"), given[CLASS_LABELS], c->class_count, width) : NO_TENSOR;
    if (!c->pooled_width) return label;
    const tensor waves = sinusoid(given[TIME_IDS], c->time_id_width, c->cosine_first, c->frequency_shift);
    const tensor added = perceptron(at(m, "add_embedding"), concat(given[POOLED_TEXT], waves, -1), width);
    return label.builder ? add(label, added) : added;
}

static tensor time_embedding(scope root, const unet_config *c, const unet_inputs *in, const tensor *given) {
    const scope m = at(root, "time_embedding");
    const int channels = c->levels[0].channels, width = 4 * channels;
    tensor waves = sinusoid(in->timesteps, channels, c->cosine_first, c->frequency_shift);
    if (c->guidance_width)
        waves = add(waves, linear_without_bias(at(m, "cond_proj"), given[EMBEDDED_GUIDANCE], channels));
    tensor time = perceptron(m, waves, width);
    const tensor own = own_embedding(root, c, given, width);
    if (!in->rows.builder) return own.builder ? add(time, own) : time;
    const int steps = dim(time, 0);
    if (own.builder) time = reshape(add(reshape(time, SHAPE(steps, 1, width)), own), SHAPE(steps * dim(own, 0), width));
    return gather(time, in->rows);
}

tensor unet(scope m, const unet_config *c, unet_inputs in) {
    tensor given[CONDITION_COUNT] = {0};
    for (condition kind = 0; kind < CONDITION_COUNT; kind++)
        if (unet_takes(c, kind)) given[kind] = *in.conditions++;
    unet_state u = {c, time_embedding(m, c, &in, given), given[CONTEXT]};
    const int last = c->level_count - 1;
    tensor x = repeat(channels_last(in.sample), in.copies);
    x = keep_as_skip(&u, conv(at(m, "conv_in"), x, c->levels[0].channels, SAME_3X3));
    for (int i = 0; i <= last; i++) x = down_block(at(m, "down_blocks.%d", i), x, &u, &c->levels[i], i < last);
    x = middle_block(at(m, "mid_block"), x, &u, &c->levels[last]);
    for (int i = 0; i <= last; i++) x = up_block(at(m, "up_blocks.%d", i), x, &u, &c->levels[last - i]);
    x = silu(styled_norm(at(m, "conv_norm_out"), x, c->norm));
    return channels_first(conv(at(m, "conv_out"), x, c->out_channels, SAME_3X3));
}

static void build(scope root, const void *settings, const tensor *in) {
    const tensor timesteps = reshape(in[UNET_TIMESTEP], SHAPE(dim(in[UNET_TIMESTEP], 0), 1));
    builder_output("out_sample",
                   unet(root, settings, (unet_inputs){in[UNET_SAMPLE], timesteps, in + UNET_CONDITIONS, 1}));
}

bool unet_takes(const unet_config *c, condition kind) {
    const int sizes[CONDITION_COUNT] = {c->context_width, c->pooled_width, c->time_id_count, c->class_count,
                                        c->guidance_width};
    return sizes[kind];
}

void unet_describe(const unet_config *c, int pixels_per_cell, int context_length, network *n) {
    const port conditions[CONDITION_COUNT] = {
        {"encoder_hidden_states", DTYPE_F32, SHAPE(ANY_BATCH, ANY_LENGTH, c->context_width), .length = context_length},
        {"text_embeds", DTYPE_F32, SHAPE(ANY_BATCH, c->pooled_width)},
        {"time_ids", DTYPE_F32, SHAPE(ANY_BATCH, c->time_id_count)},
        {"class_labels", DTYPE_I32, SHAPE(ANY_BATCH), .index_limit = c->class_count},
        {"timestep_cond", DTYPE_F32, SHAPE(ONE_OR_BATCH, c->guidance_width)},
    };
    *n = (network){
        .build = build, .config = c, .pixels_per_cell = pixels_per_cell, .rows_per_picture = c->guidance_width ? 1 : 2};
    network_add_input(n, (port){"sample", DTYPE_F32, SHAPE(ANY_BATCH, c->in_channels, ANY_HEIGHT, ANY_WIDTH)});
    network_add_input(n, (port){"timestep", DTYPE_F32, SHAPE(ONE_OR_BATCH)});
    for (condition kind = 0; kind < CONDITION_COUNT; kind++)
        if (unet_takes(c, kind)) network_add_input(n, conditions[kind]);
}
