#include "models/sources/classify.h"

#include "base/text.h"
#include "models/config.h"
#include "models/networks/taesd.h"

#define ADD_ON "It changes a model and does nothing alone; give -m the checkpoint that it was made for"
#define WHOLE_CONTROL "Use a whole ControlNet in its place"
#define LORA                                                                                                           \
    "It changes a model and does nothing alone; give -m the checkpoint that it was made for, and this to --lora"
#define EMBEDDING                                                                                                      \
    "It does nothing alone; give -m the checkpoint that it was made for, and its folder to --embedding-dir"
#define FOREIGN "gesso runs Stable Diffusion 1, 2 and XL"

// A file is of the first kind of which a name holds one of the marks.
static const struct {
    const char *kind, *title, *advice;
    const char *marks[8];
    bool beside_unet; // a file that also holds a whole UNet is still this
} KINDS[] = {
    {"lora", "a LoRA", LORA, {"lora_down.", "lora_A.", "lora.down.", "lora_unet_", "lora_te", ".hada_w1", ".lokr_w1"}},
    {"other", "a Control-LoRA", WHOLE_CONTROL, {"lora_controlnet"}},
    {"other", "a ControlNet-LLLite", WHOLE_CONTROL, {"lllite_unet"}},
    {"other", "a T2I-Adapter", WHOLE_CONTROL, {"adapter.body.", "body.0.block1."}},
    {"other", "a union ControlNet", "Use a ControlNet for one kind of hint", {"control_add_embedding."}},
    {"controlnet", "a ControlNet's differences from a UNet", WHOLE_CONTROL, {"difference"}},
    {"controlnet", "a ControlNet", NULL, {"input_hint_block.", "controlnet_cond_embedding."}},
    {"embedding", "a textual inversion embedding", EMBEDDING, {"emb_params", "string_to_param"}},
    {"other", "an IP-Adapter", ADD_ON, {"ip_adapter.", ".to_k_ip."}},
    {"other", "a motion module", FOREIGN, {"motion_modules."}},
    {"other", "a FLUX model", FOREIGN, {"double_blocks.", "single_transformer_blocks."}, true},
    {"other", "a Stable Diffusion 3 model", FOREIGN, {"joint_blocks."}, true},
    {"other", "a Stable Video Diffusion model", FOREIGN, {".time_stack."}, true},
    {"other", "a Stable unCLIP model", "It needs an image encoder, which gesso lacks", {"noise_augmentor."}, true},
    {"other",
     "a model in scaled fp8",
     "gesso runs Stable Diffusion in plain fp8, without such scales; use a file of that kind, or in fp16",
     {".scale_weight", ".weight_scale"},
     true},
    {"other", "an ESRGAN upscaler", FOREIGN, {".rdb1.", ".RDB1."}},
};

static bool has_mark(const checkpoint *file, const char *const *marks) {
    for (; *marks; marks++)
        if (find_weight_like(file, *marks, "")) return true;
    return false;
}

// A LoRA's first factor, like a whole weight, is as wide as the layer's input.
static const family *family_of_keys(const checkpoint *file) {
    for (const named_tensor *t = file->tensors; t < file->tensors + file->count; t++) {
        const bool of_keys = strstr(t->name, "attn2") && strstr(t->name, "to_k");
        if (of_keys && t->view.type.shape.rank == 2 &&
            (ends_with(t->name, "to_k.weight") || strstr(t->name, "down.weight") || strstr(t->name, "lora_A") ||
             ends_with(t->name, "_b")))
            return family_of_text_width(extent(&t->view, 1));
    }
    return NULL;
}

// An embedding may also be one tensor under its token's name, or one for each of SDXL's encoders.
static const family *family_of_vectors(const checkpoint *file) {
    if (find_weight(file, "clip_g") && find_weight(file, "clip_l")) return &FAMILIES[FAMILY_SDXL];
    const named_tensor *t = file->count == 1 ? file->tensors : find_weight_like(file, "string_to_param", "");
    if (!t) t = checkpoint_find(file, "emb_params");
    return t && t->view.type.shape.rank <= 2 ? family_of_text_width(extent(&t->view, -1)) : NULL;
}

static file_role role_of_model(const checkpoint *file, const file_layout *l) {
    const bool text = l->prefixes[PART_TEXT_ENCODER] || l->prefixes[PART_TEXT_ENCODER_2];
    const bool unet = l->prefixes[PART_UNET], vae = l->prefixes[PART_VAE_ENCODER];
    if (text + unet + vae > 1) return (file_role){"checkpoint", "a checkpoint"};
    if (unet) return (file_role){"unet", "a UNet"};
    if (vae) return (file_role){"vae", "a VAE"};
    if (text) return (file_role){"text_encoder", "a text encoder"};
    if (has_taesd_decoder(file)) return (file_role){"taesd", "a tiny autoencoder"};
    if (find_weight(file, "0.weight") && find_weight(file, "1.conv.4.weight"))
        return (file_role){"other", "the encoder of a tiny autoencoder", "Give --taesd the decoder's file"};
    return (file_role){"other", "a weight file with no UNet, text encoder or VAE", FOREIGN};
}

file_role classify(const checkpoint *file) {
    const file_layout l = find_components(file);
    const bool whole_unet = l.prefixes[PART_UNET] && (find_weight(file, "%sout.2.weight", l.prefixes[PART_UNET]) ||
                                                      find_weight(file, "%sconv_out.weight", l.prefixes[PART_UNET]));
    const family *of_vectors = family_of_vectors(file);
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        if (whole_unet && !KINDS[i].beside_unet) continue;
        const bool embedding = same_string(KINDS[i].kind, "embedding");
        if (!has_mark(file, KINDS[i].marks) && !(embedding && of_vectors)) continue;
        const family *made_for = NULL;
        if (!KINDS[i].beside_unet) made_for = embedding ? of_vectors : family_of_keys(file);
        return (file_role){KINDS[i].kind, KINDS[i].title, KINDS[i].advice, made_for};
    }
    return role_of_model(file, &l);
}

bool refuse_role(const file_role *r, gesso_error *err) {
    return FAIL(err, GESSO_UNSUPPORTED, "this is %s%s%s, not a model that gesso can open. %s", r->title,
                r->made_for ? " for " : "", r->made_for ? r->made_for->title : "", r->advice);
}
