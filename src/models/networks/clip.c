#include "models/networks/clip.h"

#include "models/networks/blocks.h"

static tensor self_attention(scope m, tensor x, int heads) {
    const int width = dim(x, -1);
    const tensor q = linear(at(m, "q_proj"), x, width);
    const tensor k = linear(at(m, "k_proj"), x, width);
    const tensor v = linear(at(m, "v_proj"), x, width);
    return linear(at(m, "out_proj"), attention(m, q, k, v, heads, true), width);
}

static tensor encoder_layer(scope m, tensor x, const clip_config *c) {
    x = add(x, self_attention(at(m, "self_attn"), layer_norm(at(m, "layer_norm1"), x, c->epsilon), c->heads));
    const tensor h = linear(at(m, "mlp.fc1"), layer_norm(at(m, "layer_norm2"), x, c->epsilon), c->inner_width);
    return add(x, linear(at(m, "mlp.fc2"), activate(h, c->act), c->width));
}

static tensor embed(scope m, const tensor *inputs, const clip_config *c) {
    const tensor ids = inputs[CLIP_IDS];
    const int length = dim(ids, 1);
    int32_t positions[CLIP_MAX_POSITIONS];
    if (length > c->positions) {
        error_set(&m.builder->error, GESSO_INVALID_ARGUMENT, "%d tokens are more than the %d that it takes", length,
                  c->positions);
        return ids;
    }
    for (int i = 0; i < length; i++) positions[i] = i;
    const tensor places = constant(at(m, "position_ids"), DTYPE_I32, SHAPE(length), positions);
    const tensor placed = embedding(at(m, "position_embedding"), places, c->positions, c->width);
    tensor tokens = embedding(at(m, "token_embedding"), ids, c->vocabulary, c->width);
    if (inputs[CLIP_VECTORS].builder) tokens = add(mul(tokens, inputs[CLIP_KEPT]), inputs[CLIP_VECTORS]);
    return add(tokens, placed);
}

static void build(scope root, const void *settings, const tensor *inputs) {
    const clip_config *c = settings;
    const scope m = at(root, "text_model");
    const int layers = c->all_states ? c->layers : c->used_layers;
    tensor states[CLIP_MAX_LAYERS + 1] = {embed(at(m, "embeddings"), inputs, c)};
    for (int i = 0; i < layers; i++) states[i + 1] = encoder_layer(at(m, "encoder.layers.%d", i), states[i], c);
    const tensor x = layer_norm(at(m, "final_layer_norm"), states[layers], c->epsilon);
    const tensor pooled = pick_token(x, inputs[CLIP_IDS], c->end_token);
    builder_output("last_hidden_state", x);
    if (c->projection)
        builder_output("text_embeds", linear_without_bias(at(root, "text_projection"), pooled, c->projection));
    else
        builder_output("pooler_output", pooled);
    for (int i = 0; c->all_states && i <= layers; i++) builder_output(at(root, "hidden_states.%d", i).path, states[i]);
}

void clip_read_config(config *c, bool projected, clip_config *clip) {
    clip->vocabulary = config_int(c, "vocab_size", CLIP_VOCABULARY, 1, MAX_TABLE_ROWS);
    clip->positions = config_int(c, "max_position_embeddings", CLIP_POSITIONS, 3, CLIP_MAX_POSITIONS);
    clip->width = config_int(c, "hidden_size", 512, 1, MAX_WIDTH);
    clip->inner_width = config_int(c, "intermediate_size", 2048, 1, MAX_WIDTH);
    clip->layers = config_int(c, "num_hidden_layers", 12, 1, CLIP_MAX_LAYERS);
    clip->absent_layers = config_int(c, CLIP_ABSENT_LAYERS, clip->absent_layers, 0, CLIP_MAX_LAYERS - clip->layers + 1);
    clip->projection = projected ? config_int(c, "projection_dim", 512, 1, MAX_WIDTH) : 0;
    clip->heads = config_int(c, "num_attention_heads", 8, 1, MAX_WIDTH);
    clip->act = config_choice(c, "hidden_act", CHOICES("quick_gelu", "gelu")) ? ACT_GELU : ACT_QUICK_GELU;
    clip->epsilon = (float)config_number(c, "layer_norm_eps", 1e-5, 0, 1);
    // Published configs say 2 by mistake, which transformers takes to mean the largest id.
    clip->end_token = config_int(c, "eos_token_id", CLIP_VOCABULARY - 1, 0, MAX_TABLE_ROWS);
    if (clip->end_token == 2) clip->end_token = -1;
}

void clip_describe(const clip_config *clip, network *n) {
    *n = (network){.build = build, .config = clip, .pixels_per_cell = 1, .rows_per_picture = 2};
    network_add_input(n, (port){"input_ids", DTYPE_I32, SHAPE(ANY_BATCH, ANY_LENGTH), .index_limit = clip->vocabulary,
                                .length = clip->positions});
}

void clip_describe_with_vectors(const network *plain, network *n) {
    const clip_config *clip = plain->config;
    *n = *plain;
    n->profile.given = false;
    network_add_input(n, (port){"kept", DTYPE_F32, SHAPE(ANY_BATCH, ANY_LENGTH, 1), .optional = true});
    network_add_input(n, (port){"vectors", DTYPE_F32, SHAPE(ANY_BATCH, ANY_LENGTH, clip->width), .optional = true});
}
