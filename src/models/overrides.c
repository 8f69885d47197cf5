#include "models/overrides.h"

#include "base/text.h"
#include "models/networks/taesd.h"
#include "models/original_config.h"

static bool amend_unet(model *m, json_t *changes, gesso_error *err) {
    return documents_amend(&m->documents, PARTS[PART_UNET].config, changes, err);
}

static bool set_side(model *m, int side, gesso_error *err) {
    json_t *vae = documents_parse(&m->documents, PARTS[PART_VAE_DECODER].config, err);
    if (!vae) return false;
    const size_t levels = json_array_size(json_object_get(vae, "block_out_channels"));
    json_decref(vae);
    const int cell = levels && levels <= MAX_LEVELS ? 1 << (levels - 1) : m->family->pixels_per_cell;
    if (side < cell || side > MAX_PICTURE_SIDE || side % cell)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "the native size must be a multiple of %d, up to %d", cell,
                    MAX_PICTURE_SIDE);
    m->size_unknown = false;
    return amend_unet(m, json_pack("{s:i}", "sample_size", side / cell), err) &&
           documents_amend(&m->documents, PARTS[PART_VAE_DECODER].config, json_pack("{s:i}", "sample_size", side), err);
}

bool set_prediction(model *m, const char *prediction, const char *evidence, gesso_error *err) {
    m->prediction_unknown = false;
    if (!(m->prediction_evidence = arena_format(&m->memory, err, "%s", evidence))) return false;
    // SD 2's v models are the larger ones, and 2.1's attention scores overflow in tools that keep them in fp16.
    const bool larger = m->family->v_side && same_string(prediction, "v_prediction");
    if (larger && is_single_file(&m->source) && !amend_unet(m, json_pack("{s:b}", "upcast_attention", true), err))
        return false;
    if (larger && m->size_unknown && !set_side(m, m->family->v_side, err)) return false;
    return documents_amend(&m->documents, SCHEDULER_DOCUMENT, json_pack("{s:s}", "prediction_type", prediction), err);
}

// The latents' scale belongs to the UNet's training, and a VAE in a single file does not state one.
static bool keep_latent_scale(model *m, const json_t *own, const json_t *other, gesso_error *err) {
    const json_t *stated = json_object_get(own, "scaling_factor"), *brought = json_object_get(other, "scaling_factor");
    const double scale = json_is_number(stated) ? json_number_value(stated) : m->family->latent_scale;
    if (is_single_file(&m->vae_source) || !json_is_number(brought))
        return documents_update(&m->documents, PARTS[PART_VAE_DECODER].config,
                                json_pack("{s:f}", "scaling_factor", scale), err);
    if ((float)json_number_value(brought) != (float)scale)
        report(m->source.observer, GESSO_LOG_WARNING,
               "%s scales latents by %g, but %s was trained with %g; it may be a VAE for another family",
               m->vae_source.name, json_number_value(brought), m->source.name, scale);
    return true;
}

static bool check_enlargement(const model *m, const json_t *own, const json_t *other, gesso_error *err) {
    const int own_levels = (int)min64((int64_t)json_array_size(json_object_get(own, "block_out_channels")), MAX_LEVELS);
    const int levels =
        (int)clamp64((int64_t)json_array_size(json_object_get(other, "block_out_channels")), 1, MAX_LEVELS);
    const int needed = own_levels ? 1 << (own_levels - 1) : m->family->pixels_per_cell;
    return 1 << (levels - 1) == needed ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "the VAE %s enlarges latents %d times, but %s (%s) needs one that does %d",
                m->vae_source.name, 1 << (levels - 1), m->source.name, m->family->title, needed);
}

// It cannot encode, and takes latents of another scale.
static bool refuse_taesd_as_vae(const model *m, gesso_error *err) {
    if (!documents_find(&m->documents, PARTS[PART_UNET].config)) return true;
    json_t *vae = documents_parse(&m->documents, PARTS[PART_VAE_DECODER].config, err);
    const bool ok = vae && (!is_taesd_config(vae) ||
                            FAIL(err, GESSO_UNSUPPORTED,
                                 "%s holds a tiny autoencoder, which goes to --taesd; give --vae a full one",
                                 m->parts[PART_VAE_DECODER].source->name));
    json_decref(vae);
    return ok;
}

static bool fit_other_vae(model *m, gesso_error *err) {
    const char *name = PARTS[PART_VAE_DECODER].config;
    if (!*m->vae_source.name || !documents_find(&m->documents, PARTS[PART_UNET].config)) return true;
    document_set replaced = {0};
    json_t *own = source_copy_document(&m->source, name, &replaced, err) ? documents_parse(&replaced, name, err) : NULL;
    json_t *other = own ? documents_parse(&m->documents, name, err) : NULL;
    const bool ok = other && check_enlargement(m, own, other, err) && keep_latent_scale(m, own, other, err);
    json_decref(own);
    json_decref(other);
    documents_free(&replaced);
    return ok;
}

static bool apply_preset(model *m, const preset *p, gesso_error *err) {
    if (!p) return true;
    return documents_amend(&m->documents, SCHEDULER_DOCUMENT, json_literal(p->scheduler), err) &&
           (!p->side || set_side(m, p->side, err));
}

static void hint_at_preset(const model *m) {
    const preset *p = preset_in_name(m->source.name, m->family);
    if (p && m->source.clues.size_unknown && documents_find(&m->documents, SCHEDULER_DOCUMENT))
        report(m->source.observer, GESSO_LOG_NOTE,
               "%s: a single file does not say whether it was distilled; if its name is right, add --family %s",
               m->source.name, p->name);
}

static bool choose_prediction(model *m, const model_options *o, const preset *p, const original_config *original,
                              gesso_error *err) {
    const source_clues *clues = &m->source.clues;
    if (o->prediction) return set_prediction(m, o->prediction, "as asked", err);
    if (p && p->family) return set_prediction(m, "epsilon", "from its preset", err);
    if (original->prediction)
        return set_prediction(m, original->prediction, name_weight("from %s", original->name).chars, err);
    return !clues->prediction ||
           set_prediction(m, clues->prediction, name_weight("from %s", clues->evidence).chars, err);
}

bool apply_overrides(model *m, const model_options *o, const preset *asked, int *clip_skip, gesso_error *err) {
    const source_clues *clues = &m->source.clues;
    const preset *p = asked ? asked : clues->preset;
    m->prediction_unknown = clues->prediction_unknown && (!o->part || same_string(o->part, PARTS[PART_UNET].name));
    m->size_unknown = clues->size_unknown;
    if (o->ema && !clues->has_ema)
        report(o->observer, GESSO_LOG_WARNING, "%s has no second set of EMA weights, so its only ones are used",
               m->source.name);
    if (!p) hint_at_preset(m);
    if (o->in_channels < 0) return FAIL(err, GESSO_INVALID_ARGUMENT, "the number of input channels is negative");
    original_config original = {0};
    if (!refuse_taesd_as_vae(m, err) || !fit_other_vae(m, err) || !apply_original_config(m, o, &original, err))
        return false;
    if (!*clip_skip) *clip_skip = original.clip_skip;
    return apply_preset(m, p, err) && (!o->native_size || set_side(m, o->native_size, err)) &&
           (!o->in_channels || amend_unet(m, json_pack("{s:i}", "in_channels", o->in_channels), err)) &&
           choose_prediction(m, o, p, &original, err);
}
