#include "models/sources/dialect.h"

#include "base/text.h"

#define ATTENTION ".attentions.0."

static const struct {
    const char *old, *new;
} VAE_ATTENTION[] = {
    {"query.", "to_q."}, {"key.", "to_k."}, {"value.", "to_v."}, {"proj_attn.", "to_out.0."}, {"norm.", "group_norm."},
    {"q.", "to_q."},     {"k.", "to_k."},   {"v.", "to_v."},     {"proj_out.", "to_out.0."},
};

weight_name canonical_name(part_id part, const char *name) {
    if (is_text_encoder(part) && !starts_with(name, "text_")) return name_weight("text_model.%s", name);
    const char *attention = is_vae(part) ? strstr(name, ATTENTION) : NULL;
    for (size_t i = 0; attention && i < COUNT_OF(VAE_ATTENTION); i++) {
        const char *leaf = attention + strlen(ATTENTION);
        if (starts_with(leaf, VAE_ATTENTION[i].old))
            return name_weight("%.*s%s%s", (int)(leaf - name), name, VAE_ATTENTION[i].new,
                               leaf + strlen(VAE_ATTENTION[i].old));
    }
    return name_weight("%s", name);
}

static bool add_text_weight(checkpoint *to, const char *name, const tensor_view *view, gesso_error *err) {
    // The matrix is square in the published models, so only its name tells which way round it is.
    if (ends_with(name, "text_projection") && view->type.shape.rank == 2) {
        tensor_view turned;
        return tensor_transposed(&turned, view, &to->memory, err) &&
               checkpoint_add(to, "text_projection.weight", &turned, err);
    }
    const char *fused = strstr(name, "self_attn.in_proj");
    const int64_t rows = extent(view, 0) / 3;
    if (!fused || !rows || extent(view, 0) % 3) return checkpoint_add(to, name, view, err);
    for (int i = 0; i < 3; i++) {
        const tensor_view third = tensor_rows(view, i * rows, rows);
        const weight_name split = name_weight("%.*sself_attn.%c_proj.%s", (int)(fused - name), name, "qkv"[i],
                                              ends_with(name, "bias") ? "bias" : "weight");
        if (!checkpoint_add(to, split.chars, &third, err)) return false;
    }
    return true;
}

bool translate_name(const name_map *names, part_id part, const char *name, const tensor_view *view, checkpoint *to,
                    gesso_error *err) {
    const weight_name canonical = canonical_name(part, name_map_apply(names, name).chars);
    if (is_text_encoder(part)) return add_text_weight(to, canonical.chars, view, err);
    return checkpoint_add(to, canonical.chars, view, err);
}

bool translate_names(part_id part, const checkpoint *from, checkpoint *to, gesso_error *err) {
    name_map names;
    bool ok = name_map_build(&names, part, from, ORIGINAL, err);
    for (int i = 0; ok && i < from->count; i++)
        ok = translate_name(&names, part, from->tensors[i].name, &from->tensors[i].view, to, err);
    name_map_free(&names);
    return ok;
}

bool is_spare_weight(part_id part, const char *name) {
    if (is_text_encoder(part))
        return ends_with(name, ".position_ids") || ends_with(name, "logit_scale") || ends_with(name, "attn_mask") ||
               ends_with(name, "text_projection.weight");
    if (is_vae(part) && (starts_with(name, "loss.") || starts_with(name, "model_ema."))) return true;
    if (part == PART_VAE_ENCODER) return starts_with(name, "decoder.") || starts_with(name, "post_quant_conv.");
    return part == PART_VAE_DECODER && (starts_with(name, "encoder.") || starts_with(name, "quant_conv."));
}
