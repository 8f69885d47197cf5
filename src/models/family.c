#include "models/family.h"

#include "base/text.h"

#define SD_BETAS .beta_start = 0.00085, .beta_end = 0.012

const family FAMILIES[FAMILY_COUNT] = {
    [FAMILY_SD1] = {"sd1", "SD 1.x", "StableDiffusionPipeline", "StableDiffusionInpaintPipeline",
                    "{\"requires_safety_checker\": false}", .encoders = {{"cond_stage_model.transformer."}},
                    .clip_skip = 1, .heads = 8, .side = 512, .pixels_per_cell = 8, .latent_scale = 0.18215, SD_BETAS,
                    .prediction = "epsilon"},
    [FAMILY_SD2] = {"sd2", "SD 2.x", "StableDiffusionPipeline", "StableDiffusionInpaintPipeline",
                    "{\"requires_safety_checker\": false}", .encoders = {{"cond_stage_model.model.", true}},
                    .clip_skip = 2, .absent_layers = 1, .head_width = 64, .side = 512, .v_side = 768,
                    .pixels_per_cell = 8, .latent_scale = 0.18215, SD_BETAS},
    [FAMILY_SDXL] = {"sdxl", "SDXL", "StableDiffusionXLPipeline", "StableDiffusionXLInpaintPipeline",
                     "{\"force_zeros_for_empty_prompt\": true}",
                     .encoders = {{"conditioner.embedders.0.transformer."}, {"conditioner.embedders.1.model.", true}},
                     .clip_skip = 2, .raw_states = true, .time_id_count = 6,
                     .time_ids = {ID_HEIGHT, ID_WIDTH, ID_CROP, ID_CROP, ID_HEIGHT, ID_WIDTH}, .head_width = 64,
                     .side = 1024, .pixels_per_cell = 8, .latent_scale = 0.13025, SD_BETAS, .prediction = "epsilon"},
    [FAMILY_REFINER] = {"sdxl-refiner", "SDXL refiner", "StableDiffusionXLImg2ImgPipeline",
                        "StableDiffusionXLInpaintPipeline",
                        "{\"force_zeros_for_empty_prompt\": false, \"requires_aesthetics_score\": true}",
                        .encoders = {[PART_TEXT_ENCODER_2] = {"conditioner.embedders.0.model.", true}}, .clip_skip = 2,
                        .raw_states = true, .time_id_count = 5,
                        .time_ids = {ID_HEIGHT, ID_WIDTH, ID_CROP, ID_CROP, ID_AESTHETIC_SCORE}, .head_width = 64,
                        .side = 1024, .pixels_per_cell = 8, .latent_scale = 0.13025, SD_BETAS, .prediction = "epsilon"},
    [FAMILY_UPSCALER] = {"x4-upscaler", "x4 upscaler", "StableDiffusionUpscalePipeline",
                         "StableDiffusionUpscalePipeline", "{\"max_noise_level\": 350}",
                         .encoders = {{"cond_stage_model.model.", true}}, .clip_skip = 2, .absent_layers = 1,
                         .upscales = true, .heads = 8, .side = 512, .pixels_per_cell = 4, .latent_scale = 0.08333,
                         .beta_start = 0.0001, .beta_end = 0.02, .prediction = "v_prediction"},
};

const family *family_named(const char *name) {
    for (const family *f = FAMILIES; f < FAMILIES + FAMILY_COUNT; f++)
        if (same_string(f->name, name)) return f;
    return NULL;
}

const family *family_of_text_width(int64_t width) {
    switch (width) {
    case CLIP_L_WIDTH: return &FAMILIES[FAMILY_SD1];
    case OPEN_CLIP_H_WIDTH: return &FAMILIES[FAMILY_SD2];
    case OPEN_CLIP_G_WIDTH: return &FAMILIES[FAMILY_REFINER];
    case CLIP_L_WIDTH + OPEN_CLIP_G_WIDTH: return &FAMILIES[FAMILY_SDXL];
    default: return NULL;
    }
}

