#include "models/sources/infer.h"

#include "models/family.h"
#include "models/networks/blocks.h"
#include "models/networks/clip.h"

enum {
    CLIP_HEAD_WIDTH = 64,

    CLIP_L_LAYERS = 12,

    OPEN_CLIP_H_LAYERS = 24
};

static json_t *repeated(const char *string, int count) {
    json_t *list = json_array();
    while (count--) json_push(&list, json_string(string));
    return list;
}

json_t *infer_vae(const checkpoint *t) {
    const bool decodes = find_weight(t, "decoder.conv_in.weight");
    const char *half = decodes ? "decoder" : "encoder";
    const char *blocks = decodes ? "decoder.up_blocks." : "encoder.down_blocks.";
    const int levels = count_numbered(t, blocks, ".resnets.0.conv1.weight", MAX_LEVELS);
    const int layers = count_numbered(t, name_weight("%s0.resnets.", blocks).chars, ".conv1.weight", MAX_LAYERS + 1);
    const tensor_view *first = find_weight(t, "%s.conv_in.weight", half);
    const tensor_view *last = find_weight(t, "%s.conv_out.weight", half);
    const int colours = decodes ? weight_size(last, 0) : weight_size(first, 1);
    json_t *channels = json_array();
    for (int i = 0; i < levels; i++) {
        const tensor_view *kernel = find_weight(t, "%s%d.resnets.0.conv1.weight", blocks, decodes ? levels - 1 - i : i);
        json_push(&channels, json_integer(weight_size(kernel, 0)));
    }
    const bool quantises = find_weight_like(t, "quant_conv.", "");
    return json_pack("{s:s, s:i, s:i, s:i, s:o, s:o, s:o, s:i, s:i, s:b, s:b, s:b, s:b}", "_class_name",
                     PARTS[PART_VAE_DECODER].class_name, "in_channels", colours, "out_channels", colours,
                     "latent_channels", decodes ? weight_size(first, 1) : weight_size(last, 0) / 2,
                     "block_out_channels", channels, "down_block_types", repeated("DownEncoderBlock2D", levels),
                     "up_block_types", repeated("UpDecoderBlock2D", levels), "layers_per_block", layers - decodes,
                     "norm_num_groups", 32, "mid_block_add_attention", find_weight_like(t, ".attentions.", "") != NULL,
                     "use_quant_conv", quantises, "use_post_quant_conv", quantises, "force_upcast", true);
}

json_t *infer_text_encoder(const checkpoint *t, part_id part, bool open_clip) {
    const tensor_view *tokens = find_weight(t, "text_model.embeddings.token_embedding.weight");
    const int width = weight_size(tokens, 1), projection = weight_size(find_weight(t, "text_projection.weight"), 0);
    const int layers = count_numbered(t, CLIP_LAYER_PREFIX, ".layer_norm1.weight", CLIP_MAX_LAYERS);
    const bool gelu = open_clip || part == PART_TEXT_ENCODER_2 || width == OPEN_CLIP_H_WIDTH;
    // SD 2 and SDXL have no use for the last layer, so some files lack it.
    const int absent = (width == OPEN_CLIP_H_WIDTH && layers == OPEN_CLIP_H_LAYERS - 1) ||
                       (width == CLIP_L_WIDTH && layers == CLIP_L_LAYERS - 1);
    return json_pack("{s:[s], s:s, s:i, s:i, s:i, s:i, s:i, s:i, s:i, s:s, s:i, s:i, s:i, s:i}", "architectures",
                     PARTS[part].class_name, "model_type", "clip_text_model", "vocab_size", weight_size(tokens, 0),
                     "max_position_embeddings",
                     weight_size(find_weight(t, "text_model.embeddings.position_embedding.weight"), 0), "hidden_size",
                     width, "intermediate_size", weight_size(find_weight(t, CLIP_LAYER_PREFIX "0.mlp.fc1.weight"), 0),
                     "num_hidden_layers", layers, "num_attention_heads", (int)max64(width / CLIP_HEAD_WIDTH, 1),
                     "projection_dim", projection ? projection : width, "hidden_act", gelu ? "gelu" : "quick_gelu",
                     "bos_token_id", 0, "pad_token_id", 1, "eos_token_id", 2, CLIP_ABSENT_LAYERS, absent);
}
