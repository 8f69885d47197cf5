#include "models/imported/onnx_documents.h"

#include "models/imported/imported.h"

// A trial builds a graph, and computes nothing. These sizes suit exports that can only double and halve.
enum { TRIAL_CELLS = 64, TRIAL_PIXELS = 512, USUAL_LATENTS = 4, COLOURS = 3 };

typedef struct {
    model_source *source;
    imported_part part;
    json_t *stated; // the part's own config, or an empty one
    gesso_error *err;
} measuring;

static const onnx_port *port_of(const measuring *m, input_role role) {
    return input_with_role(m->part.graph, m->part.id, role);
}

static int or_else(int value, int fallback) {
    return value > 0 ? value : fallback;
}

static int width_of(const measuring *m, input_role role, int axis, int fallback) {
    const onnx_port *port = port_of(m, role);
    return port ? or_else(fixed_size(port, axis), or_else(width_taken(m->part.graph, port), fallback)) : 0;
}

static shape picture_shape(const measuring *m, input_role role, int channels, int side) {
    const onnx_port *port = port_of(m, role);
    return SHAPE(1, width_of(m, role, 1, channels), or_else(fixed_size(port, 2), side),
                 or_else(fixed_size(port, 3), side));
}

// Gives the shape of one output.
static bool try_shapes(const measuring *m, const shape *given, int output, shape *result) {
    builder b;
    graph g;
    const scope root = builder_begin(&b, NULL, NULL);
    tensor inputs[INPUT_UNKNOWN] = {0};
    for (input_role role = 0; role <= INPUT_HINT; role++) {
        const bool counts = is_text_encoder(m->part.id) || role == INPUT_CONDITIONS + CLASS_LABELS;
        if (given[role].rank) inputs[role] = input(root, "trial", counts ? DTYPE_I32 : DTYPE_F32, given[role], false);
    }
    const tensor *outputs = imported_outputs(root, &m->part, inputs, &(onnx_feed){0});
    if (outputs) *result = shape_of(outputs[output]);
    if (!builder_finish(&b, &g, m->err)) return false;
    graph_free(&g);
    return true;
}

// Takes over `measured`, and adds those of the stated keys that no graph can tell.
static bool put_config(const measuring *m, json_t *measured, const char *const *keys) {
    for (; measured && *keys; keys++) {
        json_t *value = json_object_get(m->stated, *keys);
        if (value && !json_object_get(measured, *keys)) json_put(&measured, *keys, json_incref(value));
    }
    return documents_update(&m->source->made, PARTS[m->part.id].config, measured, m->err);
}

static int count_states(const onnx_model *graph) {
    int count = 0;
    while (count <= CLIP_MAX_LAYERS && output_named(graph, name_weight("hidden_states.%d", count).chars) >= 0) count++;
    return count;
}

static int count_positions(const measuring *m) {
    for (const onnx_weight *w = m->part.graph->weights; w; w = w->next)
        if (strstr(w->name, "position_embedding")) return (int)shape_dim(&w->shape, -2);
    return or_else(int_at(m->stated, "max_position_embeddings"), CLIP_POSITIONS);
}

static bool measure_text_encoder(const measuring *m) {
    const onnx_model *g = m->part.graph;
    const int positions = or_else(fixed_size(port_of(m, INPUT_MAIN), 1), count_positions(m));
    const int pooled_output = output_named(g, "text_embeds");
    const shape given[INPUT_HINT + 1] = {SHAPE(1, positions)};
    shape states = {0}, pooled = {0};
    if (!try_shapes(m, given, last_state_output(g), &states) ||
        (pooled_output >= 0 && !try_shapes(m, given, pooled_output, &pooled)))
        return false;
    const int attentions =
        onnx_count_nodes(g, "Softmax") + onnx_count_nodes(g, "Attention") + onnx_count_nodes(g, "MultiHeadAttention");
    const bool gelu = onnx_count_nodes(g, "Erf") || onnx_count_nodes(g, "Gelu") || onnx_count_nodes(g, "BiasGelu");
    return put_config(m,
                      json_pack("{s:i, s:i, s:I, s:I, s:i, s:s}", "vocab_size",
                                or_else(width_taken(g, port_of(m, INPUT_MAIN)), CLIP_VOCABULARY),
                                "max_position_embeddings", positions, "hidden_size", (json_int_t)shape_dim(&states, -1),
                                "projection_dim", (json_int_t)shape_dim(&pooled, -1), "num_hidden_layers",
                                or_else(count_states(g) - 1, or_else(attentions, 1)), "hidden_act",
                                gelu ? "gelu" : "quick_gelu"),
                      CHOICES(CLIP_ABSENT_LAYERS));
}

