// An ONNX pipeline folder, as diffusers and Optimum read them.
#include "models/convert/convert.h"

#include "base/new_folder.h"
#include "models/convert/export.h"
#include "onnx/export.h"

#define DATA_FILE "weights.pb"

typedef struct {
    const model *model;
    const gesso_convert_options *options;
    const observer *observer;
    gesso_error *err;
} conversion;

static export_style style_of(const conversion *c, part_id id) {
    const gesso_convert_options *o = c->options;
    const bool denoises = id == PART_UNET || is_controlnet(id);
    json_t *own = documents_parse(&c->model->documents, PARTS[id].config, c->err);
    const export_style style = {.opset = o->opset ? o->opset : USUAL_EXPORT_OPSET,
                                .fused = !o->no_optimize,
                                .half = o->precision == GESSO_PRECISION_FP16 && !is_vae(id),
                                .wide_scores = json_is_true(json_object_get(own, "upcast_attention")),
                                .slicing = denoises ? o->attention_slicing : GESSO_SLICING_NONE,
                                .samples = id == PART_VAE_ENCODER};
    json_decref(own);
    return style;
}

static int data_type_of(const port *p) {
    if (p->dtype == DTYPE_F32) return ONNX_FLOAT;
    return same_string(p->name, "class_labels") ? ONNX_INT64 : ONNX_INT32;
}

static const char *word_for_axis(int64_t kind) {
    switch (kind) {
    case ANY_HEIGHT: return "height";
    case ANY_WIDTH: return "width";
    case ANY_LENGTH: return "sequence";
    default: return "batch";
    }
}

static exported_input declare(const port *p, bool is_first, arena *memory, gesso_error *err) {
    exported_input declared = {data_type_of(p)};
    for (int axis = 0; axis < p->shape.rank; axis++) {
        const int64_t kind = p->shape.dims[axis];
        const char *word = word_for_axis(kind);
        const bool shared = is_first || kind == ANY_BATCH || kind == ANY_LENGTH;
        if (kind < 0) declared.axes[axis] = shared ? word : arena_format(memory, err, "%s_%s", p->name, word);
    }
    return declared;
}

// Any sizes will do, so long as the batch is not one.
static bool build_graph(const model *m, part_id id, network *n, graph *g, gesso_error *err) {
    enum { ROWS = 2, SIDE = 512 };
    *n = m->parts[id].network;
    const int own_inputs = n->input_count;
    if (id == PART_UNET && model_has_part(m, PART_CONTROLNET) && !unet_add_residual_inputs(n, err)) return false;
    input_shapes shapes = network_shapes(n, ROWS, SIDE, SIDE);
    for (int i = own_inputs; i < n->input_count; i++)
        shapes.of[i].dims[2] = shapes.of[i].dims[3] = 1; // which broadcasts
    return network_build(n, &shapes, g, err);
}

static bool write_part(const conversion *c, part_id id, const char *path, const char *data_name, bool apart) {
    network n;
    graph g;
    if (!build_graph(c->model, id, &n, &g, c->err)) return false;
    draft d = {0};
    checkpoint weights = {0};
    exported_input inputs[MAX_INPUTS];
    const export_style style = style_of(c, id);
    for (int i = 0; i < n.input_count; i++) inputs[i] = declare(&n.inputs[i], i == 0, &d.memory, &d.error);
    bool ok = export_component(c->model, component_of(id), false, &weights, c->err);
    if (ok) onnx_export(&d, &g, inputs, &weights, style);
    ok = ok && draft_write(&d, style.opset, path, data_name, apart, c->observer, c->err);
    draft_free(&d);
    checkpoint_free(&weights);
    graph_free(&g);
    return ok;
}

// diffusers' upscaler looks for its decoder there.
static const char *folder_of(const model *m, part_id id) {
    return id == PART_VAE_DECODER && m->family->upscales ? PARTS[id].component : PARTS[id].name;
}

