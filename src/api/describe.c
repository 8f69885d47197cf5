// What a model holds, in the public structs.
#include "api/api.h"

#include "formats/engine_file.h"

static gesso_port describe_port(const model *m, const network *n, int index) {
    const port *p = &n->inputs[index];
    const input_shapes typical =
        n->profile.given ? n->profile.opt : network_shapes(n, n->rows_per_picture, m->width, m->height);
    gesso_port out = {p->name, (gesso_dtype)(p->stated ? p->stated : p->dtype), p->shape.rank,
                      .has_profile = n->profile.given, .is_shape_tensor = p->is_shape_tensor};
    for (int axis = 0; axis < out.rank; axis++) {
        out.shape[axis] = max64(p->shape.dims[axis], -1);
        out.axis_names[axis] = port_axis_name(p, axis);
    }
    for (int axis = 0; axis < typical.of[index].rank; axis++) {
        out.typical[axis] = p->is_shape_tensor && p->dtype == DTYPE_F32 ? 1 : typical.of[index].dims[axis];
        out.min[axis] = n->profile.min.of[index].dims[axis];
        out.max[axis] = n->profile.max.of[index].dims[axis];
    }
    return out;
}

static bool describe_part(gesso_model *m, model_part *part, part_record *r, gesso_error *err) {
    const weight_set *set = &part->weights;
    r->part = part;
    r->public = (gesso_part){set->name, weights_bytes(set), 0, accelerator_name(set->home.card)};
    for (int i = 0; i < part->network.input_count; i++) r->inputs[i] = describe_port(m->model, &part->network, i);
    if (!(r->weights = arena_alloc(&m->memory, set->count, sizeof *r->weights, err))) return false;
    for (int i = 0; i < set->count; i++) {
        const stored_weight *w = &set->items[i];
        const char *dot = strrchr(w->name, '.');
        const char *layer = dot ? arena_copy(&m->memory, w->name, dot - w->name, err) : w->name;
        if (!layer) return false;
        r->weights[i] = (gesso_weight){w->name,
                                       layer,
                                       role_name(w->role),
                                       dtype_name(w->type.dtype),
                                       w->type.shape.rank,
                                       .bytes = type_bytes(&w->type)};
        memcpy(r->weights[i].shape, w->type.shape.dims, sizeof w->type.shape.dims);
    }
    return profile_memory(&part->network, &m->options, &r->public.reserved_bytes, err);
}

// 0 unless the model is an engine, or a folder of them.
static int latest_engine_version(const model_source *source) {
    int version = 0;
    for (const bytes *file = source->engines; file < source->engines + PART_COUNT; file++)
        if (file->size) version = (int)max64(version, engine_version(*file));
    return version;
}

// That of its first part, unless any is in int8.
static dtype overall_precision(const gesso_model *m) {
    for (size_t i = 0; i < m->part_count; i++)
        if (m->parts[i].part->weights.precision == DTYPE_I8) return DTYPE_I8;
    return m->parts[0].part->weights.precision;
}

bool describe_model(gesso_model *m, gesso_error *err) {
    const model *inner = m->model;
    for (model_part *part = m->model->parts; part < inner->parts + PART_COUNT; part++)
        if (part->present && !describe_part(m, part, &m->parts[m->part_count++], err)) return false;
    gesso_error why_not;
    const bool paints = check_paints(inner, &why_not);
    const model_summary *summary = &m->summary;
    if (!summarise_model(inner, &m->summary, err)) return false;
    m->info = (gesso_model_info){.name = inner->source.name,
                                 .kind = inner->source.kind,
                                 .precision = dtype_name(overall_precision(m)),
                                 .engine_version = latest_engine_version(&inner->source),
                                 .clip_skip = inner->clip_skip,
                                 .width = paints ? inner->width : 0,
                                 .height = paints ? inner->height : 0,
                                 .threads = m->options.target.threads,
                                 .isa = m->options.target.isa,
                                 .family = summary->family,
                                 .prediction = summary->prediction,
                                 .summary = summary->line,
                                 .has_ema = inner->source.clues.has_ema,
                                 .unused_tensors = summary->unused_count,
                                 .steps = summary->advice.steps,
                                 .cfg_scale = summary->advice.cfg_scale,
                                 .sampler = summary->advice.sampler,
                                 .schedule = summary->advice.schedule};
    return true;
}

part_record *find_record(gesso_model *m, const char *part, gesso_error *err) {
    const model_part *found = require(m, "model", err) ? model_find_part(m->model, part, err) : NULL;
    for (size_t i = 0; found && i < m->part_count; i++)
        if (m->parts[i].part == found) return &m->parts[i];
    return NULL;
}

const gesso_model_info *gesso_model_describe(const gesso_model *m) {
    return m ? &m->info : NULL;
}

const gesso_part *gesso_model_part(const gesso_model *m, size_t index) {
    return m && index < m->part_count ? &m->parts[index].public : NULL;
}

const gesso_port *gesso_part_input(const gesso_part *part, size_t index) {
    const part_record *r = (const part_record *)part;
    return r && index < (size_t)r->part->network.input_count ? &r->inputs[index] : NULL;
}

const gesso_weight *gesso_part_weight(const gesso_part *part, size_t index) {
    const part_record *r = (const part_record *)part;
    return r && index < (size_t)r->part->weights.count ? &r->weights[index] : NULL;
}
