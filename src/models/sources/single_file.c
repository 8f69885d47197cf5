#include "models/sources/single_file.h"

#include "base/text.h"
#include "models/networks/taesd.h"
#include "models/sources/classify.h"
#include "models/sources/infer.h"
#include "models/sources/stowed.h"

enum { INPAINTING_CHANNELS = 9 };

static json_t *infer_config(const checkpoint *tensors, const file_layout *l, part_id id) {
    if (is_text_encoder(id)) return infer_text_encoder(tensors, id, l->open_clip[id]);
    if (is_vae(id)) return infer_vae(tensors);
    return is_controlnet(id) ? infer_controlnet(tensors) : infer_unet(tensors);
}

static bool read_components(model_source *s, const source_options *o, gesso_error *err) {
    const checkpoint *file = &s->stored[0];
    const file_layout layout = find_components(file);
    s->clues.has_ema = layout.has_ema;
    for (const named_tensor *t = file->tensors; t < file->tensors + file->count; t++)
        if (is_stray(&layout, t->name) && !s->stray_count++) s->first_stray = t->name;
    for (part_id id = 0; id < PART_COUNT; id++) {
        if (!layout.prefixes[id]) continue;
        checkpoint *tensors = &s->tensors[id];
        if (!read_component(file, &layout, id, o->ema, tensors, err)) return false;
        if (!documents_update(&s->made, PARTS[id].config, infer_config(tensors, &layout, id), err)) return false;
    }
    return true;
}

static json_t *count_heads(const family *f, const json_t *unet) {
    if (f->heads) return json_integer(f->heads);
    const json_t *channels = json_object_get(unet, "block_out_channels");
    json_t *heads = json_array();
    for (size_t i = 0; i < json_array_size(channels); i++)
        json_push(&heads, json_integer(max64(json_integer_value(json_array_get(channels, i)) / f->head_width, 1)));
    return heads;
}

// What the pooled text leaves of the added embedding's input is shared among the time ids.
static json_t *time_id_width(const model_source *s, const json_t *unet) {
    const int count = s->clues.family->time_id_count;
    const int pooled = weight_size(find_weight(&s->tensors[PART_TEXT_ENCODER_2], "text_projection.weight"), 0);
    if (!count) return json_null();
    return json_integer(pooled ? (int_at(unet, "projection_class_embeddings_input_dim") - pooled) / count
                               : TIME_ID_WIDTH);
}

static bool complete_unet(model_source *s, const json_t *unet, gesso_error *err) {
    const family *f = s->clues.family;
    const bool inpainting = int_at(unet, "in_channels") == INPAINTING_CHANNELS;
    s->clues.prediction_unknown = family_leaves_prediction_open(f, unet);
    s->clues.size_unknown = true;
    if (int_at(unet, "time_cond_proj_dim")) s->clues.preset = &PRESETS[PRESET_LCM];
    return documents_update(&s->made, PARTS[PART_UNET].config,
                            json_pack("{s:o, s:o, s:i}", "attention_head_dim", count_heads(f, unet),
                                      "addition_time_embed_dim", time_id_width(s, unet), "sample_size",
                                      f->side / f->pixels_per_cell),
                            err) &&
           documents_update(&s->made, INDEX_DOCUMENT, family_index(f, inpainting), err) &&
           documents_update(&s->made, SCHEDULER_DOCUMENT, family_scheduler(f), err) &&
           (!f->upscales || documents_update(&s->made, LOW_RES_DOCUMENT, family_low_res_scheduler(f), err));
}

static bool complete_controlnet(model_source *s, gesso_error *err) {
    const char *name = PARTS[PART_CONTROLNET].config;
    json_t *own = documents_parse(&s->made, name, err);
    const bool ok =
        own && documents_amend(&s->made, name,
                               json_pack("{s:o, s:o}", "attention_head_dim", count_heads(s->clues.family, own),
                                         "addition_time_embed_dim", time_id_width(s, own)),
                               err);
    json_decref(own);
    return ok;
}

static bool complete_text_encoder(model_source *s, part_id id, gesso_error *err) {
    if (!documents_find(&s->made, PARTS[id].config) || !s->clues.family->encoders[id].open_clip) return true;
    return documents_update(&s->made, PARTS[id].config, json_pack("{s:s}", "hidden_act", "gelu"), err);
}

