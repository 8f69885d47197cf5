#include "models/networks/unet.h"

#include "models/imported/imported.h"

static const float LAYER_NORM_EPSILON = 1e-5f, TRANSFORMER_NORM_EPSILON = 1e-6f;

// What every block sees, and the skip connections that are waiting for the way up.
typedef struct {
    const unet_config *config;
    tensor time, context;
    unet_shortcuts *shortcuts;
    int64_t most_tokens; // of any self-attention
    unet_features skips;
} unet_state;

static tensor feed_forward(scope m, tensor x) {
    const int width = dim(x, -1), inner = 4 * width;
    const tensor both = linear(at(m, "net.0.proj"), x, 2 * inner);
    const tensor gated = mul(slice(both, -1, 0, inner), activate(slice(both, -1, inner, 2 * inner), ACT_GELU));
    return linear(at(m, "net.2"), gated, width);
}

// As PyTorch's "nearest" resizing picks it, rounding included.
static int nearest_source(int index, int from, int to) {
    return (int)min64((int)((float)index * ((float)from / (float)to)), from - 1);
}

// What a self-attention makes its keys and values from.
static tensor attended_tokens(tensor x, const unet_state *u) {
    const int factor = u->shortcuts ? u->shortcuts->token_downsampling : 1;
    const int batch = dim(x, 0), height = dim(x, 1), width = dim(x, 2);
    if (factor <= 1 || (int64_t)height * width != u->most_tokens) return x;
    const int rows = (int)max64(height / factor, 1), columns = (int)max64(width / factor, 1);
    int32_t *next;
    const tensor picked = blank_constant(x.builder, DTYPE_I32, SHAPE(batch, rows, columns), (void **)&next);
    for (int item = 0; next && item < batch; item++)
        for (int row = 0; row < rows; row++)
            for (int column = 0; column < columns; column++)
                *next++ = (item * height + nearest_source(row, height, rows)) * width +
                          nearest_source(column, width, columns);
    return gather(reshape(x, SHAPE(batch * u->most_tokens, dim(x, -1))), picked);
}

static tensor transformer_block(scope m, tensor x, const unet_state *u, const unet_level *level) {
    tensor h = layer_norm(at(m, "norm1"), x, LAYER_NORM_EPSILON);
    const tensor seen = level->only_cross ? u->context : attended_tokens(h, u);
    x = add(x, attend(at(m, "attn1"), h, seen, level->heads, linear_without_bias));
    h = layer_norm(at(m, "norm2"), x, LAYER_NORM_EPSILON);
    x = add(x, attend(at(m, "attn2"), h, u->context, level->heads, linear_without_bias));
    h = layer_norm(at(m, "norm3"), x, LAYER_NORM_EPSILON);
    return add(x, feed_forward(at(m, "ff"), h));
}

static tensor transformer(scope m, tensor x, const unet_state *u, const unet_level *level, int depth) {
    if (depth == 0) return x;
    tensor h = group_norm(at(m, "norm"), x, u->config->norm.groups, TRANSFORMER_NORM_EPSILON);
    h = linear(at(m, "proj_in"), h, dim(x, -1));
    for (int i = 0; i < depth; i++) h = transformer_block(at(m, "transformer_blocks.%d", i), h, u, level);
    return add(x, linear(at(m, "proj_out"), h, dim(x, -1)));
}

static tensor layer(scope block, int index, tensor x, const unet_state *u, const unet_level *level, int depth) {
    x = resnet(at(block, "resnets.%d", index), x, u->time, level->channels, u->config->norm);
    return transformer(at(block, "attentions.%d", index), x, u, level, depth);
}

static tensor keep_as_skip(unet_state *u, tensor x) {
    return u->skips.of[u->skips.count++] = x;
}

static tensor down_block(scope m, tensor x, unet_state *u, const unet_level *level, bool halve) {
    for (int i = 0; i < level->layers; i++) x = keep_as_skip(u, layer(m, i, x, u, level, level->down_depth[i]));
    return halve ? keep_as_skip(u, conv(at(m, "downsamplers.0.conv"), x, level->channels, UNET_HALVING)) : x;
}

static tensor middle_block(scope m, tensor x, const unet_state *u, const unet_level *last) {
    const unet_level level = {last->channels, last->heads};
    const unet_config *c = u->config;
    if (c->middle == MIDDLE_NONE) return x;
    x = resnet(at(m, "resnets.0"), x, u->time, level.channels, c->norm);
    if (c->middle == MIDDLE_RESNET) return x;
    x = transformer(at(m, "attentions.0"), x, u, &level, c->middle_depth);
    return resnet(at(m, "resnets.1"), x, u->time, level.channels, c->norm);
}

// Where cached features take the place of x, nothing needs the layers that made it, and the graph drops them.
static tensor join_skip(unet_state *u, tensor x) {
    unet_shortcuts *s = u->shortcuts;
    if (s && s->cache_depth == u->skips.count) {
        if (!s->deep_features.builder) s->deep_features = x;
        x = s->deep_features;
    }
    return concat(x, u->skips.of[--u->skips.count], -1);
}

