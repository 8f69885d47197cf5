#include "models/summary.h"

#include "base/text.h"

static void count_unused(const model *m, model_summary *s) {
    s->unused_count = m->source.stray_count;
    s->first_unused = m->source.first_stray;
    for (part_id id = 0; id < PART_COUNT; id++) {
        const model_part *part = &m->parts[id];
        const bool counted = id == PART_VAE_DECODER && part->tensors == m->parts[PART_VAE_ENCODER].tensors;
        for (int i = 0; part->present && i < part->tensors->count; i++) {
            const char *name = part->tensors->tensors[i].name;
            if (weights_find(&part->weights, name) || model_can_spare(m, id, name)) continue;
            if (counted && !model_can_spare(m, PART_VAE_ENCODER, name)) continue;
            if (!s->unused_count++) s->first_unused = name;
        }
    }
}

static const char *short_prediction(const json_t *scheduler) {
    const char *stated = string_at(scheduler, "prediction_type");
    if (same_string(stated, "v_prediction")) return "v";
    return same_string(stated, "sample") ? "sample" : "epsilon";
}

static void write_line(const model *m, const json_t *scheduler, model_summary *s) {
    char *line = s->line;
    const size_t size = sizeof s->line;
    const unet_config *u = &m->unet;
    const onnx_model *lone = m->parts[PART_NETWORK].imported.graph;
    if (lone) {
        list_word(line, size, name_weight("a network of %d ONNX nodes, opset %d", lone->node_count, lone->opset).chars);
        if (*lone->proto->producer_name)
            list_word(line, size,
                      name_weight("from %.40s %.20s", lone->proto->producer_name, lone->proto->producer_version).chars);
        return;
    }
    if (!u->level_count && m->parts[PART_CONTROLNET].present) {
        list_word(line, size, name_weight("a ControlNet for %s", m->family->title).chars);
        if (m->controls->pooled) list_word(line, size, "with global average pooling");
        return;
    }
    const char *vae = m->vae.is_tiny ? "a tiny autoencoder's decoder" : "VAE";
    list_word(line, size, s->family ? m->family->title : vae);
    if (!u->level_count) return;
    if (unet_inpaints(u)) list_word(line, size, "for inpainting");
    if (s->advice.steps) list_word(line, size, u->guidance_width ? "LCM" : "distilled for few steps");
    if (!m->prediction_unknown) list_word(line, size, name_weight("%dx%d", m->width, m->height).chars);
    if (m->prediction_unknown) list_word(line, size, "epsilon or v prediction (its header does not tell)");
    const char *evidence = m->prediction_evidence;
    if (s->prediction)
        list_word(line, size,
                  name_weight(evidence ? "%s prediction (%s)" : "%s prediction", s->prediction, evidence).chars);
    if (json_is_true(json_object_get(scheduler, "rescale_betas_zero_snr"))) list_word(line, size, "zero terminal SNR");
    if (m->source.clues.has_ema)
        list_word(line, size, m->uses_ema ? "EMA weights" : "plain weights (--ema takes its EMA ones)");
}

bool summarise_model(const model *m, model_summary *s, gesso_error *err) {
    json_t *scheduler = documents_parse(&m->documents, SCHEDULER_DOCUMENT, err);
    if (!scheduler) return false;
    const bool known = m->unet.level_count || m->controls->family || m->clip[PART_TEXT_ENCODER].layers ||
                       m->clip[PART_TEXT_ENCODER_2].layers;
    *s = (model_summary){known ? m->family->name : NULL,
                         json_object_size(scheduler) && !m->prediction_unknown ? short_prediction(scheduler) : NULL,
                         advise_sampling(scheduler, m->unet.guidance_width)};
    count_unused(m, s);
    write_line(m, scheduler, s);
    json_decref(scheduler);
    return true;
}

void announce_model(const model *m, const model_summary *s, bool usable, const observer *o) {
    // A folder or an engine says what it is, so there is news only where something was worked out.
    const bool worked_out = is_single_file(&m->source) || m->prediction_evidence || s->advice.steps;
    report(o, usable && worked_out ? GESSO_LOG_NOTE : GESSO_LOG_DEBUG, "%s: %s", m->source.name, s->line);
    if (s->unused_count)
        report(o, GESSO_LOG_WARNING, "%s: gesso has no use for %d of its tensors, such as %s", m->source.name,
               s->unused_count, s->first_unused);
}
