#include "models/model.h"

#include "base/text.h"
#include "models/engine.h"

#include <stdio.h>
#include <stdlib.h>

// What a pipeline needs beside its networks.
static const char *const PIPELINE_DOCUMENTS[] = {
    "model_index.json",
    "scheduler/scheduler_config.json",
    "tokenizer/vocab.json",
    "tokenizer/merges.txt",
    "tokenizer/tokenizer.json",
    "tokenizer/added_tokens.json",
    "tokenizer/tokenizer_config.json",
    "tokenizer/special_tokens_map.json",
};

const document *model_document(const model *m, const char *name) {
    for (int i = 0; i < m->document_count; i++)
        if (same_string(m->documents[i].name, name)) return &m->documents[i];
    return NULL;
}

static bool keep_document(model *m, model_source *s, const char *name, gesso_error *err) {
    if (model_document(m, name) || !source_has_document(s, name)) return true;
    document *d = &m->documents[m->document_count];
    d->name = arena_format(&m->memory, err, "%s", name);
    d->path = arena_format(&m->memory, err, "%s", source_document_path(s, name).chars);
    if (!d->name || !d->path || !source_read_document(s, name, &d->content, err)) return false;
    m->document_count++;
    return true;
}

static bool keep_pipeline_documents(model *m, gesso_error *err) {
    for (size_t i = 0; i < COUNT_OF(PIPELINE_DOCUMENTS); i++) {
        const char *name = PIPELINE_DOCUMENTS[i];
        if (ends_with(name, "/tokenizer.json") && model_document(m, "tokenizer/vocab.json")) continue; // says the same
        if (!keep_document(m, &m->source, name, err)) return false;
    }
    return true;
}

// A config is read even for a part that is left out, since the others' sizes depend on it.
static bool read_config(model *m, part_id id, gesso_error *err) {
    char name[64];
    snprintf(name, sizeof name, "%s/config.json", PARTS[id].component);
    if (!keep_document(m, m->parts[id].source, name, err)) return false;
    const document *d = model_document(m, name);
    if (!d) return true;
    config c = config_open(d->content, d->path, err);
    if (id == PART_TEXT_ENCODER) clip_read_config(&c, &m->clip);
    if (id == PART_UNET) unet_read_config(&c, &m->unet);
    if (is_vae(id)) vae_read_config(&c, &m->vae);
    return config_close(&c);
}

static bool set_clip_skip(model *m, int asked, gesso_error *err) {
    const int baked = engine_clip_skip(&m->source);
    if (baked && asked && asked != baked)
        return FAIL(err, GESSO_INVALID_ARGUMENT,
                    "the engine was compiled with a clip skip of %d; compile another for %d", baked, asked);
    if (baked || asked) m->clip.skip = baked ? baked : asked;
    return !m->clip.layers || (m->clip.skip >= 1 && m->clip.skip <= m->clip.layers) ||
           FAIL(err, GESSO_INVALID_ARGUMENT, "a clip skip of %d is outside this text encoder's 1 to %d", m->clip.skip,
                m->clip.layers);
}

static bool find_tensor(const void *tensors, const char *name, tensor_view *source, gesso_error *err) {
    const named_tensor *t = checkpoint_find(tensors, name);
    if (t) *source = t->view;
    return t || FAIL(err, GESSO_BAD_FILE, "the weight %s is missing", name);
}

static int pixels_per_cell(const model *m) {
    return m->vae.level_count ? vae_pixels_per_cell(&m->vae) : 8;
}

static void describe_network(model *m, part_id id) {
    network *n = &m->parts[id].network;
    switch (id) {
    case PART_TEXT_ENCODER: clip_describe(&m->clip, n); break;
    case PART_UNET: unet_describe(&m->unet, pixels_per_cell(m), m->clip.positions ? m->clip.positions : 77, n); break;
    case PART_VAE_ENCODER: vae_describe_encoder(&m->vae, n); break;
    default: vae_describe_decoder(&m->vae, n); break;
    }
    n->name = PARTS[id].name;
    n->weights = &m->parts[id].weights;
}

