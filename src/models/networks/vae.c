#include "models/networks/vae.h"

#include "models/networks/taesd.h"

#include <math.h>

#define HALVING ((conv_window){.size = 3, .stride = 2, .pad_after = 1})

static norm_style norm_of(const vae_config *c) {
    return (norm_style){c->groups, 1e-6f, NULL};
}

static tensor resnets(scope block, tensor x, int count, int channels, norm_style norm) {
    for (int i = 0; i < count; i++) x = resnet(at(block, "resnets.%d", i), x, NO_TENSOR, channels, norm);
    return x;
}

static tensor middle_block(scope m, tensor x, const vae_config *c) {
    x = resnet(at(m, "resnets.0"), x, NO_TENSOR, dim(x, -1), norm_of(c));
    if (c->middle_attention) {
        const tensor h = styled_norm(at(m, "attentions.0.group_norm"), x, norm_of(c));
        x = add(x, attend(at(m, "attentions.0"), h, h, 1, linear));
    }
    return resnet(at(m, "resnets.1"), x, NO_TENSOR, dim(x, -1), norm_of(c));
}

static tensor output_layer(scope m, tensor x, int channels, norm_style norm) {
    return conv(at(m, "conv_out"), silu(styled_norm(at(m, "conv_norm_out"), x, norm)), channels, SAME_3X3);
}

static void build_encoder(scope root, const void *settings, const tensor *inputs) {
    const vae_config *c = settings;
    const scope m = at(root, "encoder");
    tensor x = conv(at(m, "conv_in"), channels_last(inputs[0]), c->channels[0], SAME_3X3);
    for (int i = 0; i < c->level_count; i++) {
        const scope block = at(m, "down_blocks.%d", i);
        x = resnets(block, x, c->layers, c->channels[i], norm_of(c));
        if (i < c->level_count - 1) x = conv(at(block, "downsamplers.0.conv"), x, c->channels[i], HALVING);
    }
    x = output_layer(m, middle_block(at(m, "mid_block"), x, c), 2 * c->latent_channels, norm_of(c));
    if (c->quant_conv) x = linear(at(root, "quant_conv"), x, 2 * c->latent_channels);
    builder_output("latent_parameters", channels_first(x));
}

static tensor trunk(scope root, tensor latents, const vae_config *c) {
    if (c->is_tiny) return taesd_trunk(root, latents, c);
    const scope m = at(root, "decoder");
    const int channels = c->channels[c->level_count - 1];
    tensor x = channels_last(latents);
    if (c->post_quant_conv) x = linear(at(root, "post_quant_conv"), x, c->latent_channels);
    x = middle_block(at(m, "mid_block"), conv(at(m, "conv_in"), x, channels, SAME_3X3), c);
    return resnets(at(m, "up_blocks.0"), x, c->layers + 1, channels, norm_of(c));
}

static tensor crown(scope root, tensor x, const vae_config *c, norm_survey *survey) {
    if (c->is_tiny) return taesd_crown(root, x, c);
    const scope m = at(root, "decoder");
    norm_style norm = norm_of(c);
    norm.survey = survey;
    for (int i = 1; i < c->level_count; i++) {
        x = conv(at(m, "up_blocks.%d.upsamplers.0.conv", i - 1), upsample(x, NO_TENSOR), dim(x, -1), SAME_3X3);
        x = resnets(at(m, "up_blocks.%d", i), x, c->layers + 1, c->channels[c->level_count - 1 - i], norm);
    }
    return channels_first(output_layer(m, x, c->out_channels, norm));
}

int vae_crown_reach(const vae_config *c) {
    double reach = 1.0 / vae_pixels_per_cell(c); // each 3x3 convolution reaches one pixel at its own size
    for (int i = 1; i < c->level_count; i++) {
        const int convolutions = c->is_tiny ? 3 * c->tiny_blocks[c->level_count - 1 - i] : 2 * (c->layers + 1);
        reach += (convolutions + 1.0) / (1 << i);
    }
    return (int)ceil(reach);
}

