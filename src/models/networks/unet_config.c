// The defaults are diffusers' own, since published configs leave keys out.
#include "models/networks/unet.h"

static const char FIXED_SETTINGS[] =
    "{\"act_fn\": \"silu\", \"attention_type\": \"default\", \"center_input_sample\": false,"
    " \"class_embed_type\": null, \"class_embeddings_concat\": false, \"conv_in_kernel\": 3, \"conv_out_kernel\": 3,"
    " \"cross_attention_norm\": null, \"downsample_padding\": 1, \"dual_cross_attention\": false,"
    " \"encoder_hid_dim\": null, \"mid_block_scale_factor\": 1, \"resnet_time_scale_shift\": \"default\","
    " \"time_embedding_act_fn\": null, \"time_embedding_dim\": null, \"time_embedding_type\": \"positional\","
    " \"timestep_post_act\": null}";

#define DEPTHS "transformer_layers_per_block"

static void read_level(config *c, int index, int count, unet_level *level) {
    static const int default_channels[MAX_LEVELS] = {320, 640, 1280, 1280};
    level->channels = config_int_at(c, "block_out_channels", index, default_channels[index], 1, MAX_WIDTH);
    level->layers = config_int_at(c, "layers_per_block", index, 2, 1, MAX_LAYERS);
    // attention_head_dim is misnamed: it counts the heads.
    const char *heads = config_get(c, "num_attention_heads") ? "num_attention_heads" : "attention_head_dim";
    level->heads = config_int_at(c, heads, index, 8, 1, MAX_WIDTH);

    level->only_cross = config_flag_at(c, "only_cross_attention", index, false);

    const bool usually = index < 3; // whether the level has attention
    const bool down =
        config_choice_at(c, "down_block_types", index, usually, CHOICES("DownBlock2D", "CrossAttnDownBlock2D"));
    const bool up =
        config_choice_at(c, "up_block_types", count - 1 - index, usually, CHOICES("UpBlock2D", "CrossAttnUpBlock2D"));
    const bool mirrored = !config_get(c, "reverse_" DEPTHS);
    for (int i = 0; i < level->layers; i++)
        level->down_depth[i] = down ? config_int_at_layer(c, DEPTHS, index, i, 1, 0, MAX_DEPTH) : 0;
    const char *up_depths = mirrored ? DEPTHS : "reverse_" DEPTHS;
    const int up_index = mirrored ? index : count - 1 - index;
    for (int i = 0; i <= level->layers; i++)
        level->up_depth[i] = up ? config_int_at_layer(c, up_depths, up_index, i, 1, 0, MAX_DEPTH) : 0;
}

static void read_middle(config *c, unet_config *u) {
    const bool none = json_is_null(json_object_get(c->root, "mid_block_type"));
    u->middle =
        none ? MIDDLE_NONE : config_choice(c, "mid_block_type", CHOICES("UNetMidBlock2DCrossAttn", "UNetMidBlock2D"));
    u->middle_depth = config_int(c, UNET_MIDDLE_DEPTH,
                                 config_int_at_layer(c, DEPTHS, u->level_count - 1, 0, 1, 0, MAX_DEPTH), 0, MAX_DEPTH);
}

static void read_conditions(config *c, int time_id_count, unet_config *u) {
    u->class_count = config_int(c, "num_class_embeds", 0, 1, MAX_TABLE_ROWS);
    u->guidance_width = config_int(c, "time_cond_proj_dim", 0, 4, MAX_WIDTH);
    if (!config_get(c, "addition_embed_type")) return;
    config_choice(c, "addition_embed_type", CHOICES("text_time"));
    u->time_id_count = time_id_count;
    u->time_id_width = config_int(c, "addition_time_embed_dim", 256, 2, MAX_WIDTH);
    const int ids = time_id_count * u->time_id_width;
    u->pooled_width = config_int(c, "projection_class_embeddings_input_dim", ids + 1, ids + 1, ids + MAX_WIDTH) - ids;
}

void unet_read_config(config *c, int time_id_count, unet_config *u) {
    config_expect(c, FIXED_SETTINGS);
    u->in_channels = config_int(c, "in_channels", 4, 1, MAX_WIDTH);
    u->out_channels = config_int(c, "out_channels", 4, 1, MAX_WIDTH);
    u->context_width = config_int_at(c, "cross_attention_dim", 0, 1280, 1, MAX_WIDTH);
    u->sample_height = config_int_at(c, "sample_size", 0, 64, 1, MAX_PICTURE_SIDE);
    u->sample_width = config_int_at(c, "sample_size", 1, 64, 1, MAX_PICTURE_SIDE);
    u->norm.groups = config_int(c, "norm_num_groups", 32, 1, MAX_WIDTH);
    u->norm.epsilon = (float)config_number(c, "norm_eps", 1e-5, 0, 1);
    u->cosine_first = config_flag(c, "flip_sin_to_cos", true);
    u->frequency_shift = (float)config_number(c, "freq_shift", 0, 0, 1);
    u->level_count = config_length(c, "block_out_channels", 4, MAX_LEVELS);
    for (int i = 0; i < u->level_count; i++) read_level(c, i, u->level_count, &u->levels[i]);
    u->linear_projection = config_flag(c, "use_linear_projection", false);
    read_middle(c, u);
    read_conditions(c, time_id_count, u);
}
