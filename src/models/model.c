#include "models/model.h"

#include "base/text.h"
#include "models/control_parts.h"
#include "models/engines/engine.h"
#include "models/imported/onnx_source.h"
#include "models/model_documents.h"
#include "models/sources/dialect.h"

#include <stdlib.h>

bool model_has_part(const model *m, part_id id) {
    return source_has_part(m->parts[id].source, m->parts[id].id_in_source);
}

int model_pixels_per_cell(const model *m) {
    return m->vae.level_count ? vae_pixels_per_cell(&m->vae) : m->family->pixels_per_cell;
}

// Negative for a weight of no layer.
static long clip_layer_of(part_id part, const char *name) {
    if (!is_text_encoder(part) || !starts_with(name, CLIP_LAYER_PREFIX)) return -1;
    return strtol(name + strlen(CLIP_LAYER_PREFIX), NULL, 10);
}

bool model_can_spare(const model *m, part_id part, const char *name) {
    const long layer = clip_layer_of(part, name);
    if (layer < 0) return is_spare_weight(part, name);
    const clip_config *c = &m->clip[part];
    return layer >= (c->all_states ? c->layers : c->used_layers) && layer < c->layers + c->absent_layers;
}

// No picture depends on the end of SDXL's first encoder, so damage there goes unnoticed in published checkpoints.
static void excuse_unused_layers(const model *m, weight_set *first_encoder) {
    for (stored_weight *w = first_encoder->items; w < first_encoder->items + first_encoder->count; w++)
        w->may_be_nan = clip_layer_of(PART_TEXT_ENCODER, w->name) >= m->clip[PART_TEXT_ENCODER].used_layers;
}

static bool find_tensor(const void *tensors, const char *name, tensor_view *source, gesso_error *err) {
    const named_tensor *t = checkpoint_find(tensors, name);
    if (t) *source = t->view;
    return t || FAIL(err, GESSO_BAD_FILE, "the weight %s is missing", name);
}

static bool describe_network(model *m, part_id id, gesso_error *err) {
    model_part *part = &m->parts[id];
    network *n = &part->network;
    const int stated = (int)max64(m->clip[PART_TEXT_ENCODER].positions, m->clip[PART_TEXT_ENCODER_2].positions);
    const int positions = stated ? stated : CLIP_POSITIONS;
    switch (id) {
    case PART_TEXT_ENCODER:
    case PART_TEXT_ENCODER_2: clip_describe(&m->clip[id], n); break;
    case PART_UNET: unet_describe(&m->unet, model_pixels_per_cell(m), positions, n); break;
    case PART_VAE_ENCODER: vae_describe_encoder(&m->vae, n); break;
    case PART_VAE_DECODER: vae_describe_decoder(&m->vae, n); break;
    case PART_NETWORK:
        if (!part->imported.graph) return FAIL(err, GESSO_BAD_FILE, "its network has no graph");
        if (!imported_describe(&part->imported, n, err)) return false;
        break;
    default: controlnet_describe(&m->controls[id - PART_CONTROLNET], positions, n); break;
    }
    part->imported.pixels_per_cell = n->pixels_per_cell;
    if (part->imported.graph && id != PART_NETWORK) imported_replace(&part->imported, n);
    n->name = PARTS[id].name;
    n->weights = &part->weights;
    return true;
}

// Building a native graph once, at any size, declares and checks its weights. An imported one lists them.
static bool declare_weights(model_part *part, gesso_error *err) {
    if (part->imported.graph) {
        for (const onnx_weight *w = part->imported.graph->weights; w; w = w->next)
            if (!weights_declare(&part->weights, w->name, w->role, &(tensor_type){.shape = w->shape}, err))
                return false;
        return true;
    }
    const input_shapes shapes = network_shapes(&part->network, 1, 256, 256);
    graph g;
    if (!network_build(&part->network, &shapes, &g, err)) return false;
    graph_free(&g);
    return true;
}

