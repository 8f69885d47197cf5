#include "models/sources/components.h"

#include "base/text.h"
#include "models/config.h"
#include "models/family.h"
#include "models/sources/dialect.h"

#define EMA_PREFIX "model_ema."
#define TEXT_MARKS                                                                                                     \
    CHOICES("token_embedding.weight", "text_model.embeddings.token_embedding.weight",                                  \
            "embeddings.token_embedding.weight")

static const char *const LEFTOVERS[] = {
    EMA_PREFIX, "alphas_cumprod", "betas",     "log_one_minus_",   "posterior_",         "sqrt_",        "logvar",
    "v_pred",   "ztsnr",          "denoiser.", "low_scale_model.", "embedding_manager.", "lvlb_weights", "scale_factor",
};

// Each list ends with NULL.
static const char *const PREFIXES[PART_COUNT][8] = {
    [PART_TEXT_ENCODER] = {"cond_stage_model.model.", "cond_stage_model.transformer.", "conditioner.embedders.0.model.",
                           "conditioner.embedders.0.transformer.", "text_encoders.clip_l.transformer.", "text_encoder.",
                           ""},
    [PART_TEXT_ENCODER_2] = {"conditioner.embedders.1.model.", "conditioner.embedders.1.transformer.",
                             "cond_stage_model.1.transformer.", "text_encoders.clip_g.transformer.", "text_encoder_2."},
    [PART_UNET] = {UNET_PREFIX, "diffusion_model.", "unet.", ""},
    [PART_VAE_ENCODER] = {VAE_PREFIX, "vae.", ""},
};

part_id split_prefix(const char *name, const char **rest) {
    *rest = name;
    for (part_id id = 0; id < PART_COUNT; id++)
        for (const char *const *prefix = PREFIXES[id]; *prefix && **prefix; prefix++)
            if (starts_with(name, *prefix)) {
                *rest += strlen(*prefix);
                return id;
            }
    return PART_COUNT;
}

// The first of the prefixes under which the file has one of the marks.
static const char *find_prefix(const checkpoint *file, const char *const *prefixes, const char *const *marks) {
    for (; *prefixes; prefixes++)
        for (const char *const *mark = marks; *mark; mark++)
            if (find_weight(file, "%s%s", *prefixes, *mark)) return *prefixes;
    return NULL;
}

// The first encoder in the file is diffusers' second if it stands alone and gives pooled text, as the refiner's does.
static bool first_is_second(const checkpoint *file, const file_layout *l) {
    const char *text = l->prefixes[PART_TEXT_ENCODER], *unet = l->prefixes[PART_UNET];
    if (!text || l->prefixes[PART_TEXT_ENCODER_2]) return false;
    if (!unet)
        return weight_size(&find_weight_like(file, text, "token_embedding.weight")->view, 1) == OPEN_CLIP_G_WIDTH;
    return find_prefix(file, CHOICES(unet), CHOICES("label_emb.0.0.weight", "add_embedding.linear_1.weight")) &&
           find_weight(file, "%stoken_embedding.weight", text);
}

// LDM keeps the average of a.b.c as model_ema.abc.
static const tensor_view *find_average(const checkpoint *file, const char *name) {
    weight_name flat = name_weight(EMA_PREFIX "diffusion_model%s", name);
    char *to = flat.chars + strlen(EMA_PREFIX);
    for (const char *from = to; *from; from++)
        if (*from != '.') *to++ = *from;
    *to = 0;
    return find_weight(file, "%s", flat.chars);
}

file_layout find_components(const checkpoint *file) {
    file_layout l = {0};
    l.prefixes[PART_UNET] =
        find_prefix(file, PREFIXES[PART_UNET],
                    CHOICES("time_embed.0.weight", "input_blocks.0.0.weight", "time_embedding.linear_1.weight"));
    const char *control = l.prefixes[PART_CONTROLNET] =
        find_prefix(file, CHOICES(CONTROL_PREFIX, "controlnet.", ""),
                    CHOICES("input_hint_block.0.weight", "controlnet_cond_embedding.conv_in.weight"));
    if (control && l.prefixes[PART_UNET] && same_string(control, l.prefixes[PART_UNET])) l.prefixes[PART_UNET] = NULL;
    l.prefixes[PART_VAE_ENCODER] =
        find_prefix(file, PREFIXES[PART_VAE_ENCODER], CHOICES("decoder.conv_in.weight", "encoder.conv_in.weight"));
    for (part_id id = 0; is_text_encoder(id); id++) l.prefixes[id] = find_prefix(file, PREFIXES[id], TEXT_MARKS);
    if (first_is_second(file, &l)) {
        l.prefixes[PART_TEXT_ENCODER_2] = l.prefixes[PART_TEXT_ENCODER];
        l.prefixes[PART_TEXT_ENCODER] = NULL;
    }
    for (int i = 0; i < TEXT_ENCODERS; i++)
        l.open_clip[i] = l.prefixes[i] && find_weight(file, "%stoken_embedding.weight", l.prefixes[i]);
    l.has_ema = l.prefixes[PART_UNET] && find_average(file, "time_embed.0.weight");
    return l;
}

// The longest prefix wins, since one of them may be empty. PART_COUNT if there is none.
static part_id owner_of(const file_layout *l, const char *name) {
    part_id owner = PART_COUNT;
    for (part_id id = 0; id < PART_COUNT; id++)
        if (l->prefixes[id] && starts_with(name, l->prefixes[id]) &&
            (owner == PART_COUNT || strlen(l->prefixes[id]) > strlen(l->prefixes[owner])))
            owner = id;
    return owner;
}

bool is_leftover(const char *name) {
    for (size_t i = 0; i < COUNT_OF(LEFTOVERS); i++)
        if (starts_with(name, LEFTOVERS[i])) return true;
    return false;
}

bool is_stray(const file_layout *l, const char *name) {
    return owner_of(l, name) == PART_COUNT && !is_leftover(name);
}

bool read_component(const checkpoint *file, const file_layout *l, part_id component, bool ema, checkpoint *to,
                    gesso_error *err) {
    const bool averaged = ema && l->has_ema && component == PART_UNET;
    checkpoint own = {0};
    bool ok = true;
    for (const named_tensor *t = file->tensors; ok && t < file->tensors + file->count; t++) {
        if (owner_of(l, t->name) != component || is_leftover(t->name)) continue;
        const char *name = t->name + strlen(l->prefixes[component]);
        const tensor_view *view = averaged ? find_average(file, name) : &t->view;
        ok = view ? checkpoint_add(&own, name, view, err)
                  : FAIL(err, GESSO_BAD_FILE, "its EMA weights lack %s; leave out --ema", name);
    }
    ok = ok && translate_names(component, &own, to, err);
    checkpoint_free(&own);
    return ok;
}
