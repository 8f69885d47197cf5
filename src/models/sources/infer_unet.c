#include "models/sources/infer.h"

#include "models/networks/unet.h"

static int depth_of(const checkpoint *t, const char *block, int layer) {
    return count_numbered(t, name_weight("%s.attentions.%d.transformer_blocks.", block, layer).chars, ".norm1.weight",
                          MAX_DEPTH);
}

static void measure_level(const checkpoint *t, int index, const unet_config *u, unet_level *level) {
    const weight_name down = name_weight("down_blocks.%d", index);
    const weight_name up = name_weight("up_blocks.%d", u->level_count - 1 - index);
    level->channels = weight_size(find_weight(t, "%s.resnets.0.conv1.weight", down.chars), 0);
    level->layers = count_numbered(t, name_weight("%s.resnets.", down.chars).chars, ".conv1.weight", MAX_LAYERS);
    for (int i = 0; i < level->layers; i++) level->down_depth[i] = depth_of(t, down.chars, i);
    for (int i = 0; i <= level->layers; i++) level->up_depth[i] = depth_of(t, up.chars, i);
    const tensor_view *keys = find_weight(t, "%s.attentions.0.transformer_blocks.0.attn1.to_k.weight", down.chars);
    level->only_cross = keys && weight_size(keys, 1) != level->channels;
}

// Takes over the list, and gives its one value if it has no other.
static json_t *simplest(json_t *list) {
    if (!json_array_size(list)) return list;
    for (size_t i = 1; i < json_array_size(list); i++)
        if (!json_equal(json_array_get(list, i), json_array_get(list, 0))) return list;
    json_t *value = json_incref(json_array_get(list, 0));
    json_decref(list);
    return value;
}

static bool attends(const int *depths, int count) {
    while (count--)
        if (depths[count]) return true;
    return false;
}

static json_t *describe_depths(const int *depths, int count, int without_attention) {
    if (!attends(depths, count)) return json_integer(without_attention);
    json_t *list = json_array();
    for (int i = 0; i < count; i++) json_push(&list, json_integer(depths[i]));
    return simplest(list);
}

static json_t *describe_levels(const unet_config *u) {
    json_t *channels = json_array(), *layers = json_array(), *only_cross = json_array();
    json_t *down_types = json_array(), *up_types = json_array(), *down = json_array(), *up = json_array();
    bool mirrored = true;
    for (int i = 0; i < u->level_count; i++) {
        const unet_level *l = &u->levels[i];
        // The middle block takes its depth from the last level's.
        const int spare = i == u->level_count - 1 && u->middle_depth ? u->middle_depth : 1;
        json_push(&channels, json_integer(l->channels));
        json_push(&layers, json_integer(l->layers));
        json_push(&only_cross, json_boolean(l->only_cross));
        json_push(&down_types, json_string(attends(l->down_depth, l->layers) ? "CrossAttnDownBlock2D" : "DownBlock2D"));
        json_insert(&up_types, 0,
                    json_string(attends(l->up_depth, l->layers + 1) ? "CrossAttnUpBlock2D" : "UpBlock2D"));
        json_push(&down, describe_depths(l->down_depth, l->layers, spare));
        json_insert(&up, 0, describe_depths(l->up_depth, l->layers + 1, spare));
        mirrored &= json_equal(json_array_get(down, i), json_array_get(up, 0));
    }
    const json_t *last = json_array_get(down, u->level_count - 1);
    const bool implied = u->middle != MIDDLE_FULL || json_integer_value(last) == u->middle_depth;
    json_t *root = json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "block_out_channels", channels, "layers_per_block",
                             simplest(layers), "only_cross_attention", simplest(only_cross), "down_block_types",
                             down_types, "up_block_types", up_types, "transformer_layers_per_block", down);
    if (mirrored)
        json_decref(up);
    else
        json_put(&root, "reverse_transformer_layers_per_block", up);
    if (!implied) json_put(&root, UNET_MIDDLE_DEPTH, json_integer(u->middle_depth));
    return root;
}

static json_t *size_or_null(const tensor_view *weight, int axis) {
    return weight ? json_integer(weight_size(weight, axis)) : json_null();
}

json_t *infer_unet(const checkpoint *t) {
    static const char *const middles[] = {
        [MIDDLE_FULL] = "UNetMidBlock2DCrossAttn", [MIDDLE_RESNET] = "UNetMidBlock2D", [MIDDLE_NONE] = NULL};
    static const middle_kind by_resnets[] = {MIDDLE_NONE, MIDDLE_RESNET, MIDDLE_FULL};
    const int middle_resnets = count_numbered(t, "mid_block.resnets.", ".conv1.weight", 2);
    unet_config u = {.level_count = count_numbered(t, "down_blocks.", ".resnets.0.conv1.weight", MAX_LEVELS),
                     .middle = by_resnets[middle_resnets],
                     .middle_depth = depth_of(t, "mid_block", 0)};
    for (int i = 0; i < u.level_count; i++) measure_level(t, i, &u, &u.levels[i]);
    const named_tensor *keys = find_weight_like(t, "", ".attn2.to_k.weight");
    const named_tensor *projection = find_weight_like(t, "", ".proj_in.weight");
    const tensor_view *added = find_weight(t, "add_embedding.linear_1.weight");

    json_t *root =
        json_pack("{s:s, s:o, s:o, s:o, s:s?, s:b, s:i, s:s?, s:o, s:o, s:o}", "_class_name",
                  PARTS[PART_UNET].class_name, "in_channels", size_or_null(find_weight(t, "conv_in.weight"), 1),
                  "out_channels", size_or_null(find_weight(t, "conv_out.weight"), 0), "cross_attention_dim",
                  size_or_null(keys ? &keys->view : NULL, 1), "mid_block_type", middles[u.middle],
                  "use_linear_projection", projection && projection->view.type.shape.rank == 2, "norm_num_groups", 32,
                  "addition_embed_type", added ? "text_time" : NULL, "projection_class_embeddings_input_dim",
                  size_or_null(added, 1), "num_class_embeds", size_or_null(find_weight(t, "class_embedding.weight"), 0),
                  "time_cond_proj_dim", size_or_null(find_weight(t, "time_embedding.cond_proj.weight"), 1));
    if (json_object_update_new(root, describe_levels(&u)) == 0) return root;
    json_decref(root);
    return NULL;
}

json_t *infer_controlnet(const checkpoint *t) {
    static const char *const of_the_way_up[] = {"out_channels", "up_block_types",
                                                "reverse_transformer_layers_per_block", "time_cond_proj_dim"};
    const tensor_view *first = find_weight(t, "controlnet_cond_embedding.conv_in.weight");
    json_t *root = infer_unet(t), *widths = json_array();
    for (size_t i = 0; i < COUNT_OF(of_the_way_up); i++) json_object_del(root, of_the_way_up[i]);
    const tensor_view *layer = first;
    for (int i = 1; layer && i <= 2 * MAX_LEVELS; i += 2) {
        json_push(&widths, json_integer(weight_size(layer, 0)));
        layer = find_weight(t, "controlnet_cond_embedding.blocks.%d.weight", i);
    }
    if (json_object_update_new(root, json_pack("{s:s, s:o, s:o}", "_class_name", PARTS[PART_CONTROLNET].class_name,
                                               "conditioning_channels", size_or_null(first, 1),
                                               "conditioning_embedding_out_channels", widths)) == 0)
        return root;
    json_decref(root);
    return NULL;
}