// A graph that comes quantised stays so unless something else is asked for.
static dtype choose_precision(const model_part *part, part_id id, dtype asked, dtype baked) {
    const bool comes_quantised = part->imported.graph && part->imported.graph->is_quantised;
    if (asked == DTYPE_I8 && !gains_from_int8(id) && !comes_quantised) return baked ? baked : DTYPE_F16;
    if (asked) return asked;
    if (baked) return baked;
    return comes_quantised ? DTYPE_I8 : DTYPE_F16;
}

static bool open_part(model *m, part_id id, const model_options *o, gesso_error *err) {
    model_part *part = &m->parts[id];
    const dtype baked = engine_precision(part->source, part->id_in_source);
    const dtype precision = choose_precision(part, id, o->precision, baked);
    if (baked && baked != precision)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "the engine was compiled in %s; compile another for %s",
                    dtype_name(baked), dtype_name(precision));
    const dtype variant = precision == DTYPE_I8 ? DTYPE_F16 : precision;
    part->tensors = source_tensors(part->source, part->id_in_source, variant, err);
    if (!part->tensors) return false;
    weights_init(&part->weights, PARTS[id].name, precision, find_tensor, part->tensors);
    part->int8 = (int8_rules){id, part->imported.graph, baked, .table = &m->calibration};
    part->int8.float_layers = arena_format(&m->memory, err, "%s", o->float_layers ? o->float_layers : "");
    if (!part->int8.float_layers) return false;
    part->weights.choose_int8 = choose_int8;
    part->weights.chooser = &part->int8;
    part->present = true;
    if (!describe_network(m, id, err) || !declare_weights(part, err)) {
        if (err->status == GESSO_INVALID_ARGUMENT) err->status = GESSO_BAD_FILE;
        return FAIL_WITHIN(err, "%s", part->source->files.root.chars);
    }
    if (id == PART_TEXT_ENCODER) excuse_unused_layers(m, &part->weights);
    return engine_read_profile(part->source, part->id_in_source, &part->network, err);
}

static bool refuse_absent(const model *m, const char *name, gesso_error *err) {
    return FAIL(err, GESSO_INVALID_ARGUMENT, "%s has no %s", m->source.name, name);
}

// Takes from another model those of the parts from `first` to `last` that it has.
static bool open_other(model *m, model_source *s, const char *what, part_id first, part_id last,
                       const source_options *o, gesso_error *err) {
    if (!what) return true;
    if (!source_open(s, what, o, err)) return false;
    // A VAE's halves share a config, so they go together.
    for (part_id id = first; id <= last; id++)
        if (is_vae(id) || source_has_part(s, id)) m->parts[id].source = s;
    if (source_has_part(s, first) || source_has_part(s, last)) return true;
    const char *encoder = first == PART_TEXT_ENCODER_2 ? "second text encoder" : "text encoder";
    return FAIL(err, GESSO_INVALID_ARGUMENT, "%s holds no %s", what, is_vae(first) ? "VAE" : encoder);
}

static bool open_sources(model *m, const char *what, const model_options *o, const family *asked, gesso_error *err) {
    const source_options own = {o->allow_network, o->ema, asked, o->observer, o->dims};
    const source_options other = {o->allow_network, .observer = o->observer};
    for (part_id id = 0; id < PART_COUNT; id++) m->parts[id] = (model_part){.source = &m->source, .id_in_source = id};
    return source_open(&m->source, what, &own, err) &&
           open_other(m, &m->vae_source, o->vae, PART_VAE_ENCODER, PART_VAE_DECODER, &other, err) &&
           open_other(m, &m->text_sources[0], o->text_encoders[0], PART_TEXT_ENCODER, PART_TEXT_ENCODER_2, &other,
                      err) &&
           open_other(m, &m->text_sources[1], o->text_encoders[1], PART_TEXT_ENCODER_2, PART_TEXT_ENCODER_2, &other,
                      err) &&
           open_control_sources(m, o, &other, err);
}