static tensor up_block(scope m, tensor x, unet_state *u, const unet_level *level) {
    for (int i = 0; i <= level->layers; i++) x = layer(m, i, join_skip(u, x), u, level, level->up_depth[i]);
    if (u->skips.count == 0) return x;
    // An odd size was rounded up on the way down, so the next skip says how far to go.
    return conv(at(m, "upsamplers.0.conv"), upsample(x, u->skips.of[u->skips.count - 1]), level->channels, SAME_3X3);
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

static tensor time_embedding(scope root, const unet_config *c, const unet_inputs *in) {
    const tensor *given = in->given;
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

static bool attends_to_itself(const unet_config *c, int index) {
    const unet_level *level = &c->levels[index];
    bool attends = level->up_depth[level->layers];
    for (int i = 0; i < level->layers; i++) attends |= level->down_depth[i] || level->up_depth[i];
    return (attends && !level->only_cross) ||
           (index == c->level_count - 1 && c->middle == MIDDLE_FULL && c->middle_depth);
}

int64_t unet_attended_tokens(const unet_config *c, int64_t height, int64_t width) {
    for (int i = 0; i < c->level_count; i++)
        if (attends_to_itself(c, i)) return ceil_div(height, 1 << i) * ceil_div(width, 1 << i);
    return 0;
}

static unet_state descend(scope m, const unet_config *c, const unet_inputs *in, tensor hint) {
    unet_state u = {c, time_embedding(m, c, in), in->given[CONTEXT], in->shortcuts,
                    unet_attended_tokens(c, dim(in->sample, 2), dim(in->sample, 3))};
    const int last = c->level_count - 1;
    tensor x = conv(at(m, "conv_in"), repeat(channels_last(in->sample), in->copies), c->levels[0].channels, SAME_3X3);
    x = keep_as_skip(&u, hint.builder ? add(x, hint) : x);
    for (int i = 0; i <= last; i++) x = down_block(at(m, "down_blocks.%d", i), x, &u, &c->levels[i], i < last);
    keep_as_skip(&u, middle_block(at(m, "mid_block"), x, &u, &c->levels[last]));
    return u;
}

unet_features unet_descend(scope m, const unet_config *c, const unet_inputs *in, tensor hint) {
    return descend(m, c, in, hint).skips;
}

tensor unet(scope m, const unet_config *c, const unet_inputs *in, const unet_features *residuals) {
    if (c->imported) return imported_unet(m, c, in, residuals);
    unet_state u = descend(m, c, in, NO_TENSOR);
    const int last = c->level_count - 1;
    for (int i = 0; residuals && i < residuals->count; i++) u.skips.of[i] = add(u.skips.of[i], residuals->of[i]);
    tensor x = u.skips.of[--u.skips.count];
    for (int i = 0; i <= last; i++) x = up_block(at(m, "up_blocks.%d", i), x, &u, &c->levels[last - i]);
    x = silu(styled_norm(at(m, "conv_norm_out"), x, c->norm));
    return channels_first(conv(at(m, "conv_out"), x, c->out_channels, SAME_3X3));
}

void unet_take_conditions(const unet_config *c, const tensor *conditions, unet_inputs *in) {
    for (condition kind = 0; kind < CONDITION_COUNT; kind++)
        if (unet_takes(c, kind)) in->given[kind] = *conditions++;
}

unet_inputs unet_take_inputs(const unet_config *c, const tensor *inputs) {
    const tensor timesteps = inputs[UNET_TIMESTEP];
    unet_inputs in = {inputs[UNET_SAMPLE], reshape(timesteps, SHAPE(dim(timesteps, 0), 1)), .copies = 1};
    unet_take_conditions(c, inputs + UNET_CONDITIONS, &in);
    return in;
}

int unet_input_count(const unet_config *c) {
    int count = UNET_CONDITIONS;
    for (condition kind = 0; kind < CONDITION_COUNT; kind++) count += unet_takes(c, kind);
    return count;
}

static void build(scope root, const void *c, const tensor *inputs) {
    const unet_inputs in = unet_take_inputs(c, inputs);
    builder_output("out_sample", unet(root, c, &in, NULL));
}

// Gives the channels of each feature, and returns how many there are.
static int feature_channels(const unet_config *c, int channels[MAX_FEATURES]) {
    int count = 0;
    channels[count++] = c->levels[0].channels;
    for (const unet_level *level = c->levels; level < c->levels + c->level_count; level++)
        for (int i = 0; i <= level->layers; i++) channels[count++] = level->channels;
    return count;
}

int unet_feature_count(const unet_config *c) {
    return c->imported ? count_residual_inputs(c->imported->graph) : feature_channels(c, (int[MAX_FEATURES]){0});
}

static void build_with_residuals(scope root, const void *c, const tensor *inputs) {
    const unet_inputs in = unet_take_inputs(c, inputs);
    unet_features residuals = {.count = unet_feature_count(c)};
    for (int i = 0; i < residuals.count; i++) residuals.of[i] = channels_last(inputs[unet_input_count(c) + i]);
    builder_output("out_sample", unet(root, c, &in, &residuals));
}

const char *residual_name(int index, int count) {
#define TEN(tens) tens "0", tens "1", tens "2", tens "3", tens "4", tens "5", tens "6", tens "7", tens "8", tens "9"
    static const char *const names[] = {TEN("down_block_"),  TEN("down_block_1"), TEN("down_block_2"),
                                        TEN("down_block_3"), TEN("down_block_4"), TEN("down_block_5"),
                                        TEN("down_block_6")};
    _Static_assert(COUNT_OF(names) >= MAX_FEATURES, "every skip needs a name");
    return index < count - 1 ? names[index] : "mid_block_additional_residual";
}

bool unet_add_residual_inputs(network *n, gesso_error *err) {
    const unet_config *c = n->config;
    const int count = unet_feature_count(c);
    int channels[MAX_FEATURES];
    feature_channels(c, channels);
    if (n->input_count + count > MAX_INPUTS)
        return FAIL(err, GESSO_UNSUPPORTED, "%s has too many skips to take a residual for each", n->name);
    n->build = build_with_residuals;
    for (int i = 0; i < count; i++)
        network_add_input(n, (port){residual_name(i, count), DTYPE_F32,
                                    SHAPE(ANY_BATCH, c->imported ? ANY_SIZE : channels[i], ANY_HEIGHT, ANY_WIDTH)});
    return true;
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
