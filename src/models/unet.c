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

static tensor transformer_block(scope m, tensor x, tensor context, int heads) {
    const tensor h = layer_norm(at(m, "norm1"), x, 1e-5f);
    x = add(x, attend(at(m, "attn1"), h, h, heads, linear_without_bias));
    x = add(x, attend(at(m, "attn2"), layer_norm(at(m, "norm2"), x, 1e-5f), context, heads, linear_without_bias));
    return add(x, feed_forward(at(m, "ff"), layer_norm(at(m, "norm3"), x, 1e-5f)));
}

static tensor transformer(scope m, tensor x, const unet_state *u, int heads, int depth) {
    if (depth == 0) return x;
    tensor h = linear(at(m, "proj_in"), group_norm(at(m, "norm"), x, u->config->norm.groups, 1e-6f), dim(x, -1));
    for (int i = 0; i < depth; i++) h = transformer_block(at(m, "transformer_blocks.%d", i), h, u->context, heads);
    return add(x, linear(at(m, "proj_out"), h, dim(x, -1)));
}

static tensor layer(scope block, int index, tensor x, const unet_state *u, const unet_level *level, int depth) {
    x = resnet(at(block, "resnets.%d", index), x, u->time, level->channels, u->config->norm);
    return transformer(at(block, "attentions.%d", index), x, u, level->heads, depth);
}

static tensor keep_as_skip(unet_state *u, tensor x) {
    return u->skips[u->skip_count++] = x;
}

static tensor down_block(scope m, tensor x, unet_state *u, const unet_level *level, bool halve) {
    for (int i = 0; i < level->layers; i++) x = keep_as_skip(u, layer(m, i, x, u, level, level->down_depth[i]));
    return halve ? keep_as_skip(u, conv(at(m, "downsamplers.0.conv"), x, level->channels, HALVING)) : x;
}

static tensor middle_block(scope m, tensor x, const unet_state *u, const unet_level *level) {
    x = layer(m, 0, x, u, level, u->config->middle_depth);
    return layer(m, 1, x, u, level, 0);
}

static tensor up_block(scope m, tensor x, unet_state *u, const unet_level *level) {
    for (int i = 0; i <= level->layers; i++)
        x = layer(m, i, concat(x, u->skips[--u->skip_count], -1), u, level, level->up_depth[i]);
    if (u->skip_count == 0) return x;
    // An odd size was rounded up on the way down, so the next skip says how far to go.
    return conv(at(m, "upsamplers.0.conv"), upsample(x, u->skips[u->skip_count - 1]), level->channels, SAME_3X3);
}

static tensor time_embedding(scope m, tensor timestep, const unet_config *c) {
    const int width = c->levels[0].channels;
    const tensor waves = sinusoid(timestep, width, c->cosine_first, c->frequency_shift);
    return linear(at(m, "linear_2"), silu(linear(at(m, "linear_1"), waves, 4 * width)), 4 * width);
}

tensor unet(scope m, const unet_config *c, unet_inputs in) {
    unet_state u = {c, time_embedding(at(m, "time_embedding"), in.timestep, c), in.context};
    const int last = c->level_count - 1;
    tensor x = repeat(channels_last(in.sample), in.copies);
    x = keep_as_skip(&u, conv(at(m, "conv_in"), x, c->levels[0].channels, SAME_3X3));
    for (int i = 0; i <= last; i++) x = down_block(at(m, "down_blocks.%d", i), x, &u, &c->levels[i], i < last);
    x = middle_block(at(m, "mid_block"), x, &u, &c->levels[last]);
    for (int i = 0; i <= last; i++) x = up_block(at(m, "up_blocks.%d", i), x, &u, &c->levels[last - i]);
    x = silu(styled_norm(at(m, "conv_norm_out"), x, c->norm));
    return channels_first(conv(at(m, "conv_out"), x, c->out_channels, SAME_3X3));
}

enum { SAMPLE, TIMESTEP, CONTEXT };

static void build(scope root, const void *settings, const tensor *inputs) {
    const tensor timestep = reshape(inputs[TIMESTEP], SHAPE(dim(inputs[TIMESTEP], 0), 1));
    builder_output("out_sample", unet(root, settings, (unet_inputs){inputs[SAMPLE], timestep, inputs[CONTEXT], 1}));
}

void unet_describe(const unet_config *c, int pixels_per_cell, int context_length, network *n) {
    *n = (network){.build = build, .config = c, .pixels_per_cell = pixels_per_cell, .rows_per_picture = 2};
    network_add_input(n, (port){"sample", DTYPE_F32, SHAPE(ANY_BATCH, c->in_channels, ANY_HEIGHT, ANY_WIDTH)});
    network_add_input(n, (port){"timestep", DTYPE_F32, SHAPE(ONE_OR_BATCH)});
    network_add_input(n, (port){"encoder_hidden_states", DTYPE_F32, SHAPE(ANY_BATCH, ANY_LENGTH, c->context_width),
                                .length = context_length});
}
