#include "models/sources/name_map.h"

#include "base/text.h"
#include "models/networks/blocks.h"
#include "models/networks/clip.h"

#include <stdlib.h>

enum { MAX_SLOTS = MAX_LEVELS * (MAX_LAYERS + 1) };

static const name_pair WHOLE[] = {{{"", ""}}, {{0}}};

static const name_pair UNET[] = {
    {{"time_embed.0.", "time_embedding.linear_1."}},
    {{"time_embed.2.", "time_embedding.linear_2."}},
    {{"time_embed.cond_proj.", "time_embedding.cond_proj."}},
    {{"label_emb.0.0.", "add_embedding.linear_1."}},
    {{"label_emb.0.2.", "add_embedding.linear_2."}},
    {{"label_emb.weight", "class_embedding.weight"}},
    {{"input_blocks.0.0.", "conv_in."}},
    {{"middle_block.1.", "mid_block.attentions.0."}},
    {{"out.0.", "conv_norm_out."}},
    {{"out.2.", "conv_out."}},
    {{0}},
};

static const name_pair UNET_RESNET[] = {
    {{"in_layers.0.", "norm1."}},
    {{"in_layers.2.", "conv1."}},
    {{"emb_layers.1.", "time_emb_proj."}},
    {{"out_layers.0.", "norm2."}},
    {{"out_layers.3.", "conv2."}},
    {{"skip_connection.", "conv_shortcut."}},
    {{0}},
};

static const name_pair VAE_HALF[] = {
    {{"mid.block_1.", "mid_block.resnets.0."}},
    {{"mid.block_2.", "mid_block.resnets.1."}},
    {{"mid.attn_1.", "mid_block.attentions.0."}},
    {{"mid.attn_1.norm.", "mid_block.attentions.0.group_norm."}},
    {{"mid.attn_1.q.", "mid_block.attentions.0.to_q."}},
    {{"mid.attn_1.k.", "mid_block.attentions.0.to_k."}},
    {{"mid.attn_1.v.", "mid_block.attentions.0.to_v."}},
    {{"mid.attn_1.proj_out.", "mid_block.attentions.0.to_out.0."}},
    {{"norm_out.", "conv_norm_out."}},
    {{0}},
};

static const name_pair VAE_RESNET[] = {{{"", ""}}, {{"nin_shortcut.", "conv_shortcut."}}, {{0}}};

static const name_pair OPEN_CLIP[] = {
    {{"token_embedding.", "text_model.embeddings.token_embedding."}},
    {{"positional_embedding", "text_model.embeddings.position_embedding.weight"}},
    {{"ln_final.", "text_model.final_layer_norm."}},
    {{0}},
};

static const name_pair OPEN_CLIP_LAYER[] = {
    {{"ln_1.", "layer_norm1."}}, {{"attn.", "self_attn."}},     {{"ln_2.", "layer_norm2."}},
    {{"mlp.c_fc.", "mlp.fc1."}}, {{"mlp.c_proj.", "mlp.fc2."}}, {{0}},
};

static void pair(name_map *m, weight_name original, weight_name canonical, const name_pair *leaves) {
    for (const name_pair *leaf = leaves; !m->failed && leaf->as[ORIGINAL]; leaf++) {
        const name_pair p = {{arena_format(&m->memory, m->err, "%s%s", original.chars, leaf->as[ORIGINAL]),
                              arena_format(&m->memory, m->err, "%s%s", canonical.chars, leaf->as[CANONICAL])}};
        m->pairs = arena_grow(&m->memory, m->pairs, m->count, sizeof p, m->err);
        m->failed = !p.as[ORIGINAL] || !p.as[CANONICAL] || !m->pairs;
        if (!m->failed) m->pairs[m->count++] = p;
    }
}

// A place in a UNet, as both sides count.
typedef struct {
    bool up;
    int slot, level, layer;
} place;

static weight_name slot_name(const place *p, const char *rest) {
    return name_weight("%s_blocks.%d.%s", p->up ? "output" : "input", p->slot, rest);
}

static weight_name level_name(const place *p, const char *list, int index, const char *rest) {
    return name_weight("%s_blocks.%d.%s.%d.%s", p->up ? "up" : "down", p->level, list, index, rest);
}

static bool has(const name_map *m, weight_name name) {
    return checkpoint_find(m->tensors, name.chars);
}

static void pair_layer(name_map *m, place *p) {
    pair(m, slot_name(p, "0."), level_name(p, "resnets", p->layer, ""), UNET_RESNET);
    pair(m, slot_name(p, "1."), level_name(p, "attentions", p->layer, ""), WHOLE);
    p->layer++;
}

static void pair_resampler(name_map *m, place *p, const char *original) {
    pair(m, slot_name(p, original), level_name(p, p->up ? "upsamplers" : "downsamplers", 0, "conv."), WHOLE);
    p->level++;
    p->layer = 0;
}

// A pruned UNet may keep its teacher's numbers, with gaps.
static void walk_slots(name_map *m, bool up) {
    static const char *const resamplers[] = {"0.op.", "1.conv.", "2.conv."};
    for (place p = {up}; p.slot < MAX_SLOTS; p.slot++) {
        if (has(m, slot_name(&p, "0.in_layers.0.weight")) || has(m, slot_name(&p, "0.out_layers.3.weight")))
            pair_layer(m, &p);
        for (size_t i = 0; i < COUNT_OF(resamplers); i++)
            if (find_weight(m->tensors, "%sweight", slot_name(&p, resamplers[i]).chars))
                pair_resampler(m, &p, resamplers[i]);
    }
}