static bool rewrite_index(const model *m, document_set *documents, gesso_error *err) {
    if (!documents_find(documents, INDEX_DOCUMENT)) return true;
    json_t *index = documents_parse(documents, INDEX_DOCUMENT, err);
    if (!index) return false;
    const bool inpaints = unet_inpaints(&m->unet);
    const weight_name class_name = name_weight("%s%s", m->family->raw_states ? "ORT" : "Onnx",
                                               inpaints ? m->family->inpainting_pipeline : m->family->pipeline);
    json_object_del(index, PARTS[PART_VAE_DECODER].component);
    json_object_del(index, "image_encoder");
    bool ok = json_object_update_new(index, json_pack("{s:s, s:[n, n], s:[n, n]}", "_class_name", class_name.chars,
                                                      "safety_checker", "feature_extractor")) == 0;
    for (part_id id = 0; ok && id < PART_COUNT; id++)
        ok = !m->parts[id].present ||
             json_object_set_new(index, folder_of(m, id), json_pack("[s, s]", "diffusers", "OnnxRuntimeModel")) == 0;
    if (!ok) json_decref(index);
    return documents_replace(documents, INDEX_DOCUMENT, ok ? index : NULL, err);
}

static bool write_document(const char *root, const char *name, bytes content, gesso_error *err) {
    file_path path;
    return path_format(&path, err, "%s/%s", root, name) && file_write(path.chars, content.data, content.size, err);
}

static bool check_loads(const conversion *c, const char *path, const char *part) {
    model *written = model_open(path, &(model_options){.part = part, .observer = &(observer){0}}, c->err);
    const bool ok = written;
    model_close(written);
    return ok || FAIL_WITHIN(c->err, "what was written does not load");
}

static bool write_folder(const conversion *c, const document_set *documents, const char *root) {
    const model *m = c->model;
    for (const document *d = documents->items; d < documents->items + documents->count; d++)
        if (!ends_with(d->name, "/config.json") && !write_document(root, d->name, d->content, c->err)) return false;
    for (part_id id = 0; id < PART_COUNT; id++) {
        file_path path;
        if (!m->parts[id].present) continue;
        const bytes own = documents_find(documents, PARTS[id].config)->content;
        if (!write_document(root, name_weight("%s/config.json", folder_of(m, id)).chars, own, c->err) ||
            !path_format(&path, c->err, "%s/%s/" ONNX_FILE, root, folder_of(m, id)) ||
            !write_part(c, id, path.chars, DATA_FILE, id == PART_UNET))
            return false;
    }
    return check_loads(c, root, NULL);
}

static bool write_one(const conversion *c, const char *path) {
    const model_part *part = model_find_part((model *)c->model, c->options->part, c->err);
    if (!part) return false;
    const part_id id = (part_id)(part - c->model->parts);
    file_path data_name;
    return path_format(&data_name, c->err, "%s.data", path_basename(path)) &&
           write_part(c, id, path, data_name.chars, false) &&
           check_loads(c, path, PARTS[is_controlnet(id) ? PART_CONTROLNET : id].name);
}

bool write_onnx(const model *m, const gesso_convert_options *options, const char *path, const observer *o,
                gesso_error *err) {
    const conversion c = {m, options, o, err};
    if (options->opset && (options->opset < LEAST_EXPORT_OPSET || options->opset > MOST_EXPORT_OPSET))
        return FAIL(err, GESSO_INVALID_ARGUMENT, "the opset must be from %d to %d", LEAST_EXPORT_OPSET,
                    MOST_EXPORT_OPSET);
    if ((unsigned)options->attention_slicing > GESSO_SLICING_MAX)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "no such attention slicing");
    if (options->part) return write_one(&c, path);
    document_set documents = {0};
    new_folder out;
    const bool ok = gather_documents(m, DTYPE_F32, &documents, err) && rewrite_index(m, &documents, err) &&
                    new_folder_begin(&out, path, err) &&
                    new_folder_end(&out, write_folder(&c, &documents, out.temporary.chars), err);
    documents_free(&documents);
    return ok;
}
