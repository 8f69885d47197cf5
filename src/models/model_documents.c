#include "models/model_documents.h"

#include "base/text.h"
#include "models/control_parts.h"
#include "models/engines/engine.h"
#include "models/overrides.h"

static const char *const TOKENIZER_FILES[] = {"vocab.json",
                                              "merges.txt",
                                              "tokenizer.json",
                                              "added_tokens.json",
                                              "tokenizer_config.json",
                                              "special_tokens_map.json"};

const document *model_document(const model *m, const char *name) {
    return documents_find(&m->documents, name);
}

config model_config(const model *m, const char *name, gesso_error *err) {
    const document *d = model_document(m, name);
    return d ? config_open(d->content, d->path, err) : (config){.path = name, .err = err};
}

static bool keep_tokenizer(model *m, part_id id, gesso_error *err) {
    const char *tokenizer = PARTS[id].tokenizer;
    for (size_t i = 0; i < COUNT_OF(TOKENIZER_FILES); i++) {
        const weight_name name = name_weight("%s/%s", tokenizer, TOKENIZER_FILES[i]);
        if (ends_with(name.chars, "/tokenizer.json") &&
            model_document(m, name_weight("%s/vocab.json", tokenizer).chars))
            continue; // says the same
        if (!source_copy_document(m->parts[id].source, name.chars, &m->documents, err)) return false;
    }
    // OpenCLIP pads with token 0.
    const weight_name special = name_weight("%s/special_tokens_map.json", tokenizer);
    const bool stated =
        model_document(m, special.chars) || model_document(m, name_weight("%s/tokenizer_config.json", tokenizer).chars);
    return stated || !m->family->encoders[id].open_clip || !model_document(m, PARTS[id].config) ||
           documents_update(&m->documents, special.chars, json_pack("{s:s}", "pad_token", "!"), err);
}

static bool supply_scheduler(model *m, gesso_error *err) {
    if (model_document(m, SCHEDULER_DOCUMENT) || !model_document(m, PARTS[PART_UNET].config)) return true;
    json_t *unet = documents_parse(&m->documents, PARTS[PART_UNET].config, err);
    if (!unet) return false;
    m->source.clues.prediction_unknown = family_leaves_prediction_open(m->family, unet);
    json_decref(unet);
    return documents_replace(&m->documents, SCHEDULER_DOCUMENT, family_scheduler(m->family), err);
}

static bool check_scheduler(const model *m, gesso_error *err) {
    json_t *scheduler = documents_parse(&m->documents, SCHEDULER_DOCUMENT, err);
    const char *name = string_at(scheduler, "_class_name");
    const bool foreign = starts_with(name, "EDM") || starts_with(name, "Cosine") || starts_with(name, "FlowMatch");
    const bool ok = scheduler && (!foreign || FAIL(err, GESSO_UNSUPPORTED,
                                                   "%s was trained on the noise schedule of %s, which gesso lacks",
                                                   m->source.name, name));
    json_decref(scheduler);
    return ok;
}

// What a pipeline needs beside its networks. A part keeps its share, so that it can join the others again.
static bool keep_pipeline_documents(model *m, part_id only, gesso_error *err) {
    for (size_t i = 0; i < COUNT_OF(PIPELINE_DOCUMENTS); i++)
        if (!source_copy_document(&m->source, PIPELINE_DOCUMENTS[i], &m->documents, err)) return false;
    for (part_id id = 0; is_text_encoder(id); id++)
        if ((only == PART_COUNT || only == id) && !keep_tokenizer(m, id, err)) return false;
    return supply_scheduler(m, err) && (only != PART_COUNT || check_scheduler(m, err));
}

static bool read_config(model *m, part_id id, gesso_error *err) {
    const document *d = model_document(m, PARTS[id].config);
    if (!d) return true;
    config c = config_open(d->content, d->path, err);
    if (is_text_encoder(id)) {
        m->clip[id].absent_layers = m->family->absent_layers;
        m->clip[id].all_states = m->family->raw_states;
        clip_read_config(&c, id == PART_TEXT_ENCODER_2, &m->clip[id]);
    }
    if (id == PART_UNET) unet_read_config(&c, m->family->time_id_count, &m->unet);
    if (is_vae(id)) vae_read_config(&c, &m->vae);
    return config_close(&c);
}

bool model_read_configs(model *m, gesso_error *err) {
    for (part_id id = 0; id <= PART_VAE_ENCODER; id++)
        if (!read_config(m, id, err)) return false;
    m->width = m->unet.level_count ? m->unet.sample_width * model_pixels_per_cell(m) : m->vae.sample_size;
    m->height = m->unet.level_count ? m->unet.sample_height * model_pixels_per_cell(m) : m->vae.sample_size;
    if (!m->width) m->width = m->height = m->family->side;
    return true;
}

// A skip counts back from the end of the full encoder, whatever its files leave out.
static bool set_clip_skip(model *m, int asked, gesso_error *err) {
    const part_id first = m->clip[PART_TEXT_ENCODER].layers ? PART_TEXT_ENCODER : PART_TEXT_ENCODER_2;
    const int baked = engine_clip_skip(m->parts[first].source);
    if (baked && asked && asked != baked)
        return FAIL(err, GESSO_INVALID_ARGUMENT,
                    "the engine was compiled with a clip skip of %d; compile another for %d", baked, asked);
    const int usual = (int)max64(m->family->clip_skip, m->clip[PART_TEXT_ENCODER].absent_layers + 1);
    const int chosen = baked ? baked : asked;
    m->clip_skip = chosen ? chosen : usual;
    for (clip_config *c = m->clip; c < m->clip + TEXT_ENCODERS; c++) {
        const int least = c->absent_layers + 1, most = c->absent_layers + c->layers + c->all_states;
        if (c->layers && (m->clip_skip < least || m->clip_skip > most))
            return FAIL(err, GESSO_INVALID_ARGUMENT, "a clip skip of %d is outside this text encoder's %d to %d%s",
                        m->clip_skip, least, most, least > 1 ? "; its files lack what comes later" : "");
        if (c->imported && !c->all_states && m->clip_skip != least)
            return FAIL(
                err, GESSO_INVALID_ARGUMENT,
                "the ONNX text encoder has a clip skip of %d baked in; convert its checkpoint with --clip-skip %d",
                least, m->clip_skip);
        c->used_layers = c->layers + least - m->clip_skip;
    }
    return true;
}

// A config is read even for a part that is left out, since the others' sizes depend on it.
bool model_read_documents(model *m, const model_options *o, part_id only, const family *f, const preset *p,
                          gesso_error *err) {
    for (part_id id = 0; id <= PART_VAE_ENCODER; id++)
        if (!source_copy_document(m->parts[id].source, PARTS[id].config, &m->documents, err)) return false;
    if (!read_control_configs(m, o, err)) return false;
    m->family = family_detect(&m->documents, f ? f : m->source.clues.family, err);
    if (!m->family) {
        if (err->status == GESSO_INVALID_ARGUMENT)
            error_prefix(err, "%s", m->source.name); // the others name their file
        return false;
    }
    m->uses_ema = o->ema && m->source.clues.has_ema;
    int clip_skip = o->clip_skip;
    if (!keep_pipeline_documents(m, only, err) || !apply_overrides(m, o, p, &clip_skip, err) ||
        !model_read_configs(m, err))
        return false;
    // The trial that would tell needs a UNet that gives what it takes, which is certain only now.
    m->prediction_unknown &= model_has_part(m, PART_UNET) && m->unet.in_channels == m->unet.out_channels;
    return set_clip_skip(m, clip_skip, err);
}