static void build_decoder(scope root, const void *c, const tensor *inputs) {
    builder_output("sample", crown(root, trunk(root, inputs[0], c), c, NULL));
}

static void build_trunk(scope root, const void *c, const tensor *inputs) {
    builder_output("features", trunk(root, inputs[0], c));
}

static void build_crown(scope root, const void *c, const tensor *inputs) {
    norm_survey survey = {0};
    crown(root, inputs[CROWN_SURVEY], c, &survey);
    survey.replaying = true;
    builder_output("sample", crown(root, inputs[CROWN_TILE], c, &survey));
}

void vae_describe_encoder(const vae_config *c, network *n) {
    *n = (network){.build = build_encoder, .config = c, .pixels_per_cell = 1, .rows_per_picture = 1};
    network_add_input(n, (port){"sample", DTYPE_F32, SHAPE(ANY_BATCH, c->in_channels, ANY_HEIGHT, ANY_WIDTH)});
}

void vae_describe_decoder(const vae_config *c, network *n) {
    *n = (network){
        .build = build_decoder, .config = c, .pixels_per_cell = vae_pixels_per_cell(c), .rows_per_picture = 1};
    network_add_input(n,
                      (port){"latent_sample", DTYPE_F32, SHAPE(ANY_BATCH, c->latent_channels, ANY_HEIGHT, ANY_WIDTH)});
}

void vae_describe_trunk(const vae_config *c, network *n) {
    vae_describe_decoder(c, n);
    n->build = build_trunk;
}

void vae_describe_crown(const vae_config *c, network *n) {
    const shape features = SHAPE(1, ANY_HEIGHT, ANY_WIDTH, c->channels[c->level_count - 1]);
    *n = (network){.build = build_crown, .config = c, .pixels_per_cell = vae_pixels_per_cell(c), .rows_per_picture = 1};
    network_add_input(n, (port){"survey", DTYPE_F32, features, .fixed = true});
    network_add_input(n, (port){"tile", DTYPE_F32, features});
}

static void read_full_config(config *c, vae_config *vae) {
    config_expect(c, "{\"_class_name\": \"AutoencoderKL\", \"act_fn\": \"silu\", \"latents_mean\": null,"
                     " \"down_block_types\": \"DownEncoderBlock2D\", \"up_block_types\": \"UpDecoderBlock2D\"}");
    vae->in_channels = config_int(c, "in_channels", 3, 1, MAX_WIDTH);
    vae->out_channels = config_int(c, "out_channels", 3, 1, MAX_WIDTH);
    vae->latent_channels = config_int(c, "latent_channels", 4, 1, MAX_WIDTH);
    vae->sample_size = config_int_at(c, "sample_size", 0, 32, 1, MAX_PICTURE_SIDE);
    vae->layers = config_int(c, "layers_per_block", 1, 1, MAX_LAYERS);
    vae->groups = config_int(c, "norm_num_groups", 32, 1, MAX_WIDTH);
    vae->middle_attention = config_flag(c, "mid_block_add_attention", true);
    vae->quant_conv = config_flag(c, "use_quant_conv", true);
    vae->post_quant_conv = config_flag(c, "use_post_quant_conv", true);
    vae->scale = (float)config_number(c, "scaling_factor", 0.18215, 1e-6, 1e6);
    vae->shift = (float)config_number(c, "shift_factor", 0, -1e6, 1e6);
    vae->level_count = config_length(c, "block_out_channels", 1, MAX_LEVELS);
    for (int i = 0; i < vae->level_count; i++)
        vae->channels[i] = config_int_at(c, "block_out_channels", i, 64, 1, MAX_WIDTH);
}

void vae_read_config(config *c, vae_config *vae) {
    if (is_taesd_config(c->root))
        taesd_read_config(c, vae);
    else
        read_full_config(c, vae);
}