// A downsampler has a slot of its own. An upsampler comes last in that of the layer before it.
static void walk_levels(name_map *m, bool up) {
    for (place p = {up, .slot = !up}; has(m, level_name(&p, "resnets", 0, "conv1.weight")); p.slot++) {
        for (; has(m, level_name(&p, "resnets", p.layer, "conv1.weight")); p.slot++) pair_layer(m, &p);
        const bool attends = has(m, level_name(&p, "attentions", p.layer - 1, "norm.weight"));
        const char *upsampler = attends ? "2.conv." : "1.conv.";
        if (up) p.slot--;
        pair_resampler(m, &p, up ? upsampler : "0.op.");
    }
}

static void pair_unet(name_map *m) {
    pair(m, (weight_name){""}, (weight_name){""}, UNET);
    for (int i = 0; i < 2; i++)
        pair(m, name_weight("middle_block.%d.", 2 * i), name_weight("mid_block.resnets.%d.", i), UNET_RESNET);
    void (*walk)(name_map *, bool up) = m->side == ORIGINAL ? walk_slots : walk_levels;
    walk(m, false);
    walk(m, true);
}

#define HINT "controlnet_cond_embedding."

static weight_name hint_layer_name(int index, int count) {
    if (index == 0) return name_weight(HINT "conv_in.");
    return index == count - 1 ? name_weight(HINT "conv_out.") : name_weight(HINT "blocks.%d.", index - 1);
}

// The original has an activation after each of the hint's layers, which takes a number too.
static void pair_controlnet(name_map *m) {
    int layers = 2 + count_numbered(m->tensors, HINT "blocks.", ".weight", 2 * MAX_LEVELS);
    while (layers < 2 * MAX_LEVELS && has(m, name_weight("input_hint_block.%d.weight", 2 * layers))) layers++;
    for (int i = 0; i < layers; i++)
        pair(m, name_weight("input_hint_block.%d.", 2 * i), hint_layer_name(i, layers), WHOLE);
    for (int i = 0; i < MAX_SLOTS; i++)
        pair(m, name_weight("zero_convs.%d.0.", i), name_weight("controlnet_down_blocks.%d.", i), WHOLE);
    pair(m, (weight_name){"middle_block_out.0."}, (weight_name){"controlnet_mid_block."}, WHOLE);
}

static void pair_vae_half(name_map *m, const char *half, const char *way, bool reversed) {
    const weight_name whole = name_weight("%s.", half);
    const int levels = m->side == ORIGINAL ? count_numbered(m->tensors, name_weight("%s.%s.", half, way).chars,
                                                            ".block.0.conv1.weight", MAX_LEVELS)
                                           : count_numbered(m->tensors, name_weight("%s.%s_blocks.", half, way).chars,
                                                            ".resnets.0.conv1.weight", MAX_LEVELS);
    pair(m, whole, whole, VAE_HALF);
    for (int level = 0; level < levels; level++) {
        const weight_name original = name_weight("%s.%s.%d", half, way, reversed ? levels - 1 - level : level);
        const weight_name canonical = name_weight("%s.%s_blocks.%d", half, way, level);
        pair(m, name_weight("%s.%ssample.", original.chars, way), name_weight("%s.%ssamplers.0.", canonical.chars, way),
             WHOLE);
        for (int i = 0; i <= MAX_LAYERS; i++)
            pair(m, name_weight("%s.block.%d.", original.chars, i), name_weight("%s.resnets.%d.", canonical.chars, i),
                 VAE_RESNET);
    }
}

static void pair_open_clip(name_map *m) {
    const char *original = "transformer.resblocks.", *canonical = CLIP_LAYER_PREFIX;
    const char *prefix = m->side == ORIGINAL ? original : canonical;
    int64_t layers = 0;
    for (const named_tensor *t = m->tensors->tensors; t < m->tensors->tensors + m->tensors->count; t++)
        if (starts_with(t->name, prefix))
            layers = max64(layers, min64(strtol(t->name + strlen(prefix), NULL, 10), CLIP_MAX_LAYERS - 1) + 1);
    pair(m, (weight_name){""}, (weight_name){""}, OPEN_CLIP);
    for (int i = 0; i < layers; i++)
        pair(m, name_weight("%s%d.", original, i), name_weight("%s%d.", canonical, i), OPEN_CLIP_LAYER);
}

bool name_map_build(name_map *m, part_id part, const checkpoint *tensors, naming side, gesso_error *err) {
    *m = (name_map){.tensors = tensors, .side = side, .err = err};
    if (is_text_encoder(part)) pair_open_clip(m);
    if (part == PART_UNET || is_controlnet(part)) pair_unet(m);
    if (is_controlnet(part)) pair_controlnet(m);
    if (is_vae(part)) {
        pair_vae_half(m, "encoder", "down", false);
        pair_vae_half(m, "decoder", "up", true);
    }
    return !m->failed;
}

weight_name name_map_apply(const name_map *m, const char *name) {
    const char *replacement = "";
    size_t longest = 0;
    for (const name_pair *p = m->pairs; p < m->pairs + m->count; p++) {
        const char *from = p->as[m->side];
        const size_t length = *from == *name ? strlen(from) : 0;
        if (length <= longest || strncmp(name, from, length) != 0 || (name[length] && from[length - 1] != '.'))
            continue;
        replacement = p->as[!m->side];
        longest = length;
    }
    return name_weight("%s%s", replacement, name + longest);
}

void name_map_free(name_map *m) {
    arena_free(&m->memory);
}