// The refiner's context and pooled text come from one encoder, and so are equally wide.
static bool is_refiner(const json_t *unet, const json_t *second_text) {
    const int64_t context = int_at(unet, "cross_attention_dim"), id_width = int_at(unet, "addition_time_embed_dim");
    if (json_object_size(second_text)) return context == int_at(second_text, "hidden_size");
    return int_at(unet, "projection_class_embeddings_input_dim") - context ==
           FAMILIES[FAMILY_REFINER].time_id_count * (id_width ? id_width : TIME_ID_WIDTH);
}

static int detect(const json_t *unet, const json_t *text, const json_t *second_text) {
    const bool gelu = same_string(string_at(text, "hidden_act"), "gelu");
    if (!json_object_size(unet) && json_object_size(second_text)) return FAMILY_SDXL;
    if (!json_object_size(unet)) return gelu ? FAMILY_SD2 : FAMILY_SD1;
    if (*string_at(unet, "addition_embed_type")) return is_refiner(unet, second_text) ? FAMILY_REFINER : FAMILY_SDXL;
    if (int_at(unet, "num_class_embeds")) return FAMILY_UPSCALER;
    const bool like_sd2 = json_is_true(json_object_get(unet, "use_linear_projection")) ||
                          int_at(unet, "cross_attention_dim") == OPEN_CLIP_H_WIDTH;
    return like_sd2 && (gelu || !json_object_size(text)) ? FAMILY_SD2 : FAMILY_SD1;
}

const family *family_detect(const document_set *documents, const family *asked, gesso_error *err) {
    const part_id denoiser = documents_find(documents, PARTS[PART_UNET].config) ? PART_UNET : PART_CONTROLNET;
    json_t *unet = documents_parse(documents, PARTS[denoiser].config, err);
    json_t *text = unet ? documents_parse(documents, PARTS[PART_TEXT_ENCODER].config, err) : NULL;
    json_t *second_text = text ? documents_parse(documents, PARTS[PART_TEXT_ENCODER_2].config, err) : NULL;
    const family *found = second_text ? &FAMILIES[detect(unet, text, second_text)] : NULL;
    const bool has_unet = json_object_size(unet);
    json_decref(unet);
    json_decref(text);
    json_decref(second_text);
    if (!found || !asked) return found;
    if (!has_unet || (!asked->time_id_count == !found->time_id_count && asked->upscales == found->upscales))
        return asked;
    error_set(err, GESSO_INVALID_ARGUMENT, "it cannot be of the family %s: its UNet takes the inputs of %s",
              asked->name, found->name);
    return NULL;
}

// Of SD 2's models, only those for plain text to image come in both kinds.
bool family_leaves_prediction_open(const family *f, const json_t *unet) {
    return !f->prediction && int_at(unet, "in_channels") == int_at(unet, "out_channels");
}

json_t *family_index(const family *f, bool inpainting) {
    // Diffusers loads an inpainting folder only if it states a version. This is the first with every class of ours.
    json_t *index = json_pack("{s:s, s:s}", "_class_name", inpainting ? f->inpainting_pipeline : f->pipeline,
                              "_diffusers_version", "0.19.0");
    if (json_object_update_new(index, json_literal(f->index_settings)) == 0) return index;
    json_decref(index);
    return NULL;
}

json_t *family_scheduler(const family *f) {
    return json_pack("{s:s, s:s, s:f, s:f, s:i, s:s, s:i, s:b, s:b, s:b, s:s}", "_class_name", "PNDMScheduler",
                     "beta_schedule", "scaled_linear", "beta_start", f->beta_start, "beta_end", f->beta_end,
                     "num_train_timesteps", 1000, "prediction_type", f->prediction ? f->prediction : "epsilon",
                     "steps_offset", 1, "skip_prk_steps", true, "set_alpha_to_one", false, "clip_sample", false,
                     "timestep_spacing", "leading");
}

json_t *family_low_res_scheduler(const family *f) {
    return json_pack("{s:s, s:s, s:f, s:f, s:i}", "_class_name", "DDPMScheduler", "beta_schedule", "scaled_linear",
                     "beta_start", f->beta_start, "beta_end", f->beta_end, "num_train_timesteps", 1000);
}