// How many times the side doubles between the latents and the picture.
static bool count_levels(const measuring *m, int64_t pixels, int64_t cells, int *levels) {
    for (*levels = 1; *levels <= MAX_LEVELS; ++*levels)
        if (cells << (*levels - 1) == pixels) return true;
    return FAIL(m->err, GESSO_UNSUPPORTED, "it has %lld pixels for %lld cells of the latents, which no VAE has",
                (long long)pixels, (long long)cells);
}

static json_t *list_of_ones(int count) {
    json_t *list = json_array();
    while (count--) json_push(&list, json_integer(1));
    return list;
}

static bool measure_vae(const measuring *m) {
    const bool decodes = m->part.id == PART_VAE_DECODER;
    const shape given[INPUT_HINT + 1] = {
        picture_shape(m, INPUT_MAIN, decodes ? USUAL_LATENTS : COLOURS, decodes ? TRIAL_CELLS : TRIAL_PIXELS)};
    shape result = {0};
    int levels;
    if (!try_shapes(m, given, 0, &result)) return false;
    const shape *pixels = decodes ? &result : given, *latents = decodes ? given : &result;
    const bool moments =
        !decodes && !same_string(m->part.graph->outputs->value->name, "latent_sample") && !has_noise(m->part.graph);
    return count_levels(m, shape_dim(pixels, 2), shape_dim(latents, 2), &levels) &&
           put_config(m,
                      json_pack("{s:I, s:I, s:o, s:i}", decodes ? "out_channels" : "in_channels",
                                (json_int_t)shape_dim(pixels, 1), "latent_channels",
                                (json_int_t)shape_dim(latents, 1) / (1 + moments), "block_out_channels",
                                list_of_ones(levels), "sample_size",
                                fixed_size(port_of(m, INPUT_MAIN), 2) ? (int)shape_dim(pixels, 2) : TRIAL_PIXELS),
                      CHOICES("scaling_factor", "shift_factor", "latents_mean"));
}

static json_t *number_or_null(int64_t value) {
    return value > 0 ? json_integer(value) : json_null();
}

static int made_number(const measuring *m, part_id part, const char *key) {
    json_t *made = documents_parse(&m->source->made, PARTS[part].config, m->err);
    const int value = int_at(made, key);
    json_decref(made);
    return value;
}

// An export may leave every axis free. The two widths of SDXL's then follow from its second text encoder.
static void shape_conditions(const measuring *m, shape *given) {
    const int context = width_of(m, INPUT_CONDITIONS + CONTEXT, 2, int_at(m->stated, "cross_attention_dim"));
    const bool refines = context == made_number(m, PART_TEXT_ENCODER_2, "hidden_size");
    const int pooled =
        width_of(m, INPUT_CONDITIONS + POOLED_TEXT, 1, made_number(m, PART_TEXT_ENCODER_2, "projection_dim"));
    const int ids = or_else(fixed_size(port_of(m, INPUT_CONDITIONS + TIME_IDS), 1),
                            FAMILIES[refines ? FAMILY_REFINER : FAMILY_SDXL].time_id_count);
    const shape all[CONDITION_COUNT] = {
        SHAPE(1, or_else(fixed_size(port_of(m, INPUT_CONDITIONS + CONTEXT), 1), CLIP_POSITIONS), context),
        SHAPE(1, pooled), SHAPE(1, ids), SHAPE(1),
        SHAPE(1, width_of(m, INPUT_CONDITIONS + EMBEDDED_GUIDANCE, 1, int_at(m->stated, "time_cond_proj_dim")))};
    for (condition kind = 0; kind < CONDITION_COUNT; kind++)
        if (port_of(m, INPUT_CONDITIONS + kind)) given[INPUT_CONDITIONS + kind] = all[kind];
}

