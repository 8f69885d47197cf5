#include "models/addons/lora_names.h"

#include "base/text.h"
#include "models/sources/name_map.h"

// clang-format off
static const struct {
    const char *word;
    lora_leaf leaf;
    const char *foreign_kind;
} LEAVES[] = {
    {"lora_up", LEAF_UP}, {"lora_B", LEAF_UP}, {"up", LEAF_UP},
    {"lora_down", LEAF_DOWN}, {"lora_A", LEAF_DOWN}, {"down", LEAF_DOWN}, {"lora_mid", LEAF_MID},
    {"hada_w1_a", LEAF_HADA_1A}, {"hada_w1_b", LEAF_HADA_1B}, {"hada_t1", LEAF_HADA_T1},
    {"hada_w2_a", LEAF_HADA_2A}, {"hada_w2_b", LEAF_HADA_2B}, {"hada_t2", LEAF_HADA_T2},
    {"lokr_w1", LEAF_KRON_1}, {"lokr_w1_a", LEAF_KRON_1A}, {"lokr_w1_b", LEAF_KRON_1B},
    {"lokr_w2", LEAF_KRON_2}, {"lokr_w2_a", LEAF_KRON_2A}, {"lokr_w2_b", LEAF_KRON_2B}, {"lokr_t2", LEAF_KRON_T2},
    {"diff", LEAF_DIFF}, {"w_norm", LEAF_DIFF}, {"diff_b", LEAF_DIFF_BIAS}, {"b_norm", LEAF_DIFF_BIAS},
    {"alpha", LEAF_ALPHA}, {"scale", LEAF_SCALE},
    {"dora_scale", LEAF_DORA_SCALE}, {"lora_magnitude_vector", LEAF_MAGNITUDE},
    {"oft_blocks", LEAF_UNKNOWN, "OFT"}, {"oft_diag", LEAF_UNKNOWN, "OFT"}, {"oft_R", LEAF_UNKNOWN, "OFT"},
    {"oft_r", LEAF_UNKNOWN, "OFT"}, {"boft_R", LEAF_UNKNOWN, "BOFT"}, {"a1", LEAF_UNKNOWN, "GLoRA"},
    {"on_input", LEAF_UNKNOWN, "IA3"}, {"ia3_l", LEAF_UNKNOWN, "IA3"}, {"lora_E", LEAF_UNKNOWN, "AdaLoRA"},
    {"vera_lambda_b", LEAF_UNKNOWN, "VeRA"}, {"bias_indices", LEAF_UNKNOWN, "sparse bias"},
    {"reshape_weight", LEAF_UNKNOWN, "Control-LoRA"}, {"lora_embedding_A", LEAF_UNKNOWN, "PEFT embedding"},
};

// Each is taken off in turn, if it is there. Those that name no part say nothing of it.
static const struct {
    const char *prefix;
    part_id part;
} PREFIXES[] = {
    {"lora_", PART_COUNT}, {"lycoris_", PART_COUNT}, {"base_model_model_", PART_COUNT}, {"model_", PART_COUNT},
    {"unet_", PART_UNET}, {"unet_", PART_UNET}, {"diffusion_model_", PART_UNET},
    {"text_encoder_2_", PART_TEXT_ENCODER_2}, {"te2_", PART_TEXT_ENCODER_2},
    {"text_encoders_clip_g_transformer_", PART_TEXT_ENCODER_2},
    {"text_encoder_", PART_TEXT_ENCODER}, {"te_", PART_TEXT_ENCODER}, {"te1_", PART_TEXT_ENCODER},
    {"text_encoders_clip_l_transformer_", PART_TEXT_ENCODER}, {"text_encoders_clip_h_transformer_", PART_TEXT_ENCODER},
    {"base_model_model_", PART_COUNT}, {"text_model_", PART_COUNT},
};

// Older diffusers named a layer after its attention processor.
static const struct {
    const char *ours, *older;
} OLDER_ENDINGS[] = {
    {"to_out_0", "to_out"}, {"q_proj", "to_q"}, {"k_proj", "to_k"}, {"v_proj", "to_v"}, {"out_proj", "to_out"},
};
// clang-format on

static bool cut_ending(char *name, const char *ending) {
    if (!ends_with(name, ending)) return false;
    name[strlen(name) - strlen(ending)] = 0;
    return true;
}

static void flatten(char *name) {
    for (char *dot = name; (dot = strchr(dot, '.'));) *dot = '_';
}

