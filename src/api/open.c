#include "api/api.h"

#include "backends/cpu/cpu.h"
#include "models/engines/engine_cache.h"
#include "models/model_profile.h"
#include "models/probe.h"

#include <stdlib.h>

static const gesso_open_options DEFAULTS = {.size = sizeof DEFAULTS};

void gesso_open_options_defaults(gesso_open_options *options, size_t size) {
    write_options(options, size, &DEFAULTS);
}

static bool keep_text(gesso_model *m, const char *given, const char **kept, gesso_error *err) {
    return !given || (*kept = arena_format(&m->memory, err, "%s", given));
}

static bool configure(gesso_model *m, const gesso_open_options *o, gesso_error *err) {
    session_options *s = &m->options;
    m->keep_parts = o->keep_parts;
    m->describe_only = o->describe_only;
    s->compare_layers = o->compare_layers;
    s->observer = (observer){o->user, o->on_log, o->on_progress, o->should_cancel, o->on_layer, o->on_pass};
    s->wishes.no_fallback = o->no_fallback;
    m->max_vram = (int64_t)(o->max_vram < INT64_MAX ? o->max_vram : 0);
    m->in_bf16 = o->precision == GESSO_PRECISION_BF16;
    if (!keep_text(m, o->dump_ir_dir, &s->dump_folder, err) || !keep_text(m, o->cpu_ops, &s->wishes.cpu_ops, err) ||
        !keep_text(m, o->device_ops, &s->wishes.device_ops, err) ||
        !keep_text(m, o->fp32_ops, &s->wishes.fp32_ops, err) || !check_device_list(o->device, err))
        return false;
    if ((unsigned)o->precision > GESSO_PRECISION_INT8) return FAIL(err, GESSO_INVALID_ARGUMENT, "no such precision");
    if (o->calibration && o->precision != GESSO_PRECISION_INT8)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "a calibration table is for the precision int8");
    if ((unsigned)o->prediction > GESSO_PREDICTION_SAMPLE)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "no such prediction");
    return parse_pass_set(o->disabled_passes, &s->disabled_passes, err) &&
           cpu_backend.describe(o->isa, o->threads, &s->target, err) &&
           (!o->calibrate || (m->calibrator = calibrator_create(&s->target, err)));
}

static model_options model_options_of(const gesso_open_options *o, const observer *to) {
    static const dtype PRECISIONS[] = {
        [GESSO_PRECISION_FP32] = DTYPE_F32, [GESSO_PRECISION_FP16] = DTYPE_F16, [GESSO_PRECISION_INT8] = DTYPE_I8};
    static const char *const PREDICTIONS[] = {NULL, "epsilon", "v_prediction", "sample"};
    return (model_options){.part = o->part,
                           .vae = o->vae,
                           .text_encoders = {o->text_encoder, o->text_encoder_2},
                           .precision = PRECISIONS[o->precision],
                           .clip_skip = o->clip_skip,
                           .config = o->config,
                           .family = o->family,
                           .prediction = PREDICTIONS[o->prediction],
                           .native_size = o->native_size,
                           .in_channels = o->in_channels,
                           .ema = o->ema,
                           .allow_network = o->allow_network,
                           .observer = to,
                           .control_nets = o->control_nets,
                           .control_net_count = o->control_net_count,
                           .control_pooling = o->control_pooling,
                           .dims = o->dims,
                           .float_layers = o->fp32_ops,
                           .calibration = o->calibration};
}

static bool open_model(gesso_model *m, const char *source, const gesso_open_options *o, gesso_error *err) {
    const model_options options = model_options_of(o, &m->options.observer);
    const profile_request profile = {o->min_shapes,     o->opt_shapes,  o->max_shapes,
                                     o->max_batch_size, o->image_width, o->image_height};
    const char *device = o->calibrate ? "cpu" : o->device;
    m->model = model_open(source, &options, err);
    if (!m->model || !note_model_files(m, err) || !check_wishes(m, err) || !settle_parts(m, device, err)) return false;
    // A cached engine remembers the trial's result, but a profile may depend on it, through the model's own size.
    const bool trial_now = !o->describe_only && (!o->cache_dir || (o->max_batch_size && !o->image_width));
    if (o->describe_only && o->cache_dir) m->model->prediction_unknown = false;
    if ((trial_now && !probe_prediction(m->model, &m->options, err)) || !model_set_profiles(m->model, &profile, err))
        return false;
    const bool borrows = o->vae || o->text_encoder || o->text_encoder_2 || o->control_net_count || o->control_pooling;
    if (!o->cache_dir || (m->model->source.manifest && !borrows)) return true; // an engine needs no copy
    model *cached = engine_cache_open(m->model, &options, o->cache_dir, &m->options, err);
    model_close(m->model);
    m->model = cached;
    return cached && settle_parts(m, device, err);
}

gesso_status gesso_open(const char *source, const gesso_open_options *options, gesso_model **model_out,
                        gesso_error *error) {
    gesso_error err;
    gesso_open_options o = DEFAULTS;
    gesso_model *m = NULL;
    const bool ok = require(source, "source", &err) && require(model_out, "place for the model", &err) &&
                    read_options(&o, options, &err) && (m = allocate(1, sizeof *m, &err)) &&
                    (pthread_mutex_init(&m->lock, NULL) == 0 || FAIL_MEMORY(&err)) && configure(m, &o, &err) &&
                    open_model(m, source, &o, &err) && describe_model(m, &err) && open_addons(m, &o, &err) &&
                    (!m->calibrator || calibrator_watch(m->calibrator, m->model, &err));
    if (ok) announce_model(m->model, &m->summary, m->info.width && !o.describe_only, &m->options.observer);
    if (!ok) gesso_close(m);
    if (model_out) *model_out = ok ? m : NULL;
    return conclude(ok, &err, error);
}

void gesso_close(gesso_model *m) {
    if (!m) return;
    pipeline_destroy(m->pipeline);
    model_close(m->model);
    for (int i = 0; i < MAX_CARDS; i++) accelerator_close(m->cards[i]);
    calibrator_destroy(m->calibrator);
    lora_stack_free(&m->loras);
    embeddings_free(&m->embeddings);
    arena_free(&m->memory);
    pthread_mutex_destroy(&m->lock);
    free(m);
}
