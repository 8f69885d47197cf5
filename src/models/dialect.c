#include "models/dialect.h"

#include "base/text.h"

#include <stdio.h>

static const struct {
    const char *old, *new;
} VAE_ATTENTION[] = {
    {".query.", ".to_q."},
    {".key.", ".to_k."},
    {".value.", ".to_v."},
    {".proj_attn.", ".to_out.0."},
};

weight_name canonical_name(part_id part, const char *name) {
    weight_name out;
    const bool bare_text_model = part == PART_TEXT_ENCODER && !starts_with(name, "text_");
    snprintf(out.chars, sizeof out.chars, "%s%s", bare_text_model ? "text_model." : "", name);
    for (size_t i = 0; is_vae(part) && i < COUNT_OF(VAE_ATTENTION); i++) {
        const char *found = strstr(name, VAE_ATTENTION[i].old);
        if (found)
            snprintf(out.chars, sizeof out.chars, "%.*s%s%s", (int)(found - name), name, VAE_ATTENTION[i].new,
                     found + strlen(VAE_ATTENTION[i].old));
    }
    return out;
}

bool translate_names(part_id part, const checkpoint *from, checkpoint *to, gesso_error *err) {
    for (const named_tensor *t = from->tensors; t < from->tensors + from->count; t++)
        if (!checkpoint_add(to, canonical_name(part, t->name).chars, &t->view, err)) return false;
    return true;
}

bool is_spare_weight(part_id part, const char *name) {
    switch (part) {
    case PART_TEXT_ENCODER: return ends_with(name, ".position_ids");
    case PART_VAE_ENCODER: return starts_with(name, "decoder.") || starts_with(name, "post_quant_conv.");
    case PART_VAE_DECODER: return starts_with(name, "encoder.") || starts_with(name, "quant_conv.");
    default: return false;
    }
}