// What follows the leaf's word, such as an adapter's name and "weight", does not matter.
static const char *find_leaf(const char *name, lora_key *key) {
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        const size_t length = strcspn(dot + 1, ".");
        for (size_t i = 0; i < COUNT_OF(LEAVES); i++) {
            if (strlen(LEAVES[i].word) != length || !starts_with(dot + 1, LEAVES[i].word)) continue;
            key->leaf = LEAVES[i].leaf;
            key->foreign_kind = LEAVES[i].foreign_kind;
            return dot;
        }
    }
    return NULL;
}

lora_key lora_split_key(const char *name) {
    lora_key key = {.leaf = LEAF_UNKNOWN};
    const char *end = find_leaf(name, &key);
    if (!end) end = starts_with(name, "lora_") ? strchr(name, '.') : strrchr(name, '.');
    if (key.leaf == LEAF_UP && ends_with(name, ".bias")) key.leaf = LEAF_UP_BIAS;
    if (key.leaf == LEAF_DOWN && ends_with(name, ".alpha")) key.leaf = LEAF_ALPHA;
    key.layer = name_weight("%.*s", (int)(end ? (size_t)(end - name) : strlen(name)), name);
    char *layer = key.layer.chars;
    flatten(layer);
    if (!cut_ending(layer, "_lora_linear_layer")) cut_ending(layer, "_lora");
    char *processor = strstr(layer, "_processor_");
    const size_t skipped = strlen("_processor");
    if (processor) memmove(processor, processor + skipped, strlen(processor + skipped) + 1);
    return key;
}

static bool put_alias(lora_names *n, part_id part, const char *alias, int weight, gesso_error *err) {
    const char *kept = arena_copy(&n->memory, alias, strlen(alias), err);
    return kept && map_put_name(&n->aliases[part], &n->memory, kept, weight, err);
}

static bool add_aliases(lora_names *n, part_id part, weight_name name, int weight, gesso_error *err) {
    if (!cut_ending(name.chars, ".weight")) return true;
    flatten(name.chars);
    char *layer = name.chars + (starts_with(name.chars, "text_model_") ? strlen("text_model_") : 0);
    if (!put_alias(n, part, layer, weight, err)) return false;
    for (size_t i = 0; i < COUNT_OF(OLDER_ENDINGS); i++)
        if (cut_ending(layer, OLDER_ENDINGS[i].ours))
            return put_alias(n, part, name_weight("%s%s", layer, OLDER_ENDINGS[i].older).chars, weight, err);
    return true;
}

bool lora_names_build(lora_names *n, const model *m, gesso_error *err) {
    *n = (lora_names){m};
    const model_part *unet = &m->parts[PART_UNET];
    name_map original = {0};
    bool ok = !unet->present || name_map_build(&original, PART_UNET, unet->tensors, CANONICAL, err);
    for (part_id id = 0; id <= PART_UNET; id++) {
        const weight_set *set = &m->parts[id].weights;
        for (int i = 0; ok && i < set->count; i++)
            ok = add_aliases(n, id, name_weight("%s", set->items[i].name), i, err) &&
                 (id != PART_UNET || add_aliases(n, id, name_map_apply(&original, set->items[i].name), i, err));
    }
    name_map_free(&original);
    return ok;
}

static bool is_skipped_text_layer(const model *m, part_id part, const char *layer) {
    if (!starts_with(layer, "encoder_layers_")) return same_string(layer, "text_projection");
    return model_can_spare(m, part, name_weight(CLIP_LAYER_PREFIX "%s", layer + strlen("encoder_layers_")).chars);
}

lora_target lora_find_layer(const lora_names *n, const char *layer) {
    const model *m = n->model;
    lora_target t = {PART_COUNT};
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++) {
        if (!starts_with(layer, PREFIXES[i].prefix)) continue;
        layer += strlen(PREFIXES[i].prefix);
        if (t.part == PART_COUNT) t.part = PREFIXES[i].part;
    }
    if (t.part == PART_COUNT) t.part = starts_with(layer, "encoder_layers_") ? PART_TEXT_ENCODER : PART_UNET;
    t.weight = map_get_name(&n->aliases[t.part], layer);
    if (t.weight != MAP_ABSENT) return t;
    if (m->parts[t.part].present)
        t.idle = is_text_encoder(t.part) && is_skipped_text_layer(m, t.part, layer);
    else
        t.idle = t.part == PART_UNET || m->family->encoders[t.part].prefix;
    return t;
}

void lora_names_free(lora_names *n) {
    arena_free(&n->memory);
}