static bool measure_denoiser(const measuring *m) {
    enum { ID_WIDTH = 2, ANY_CLASSES = 1000 }; // only the sum of the widths matters
    shape given[INPUT_HINT + 1] = {picture_shape(m, INPUT_MAIN, USUAL_LATENTS, TRIAL_CELLS), SHAPE(1)}, result = {0};
    const shape *conditions = given + INPUT_CONDITIONS;
    const onnx_port *sample = port_of(m, INPUT_MAIN), *labels = port_of(m, INPUT_CONDITIONS + CLASS_LABELS);
    shape_conditions(m, given);
    if (is_controlnet(m->part.id)) {
        given[INPUT_HINT] = picture_shape(m, INPUT_HINT, COLOURS, 0);
        for (int axis = 2; axis < 4; axis++)
            given[INPUT_HINT].dims[axis] = given->dims[axis] * TRIAL_PIXELS / TRIAL_CELLS;
    }
    if (!try_shapes(m, given, 0, &result)) return false;
    const int64_t pooled = conditions[POOLED_TEXT].dims[1], ids = conditions[TIME_IDS].dims[1];
    json_t *measured =
        json_pack("{s:I, s:I, s:o, s:s?, s:i, s:o, s:o, s:o, s:o, s:b}", "in_channels", (json_int_t)given->dims[1],
                  "out_channels", (json_int_t)(m->part.id == PART_UNET ? shape_dim(&result, 1) : given->dims[1]),
                  "cross_attention_dim", number_or_null(conditions[CONTEXT].dims[2]), "addition_embed_type",
                  pooled ? "text_time" : NULL, "addition_time_embed_dim", ID_WIDTH,
                  "projection_class_embeddings_input_dim", number_or_null(pooled + ids * ID_WIDTH), "num_class_embeds",
                  number_or_null(labels ? or_else(width_taken(m->part.graph, labels), ANY_CLASSES) : 0),
                  "time_cond_proj_dim", number_or_null(conditions[EMBEDDED_GUIDANCE].dims[1]), "conditioning_channels",
                  number_or_null(given[INPUT_HINT].dims[1]), CONTROL_POOLING,
                  is_controlnet(m->part.id) && shape_dim(&result, 2) == 1 && given->dims[2] > 1);
    if (fixed_size(sample, 2))
        json_put(&measured, "sample_size", json_pack("[I, I]", (json_int_t)given->dims[2], (json_int_t)given->dims[3]));
    return put_config(m, measured, CHOICES("sample_size"));
}

static json_t *empty_config(gesso_error *err) {
    json_t *empty = json_object();
    return empty ? empty : NULL_AFTER(FAIL_MEMORY(err));
}

static json_t *read_beside(model_source *s, const char *graph_file, const char *name, gesso_error *err) {
    file_path path;
    bytes content;
    if (!path_format(&path, err, "%.*s%s", (int)(path_basename(graph_file) - graph_file), graph_file, name))
        return NULL;
    if (!folder_has(&s->files, path.chars)) return empty_config(err);
    return folder_read(&s->files, path.chars, &content, err)
               ? json_read_object(content, folder_path(&s->files, path.chars).chars, err)
               : NULL;
}

static bool measure(model_source *s, part_id id, gesso_error *err) {
    measuring m = {s, {s->graphs[id], id}, read_beside(s, s->graph_files[id], "config.json", err), err};
    if (!m.stated) return false;
    const bool ok = is_text_encoder(id) ? measure_text_encoder(&m)
                    : is_vae(id)        ? measure_vae(&m)
                                        : measure_denoiser(&m);
    json_decref(m.stated);
    if (!ok && err->status == GESSO_INVALID_ARGUMENT) err->status = GESSO_BAD_FILE;
    return ok || FAIL_WITHIN(err, "%s", folder_path(&s->files, s->graph_files[id]).chars);
}

static bool supply(model_source *s, part_id id, const char *key, json_t *value, gesso_error *err) {
    json_t *made = documents_parse(&s->made, PARTS[id].config, err);
    const bool ok = made && (json_object_get(made, key) ||
                             documents_amend(&s->made, PARTS[id].config, json_pack("{s:O}", key, value), err));
    json_decref(made);
    json_decref(value);
    return ok;
}

// SD 2 is told from SD 1 by its text encoder's activation, and by a UNet that has linear projections.
static bool supply_family_settings(model_source *s, gesso_error *err) {
    const bool has_text = s->graphs[PART_TEXT_ENCODER];
    if (!supply(s, PART_UNET, "use_linear_projection", json_boolean(has_text), err)) return false;
    const family *f = family_detect(&s->made, NULL, err);
    if (!f) return false;
    json_t *scheduler = s->stands_alone ? empty_config(err) : read_beside(s, "", SCHEDULER_DOCUMENT, err);
    if (!scheduler) return false;
    const bool larger = f->v_side && same_string(string_at(scheduler, "prediction_type"), "v_prediction");
    json_decref(scheduler);
    return supply(s, PART_UNET, "sample_size", json_integer((larger ? f->v_side : f->side) / f->pixels_per_cell),
                  err) &&
           (!s->graphs[PART_UNET] || supply(s, PART_VAE_DECODER, "scaling_factor", json_real(f->latent_scale), err));
}

bool make_onnx_documents(model_source *s, gesso_error *err) {
    for (part_id id = 0; id < PART_COUNT; id++)
        if (s->graphs[id] && !measure(s, id, err)) return false;
    return supply_family_settings(s, err);
}