static bool find_graphs(model *m, gesso_error *err) {
    const imported_part **users[PART_COUNT] = {&m->clip[0].imported, &m->clip[1].imported, &m->unet.imported,
                                               &m->vae.imported_encoder, &m->vae.imported_decoder};
    for (part_id id = 0; id < PART_COUNT; id++) {
        model_part *part = &m->parts[id];
        onnx_model *graph = NULL;
        if (model_has_part(m, id) && !source_graph(part->source, part->id_in_source, &graph, err)) return false;
        if (is_controlnet(id)) users[id] = &m->controls[id - PART_CONTROLNET].body.imported;
        part->imported = (imported_part){graph, id};
        if (graph && users[id]) *users[id] = &part->imported;
    }
    return true;
}

static bool assemble(model *m, const char *what, const model_options *o, gesso_error *err) {
    part_id only = PART_COUNT;
    const family *f;
    const preset *p;
    if ((o->part && !part_named(o->part, &only, err)) || !find_family_or_preset(o->family, &f, &p, err) ||
        !open_sources(m, what, o, f, err) || !find_graphs(m, err))
        return false;
    if (o->part && !model_has_part(m, only)) return refuse_absent(m, o->part, err);
    // The small files come first, so that a model which cannot run is refused before a long download.
    if (!model_read_documents(m, o, only, f, p, err)) return false;

    if (o->calibration && !calibration_read(&m->calibration, o->calibration, err)) return false;

    int opened = 0;
    for (part_id id = 0; id < PART_COUNT; id++) {
        if ((o->part && id != only) || !model_has_part(m, id)) continue;
        if (is_controlnet(id) && m->parts[PART_UNET].present && !check_control_fits(m, id, m, err)) return false;
        if (!open_part(m, id, o, err)) return false;
        if (o->calibration && !check_calibration_fits(&m->parts[id].int8, &m->parts[id].weights, err)) return false;
        opened++;
    }
    return opened || FAIL(err, GESSO_BAD_FILE, "%s holds no UNet, text encoder or VAE", what);
}

model *model_open(const char *what, const model_options *options, gesso_error *err) {
    model *m = allocate(1, sizeof *m, err);
    if (!m || assemble(m, what, options, err)) return m;
    model_close(m);
    return NULL;
}

void model_close(model *m) {
    if (!m) return;
    for (model_part *part = m->parts; part < m->parts + PART_COUNT; part++)
        if (part->present) weights_free(&part->weights);
    documents_free(&m->documents);
    calibration_free(&m->calibration);
    source_close(&m->source);
    source_close(&m->vae_source);
    for (int i = 0; i < TEXT_ENCODERS; i++) source_close(&m->text_sources[i]);
    for (int i = 0; i < CONTROL_PARTS; i++) source_close(&m->control_sources[i]);
    arena_free(&m->memory);
    free(m);
}

const char *model_lender(const model *m, part_id part) {
    const model_source *s = m->parts[part].source;
    return s != &m->source ? s->name : string_at(engine_part(s, part), "taken_from");
}

bool model_check_output(const model *m, const char *path, bool as_engine, gesso_error *err) {
    for (part_id id = 0; id < PART_COUNT; id++) {
        const model_source *s = m->parts[id].source;
        bool keeps_all = as_engine && s->manifest && s->file.size;
        for (part_id held = 0; held < PART_COUNT; held++) keeps_all &= !engine_part(s, held) || m->parts[held].present;
        if (!keeps_all && source_reads(s, path))
            return FAIL(err, GESSO_INVALID_ARGUMENT,
                        "%s is one of the model's own files, and would be lost; choose another name for the output",
                        path);
    }
    return true;
}

static model_part *only_part(model *m, gesso_error *err) {
    char names[192] = "";
    model_part *found = NULL;
    int count = 0;
    for (part_id id = 0; id < PART_COUNT; id++) {
        if (!m->parts[id].present) continue;
        found = &m->parts[id];
        count++;
        list_word(names, sizeof names, PARTS[id].name);
    }
    if (count == 1) return found;
    return NULL_AFTER(
        FAIL(err, GESSO_INVALID_ARGUMENT, "%s has several parts; choose one of %s", m->source.name, names));
}

model_part *model_find_part(model *m, const char *name, gesso_error *err) {
    part_id id;
    if (!name) return only_part(m, err);
    if (!part_named(name, &id, err)) return NULL;
    return m->parts[id].present ? &m->parts[id] : NULL_AFTER(refuse_absent(m, name, err));
}
