#include "models/convert/convert.h"

#include "base/text.h"
#include "formats/safetensors.h"
#include "models/convert/export.h"
#include "models/sources/components.h"
#include "models/sources/name_map.h"
#include "models/sources/stowed.h"

// The checkpoints in which the file's tensors take shape. Views of one last as long as it does.
typedef struct {
    checkpoint exported[PART_COUNT], fused[TEXT_ENCODERS], file;
} staging;

// Other tools run a fixed number of layers. One whose weights are all zero adds nothing to its input, and so stands
// for a layer that is skipped. Those that no tool runs by default are kept, where the source has them.
static bool fill_skipped_layers(const model *m, part_id id, checkpoint *t, gesso_error *err) {
    const clip_config *c = &m->clip[id];
    const int full = c->layers + c->absent_layers, usually_run = full + 1 - m->family->clip_skip;
    if (c->used_layers > usually_run)
        return FAIL(
            err, GESSO_INVALID_ARGUMENT,
            "a single file of %s cannot hold a clip skip of %d, since other tools stop at %d; use --to diffusers",
            m->family->title, m->clip_skip, m->family->clip_skip);
    const char *first_layer = CLIP_LAYER_PREFIX "0.";
    for (int i = 0, count = t->count; i < count && !c->all_states; i++) {
        const named_tensor pattern = t->tensors[i];
        for (int layer = c->used_layers; layer < full && starts_with(pattern.name, first_layer); layer++) {
            const weight_name name = name_weight(CLIP_LAYER_PREFIX "%d.%s", layer, pattern.name + strlen(first_layer));
            const tensor_view *kept = layer >= usually_run ? find_weight(m->parts[id].tensors, "%s", name.chars) : NULL;
            if (!add_joined(t, name.chars, pattern.view.type.shape, kept, kept != NULL, err)) return false;
        }
    }
    return true;
}

static bool fuse_for_open_clip(const checkpoint *from, const named_tensor *t, checkpoint *to, gesso_error *err) {
    if (same_string(t->name, "text_projection.weight")) {
        tensor_view turned;
        return tensor_transposed(&turned, &t->view, &to->memory, err) &&
               checkpoint_add(to, "text_projection", &turned, err);
    }
    if (strstr(t->name, ".k_proj.") || strstr(t->name, ".v_proj.")) return true;
    const char *query = strstr(t->name, ".q_proj.");
    if (!query) return checkpoint_add(to, t->name, &t->view, err);
    const int stem = (int)(query - t->name);
    const char *leaf = query + strlen(".q_proj.");
    tensor_view pieces[MAX_PIECES];
    for (int i = 0; i < MAX_PIECES; i++)
        pieces[i] = *find_weight(from, "%.*s.%c_proj.%s", stem, t->name, "qkv"[i], leaf);
    shape s = t->view.type.shape;
    s.dims[0] *= MAX_PIECES;
    return add_joined(to, name_weight("%.*s.in_proj_%s", stem, t->name, leaf).chars, s, pieces, MAX_PIECES, err);
}

static bool add_renamed(part_id id, const checkpoint *from, bool renamed, const char *prefix, checkpoint *file,
                        gesso_error *err) {
    name_map names = {0};
    bool ok = !renamed || name_map_build(&names, id, from, CANONICAL, err);
    for (const named_tensor *t = from->tensors; ok && t < from->tensors + from->count; t++)
        ok = checkpoint_add(file, name_weight("%s%s", prefix, name_map_apply(&names, t->name).chars).chars, &t->view,
                            err);
    name_map_free(&names);
    return ok;
}

static bool stage_text_encoder(const model *m, part_id id, staging *s, gesso_error *err) {
    const encoder_kind *kind = &m->family->encoders[id];
    checkpoint *t = &s->exported[id];
    if (!kind->prefix) return true;
    if (!fill_skipped_layers(m, id, t, err)) return false;
    for (int i = 0; kind->open_clip && i < t->count; i++)
        if (!fuse_for_open_clip(t, &t->tensors[i], &s->fused[id], err)) return false;
    return add_renamed(id, kind->open_clip ? &s->fused[id] : t, kind->open_clip, kind->prefix, &s->file, err);
}

static const char *prefix_of(const model *m, part_id id) {
    if (id == PART_UNET) return UNET_PREFIX;
    if (id == PART_CONTROLNET) return CONTROL_PREFIX;
    return lone_component(m) == id ? "" : VAE_PREFIX;
}

static bool stage_component(const model *m, part_id id, staging *s, gesso_error *err) {
    if (!export_component(m, id, true, &s->exported[id], err)) return false;
    if (is_text_encoder(id)) return stage_text_encoder(m, id, s, err);
    if (id > PART_CONTROLNET) return FAIL(err, GESSO_UNSUPPORTED, "a single file has room for one ControlNet");
    return add_renamed(id, &s->exported[id], true, prefix_of(m, id), &s->file, err);
}

static bool add_markers(const model *m, checkpoint *file, gesso_error *err) {
    json_t *scheduler = documents_parse(&m->documents, SCHEDULER_DOCUMENT, err);
    if (!scheduler) return false;
    const bool v = same_string(string_at(scheduler, "prediction_type"), "v_prediction");
    const bool zero_snr = json_is_true(json_object_get(scheduler, "rescale_betas_zero_snr"));
    json_decref(scheduler);
    return (!v || add_joined(file, "v_pred", SHAPE(0), NULL, 0, err)) &&
           (!zero_snr || add_joined(file, "ztsnr", SHAPE(0), NULL, 0, err));
}

static bool has_own_vocabulary(const model *m) {
    for (part_id id = 0; is_text_encoder(id); id++)
        if (m->parts[id].present && m->clip[id].vocabulary != CLIP_VOCABULARY) return true;
    return false;
}

bool write_single_file(const model *m, const char *path, dtype floats_as, const observer *o, gesso_error *err) {
    staging s = {0};
    bool ok = true;
    for (part_id id = 0; ok && id < PART_COUNT; id++) ok = !has_component(m, id) || stage_component(m, id, &s, err);
    ok = ok && add_markers(m, &s.file, err) &&
         stow_documents(&m->documents, m->family, has_own_vocabulary(m), &s.file, err) &&
         safetensors_write(path, &s.file, floats_as, o, err);
    checkpoint_free(&s.file);
    for (int i = 0; i < TEXT_ENCODERS; i++) checkpoint_free(&s.fused[i]);
    for (int i = 0; i < PART_COUNT; i++) checkpoint_free(&s.exported[i]);
    return ok;
}