static bool open_part(model *m, part_id id, dtype asked, gesso_error *err) {
    model_part *part = &m->parts[id];
    const dtype baked = engine_precision(part->source, id), precision = baked ? baked : asked ? asked : DTYPE_F16;
    if (asked && asked != precision)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "the engine was compiled in %s; compile another for %s",
                    dtype_name(baked), dtype_name(asked));
    weights_init(&part->weights, PARTS[id].name, precision, find_tensor, &part->tensors);
    part->present = true;
    describe_network(m, id);
    if (!source_read_tensors(part->source, id, precision, &part->tensors, err)) return false;

    // Building the graph once, at any size, declares and checks the weights.
    const input_shapes shapes = network_shapes(&part->network, 1, 256, 256);
    graph g;
    if (!network_build(&part->network, &shapes, &g, err)) {
        if (err->status == GESSO_INVALID_ARGUMENT) err->status = GESSO_BAD_FILE;
        return FAIL_WITHIN(err, "%s", part->source->files.root.chars);
    }
    graph_free(&g);
    return engine_read_profile(part->source, id, &part->network, err);
}

static bool refuse_absent(const model *m, const char *name, gesso_error *err) {
    return FAIL(err, GESSO_INVALID_ARGUMENT, "%s has no %s", m->source.name, name);
}

static bool open_sources(model *m, const char *what, const model_options *o, gesso_error *err) {
    if (!source_open(&m->source, what, o->allow_network, o->observer, err)) return false;
    if (o->vae && !source_open(&m->vae_source, o->vae, o->allow_network, o->observer, err)) return false;
    if (o->vae && !source_has_part(&m->vae_source, PART_VAE_DECODER) &&
        !source_has_part(&m->vae_source, PART_VAE_ENCODER))
        return FAIL(err, GESSO_INVALID_ARGUMENT, "%s holds no VAE", o->vae);
    for (part_id id = 0; id < PART_COUNT; id++)
        m->parts[id].source = o->vae && is_vae(id) ? &m->vae_source : &m->source;
    return true;
}

static bool assemble(model *m, const char *what, const model_options *o, gesso_error *err) {
    part_id only = PART_COUNT;
    if ((o->part && !part_named(o->part, &only, err)) || !open_sources(m, what, o, err)) return false;
    if (o->part && !source_has_part(m->parts[only].source, only)) return refuse_absent(m, o->part, err);
    // The small files come first, so that a model which cannot run is refused before a long download.
    for (part_id id = 0; id < PART_COUNT; id++)
        if (!read_config(m, id, err)) return false;
    if (!set_clip_skip(m, o->clip_skip, err) || (!o->part && !keep_pipeline_documents(m, err))) return false;
    m->width = m->unet.level_count ? m->unet.sample_width * pixels_per_cell(m) : m->vae.sample_size;
    m->height = m->unet.level_count ? m->unet.sample_height * pixels_per_cell(m) : m->vae.sample_size;

    int opened = 0;
    for (part_id id = 0; id < PART_COUNT; id++) {
        if ((o->part && id != only) || !source_has_part(m->parts[id].source, id)) continue;
        if (!open_part(m, id, o->precision, err)) return false;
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
    for (model_part *part = m->parts; part < m->parts + PART_COUNT; part++) {
        if (part->present) weights_free(&part->weights);
        checkpoint_free(&part->tensors);
    }
    source_close(&m->source);
    source_close(&m->vae_source);
    arena_free(&m->memory);
    free(m);
}

model_part *model_find_part(model *m, const char *name, gesso_error *err) {
    part_id id;
    if (name)
        return part_named(name, &id, err) && (m->parts[id].present || refuse_absent(m, name, err)) ? &m->parts[id]
                                                                                                   : NULL;
    char names[128] = "";
    model_part *found = NULL;
    for (id = 0; id < PART_COUNT; id++) {
        if (!m->parts[id].present) continue;
        found = *names ? NULL : &m->parts[id];
        list_word(names, sizeof names, PARTS[id].name);
    }
    if (!found) error_set(err, GESSO_INVALID_ARGUMENT, "%s has several parts; choose one of %s", m->source.name, names);
    return found;
}