// Adds what the family tells and the shapes do not.
static bool complete_documents(model_source *s, gesso_error *err) {
    json_t *unet = documents_parse(&s->made, PARTS[PART_UNET].config, err);
    const bool ok = unet && (!json_object_size(unet) || complete_unet(s, unet, err));
    json_decref(unet);
    if (!ok) return false;
    const family *f = s->clues.family;
    // The latents' scale comes with a UNet: a VAE on its own looks the same in every family.
    json_t *vae = json_pack("{s:i}", "sample_size", f->side);
    if (documents_find(&s->made, PARTS[PART_UNET].config)) json_put(&vae, "scaling_factor", json_real(f->latent_scale));
    return documents_amend(&s->made, PARTS[PART_VAE_DECODER].config, vae, err) && complete_controlnet(s, err) &&
           complete_text_encoder(s, PART_TEXT_ENCODER, err) && complete_text_encoder(s, PART_TEXT_ENCODER_2, err);
}

// Tensors with no elements mark a schedule, and Stability's model specification has notes for the same purpose.
static bool read_markers(model_source *s, gesso_error *err) {
    const checkpoint *file = &s->stored[0];
    if (find_weight_like(file, "edm_vpred.", "") || find_weight(file, "edm_mean"))
        return FAIL(err, GESSO_UNSUPPORTED, "it is marked as trained on EDM's noise schedule, which gesso lacks");
    const char *architecture = checkpoint_note(file, "modelspec.architecture");
    const char *stated = checkpoint_note(file, "modelspec.prediction_type");
    if (architecture && strstr(architecture, "turbo")) s->clues.preset = preset_in_name("turbo", s->clues.family);
    if (stated && (same_string(stated, "v") || same_string(stated, "epsilon"))) {
        s->clues.prediction = *stated == 'v' ? "v_prediction" : "epsilon";
        s->clues.evidence = "its metadata";
    }
    if (find_weight(file, "v_pred")) {
        s->clues.prediction = "v_prediction";
        s->clues.evidence = "its v_pred marker";
    }
    // PNDM cannot start from pure noise.
    return !find_weight(file, "ztsnr") ||
           documents_amend(&s->made, SCHEDULER_DOCUMENT,
                           json_pack("{s:s, s:b, s:s}", "_class_name", "EulerDiscreteScheduler",
                                     "rescale_betas_zero_snr", true, "timestep_spacing", "trailing"),
                           err);
}

static bool describe_taesd(model_source *s, gesso_error *err) {
    checkpoint *tensors = &s->tensors[component_of(PART_VAE_DECODER)];
    s->is_taesd = true;
    return taesd_read_file(&s->stored[0], tensors, err) &&
           documents_update(&s->made, PARTS[PART_VAE_DECODER].config, infer_taesd(tensors), err);
}

static bool describe(model_source *s, const source_options *o, gesso_error *err) {
    const checkpoint *file = &s->stored[0];
    const file_role role = classify(file);
    if (role.advice) return refuse_role(&role, err);
    s->kind = role.kind;
    if (same_string(role.kind, "taesd")) return describe_taesd(s, err);
    if (!read_components(s, o, err)) return false;
    s->clues.family = family_detect(&s->made, o->family ? o->family : stowed_family(file), err);
    if (!s->clues.family || !complete_documents(s, err) || !read_markers(s, err)) return false;
    if (!stowed_family(file)) return true;
    s->clues.preset = NULL; // what was stowed says it all
    s->clues.prediction_unknown = s->clues.size_unknown = false;
    return unstow_documents(file, &s->made, err);
}

bool single_file_open(model_source *s, const source_options *o, gesso_error *err) {
    const char *path = s->files.root.chars;
    if (!checkpoint_read(&s->stored[0], s->file, path, err)) return false;
    if (!describe(s, o, err)) return FAIL_WITHIN(err, "%s", path);
    for (document *d = s->made.items; d < s->made.items + s->made.count; d++)
        if (!(d->path = arena_format(&s->made.memory, err, "%s (as its weights give %s)", path, d->name))) return false;
    return true;
}
