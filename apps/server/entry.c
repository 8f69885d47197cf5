// One file or folder of the catalog: what it is, and how to open it.
#include "state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

entry *entry_create(const char *source, const char *name) {
    entry *e = calloc(1, sizeof *e);
    if (!e || !(e->source = strdup(source)) || !(e->name = strdup(name))) {
        entry_free(e);
        return NULL;
    }
    make_utf8(e->name);
    e->present = true;
    stat(source, &e->file); // a hub's name has none
    return e;
}

void entry_free(entry *e) {
    if (!e) return;
    free(e->name);
    free(e->source);
    free(e->fault);
    free(e);
}

bool flags_describe(const server *s, const entry *e) {
    return e->is_main || (!s->options->model && e->role == ROLE_MODEL && !e->by_flag);
}

gesso_open_options opening_of(const server *s, const entry *e) {
    gesso_open_options o = s->options->opening;
    o.on_log = NULL;
    o.on_progress = NULL;
    o.should_cancel = NULL;
    if (flags_describe(s, e)) return o;
    o.vae = o.text_encoder = o.text_encoder_2 = o.config = o.family = NULL;
    o.min_shapes = o.opt_shapes = o.max_shapes = o.dims = o.calibration = NULL;
    o.clip_skip = o.native_size = o.in_channels = o.max_batch_size = o.image_width = o.image_height = 0;
    o.prediction = GESSO_PREDICTION_DEFAULT;
    o.ema = false;
    o.allow_network &= e->by_flag;
    if (e->role != ROLE_MODEL) o.lora_dir = o.embedding_dir = o.cpu_ops = o.device_ops = o.fp32_ops = NULL;
    return o;
}

static int count_parts(const gesso_model *model, const char *prefix) {
    int count = 0;
    const gesso_part *part;
    for (size_t i = 0; (part = gesso_model_part(model, i)); i++) count += !strncmp(part->name, prefix, strlen(prefix));
    return count;
}

static role role_of(const gesso_model *model) {
    const gesso_model_info *info = gesso_model_describe(model);
    if (info->width) return info->family && strcmp(info->family, "x4-upscaler") == 0 ? ROLE_UPSCALER : ROLE_MODEL;
    if (count_parts(model, "unet")) return ROLE_NONE;
    if (count_parts(model, "controlnet")) return ROLE_CONTROL_NET;
    return count_parts(model, "vae_decoder") ? ROLE_VAE : ROLE_NONE;
}

#define COPY_TEXT(array, text) snprintf(array, sizeof(array), "%s", (text) ? (text) : "")

gesso_status entry_examine(const server *s, entry *e, const gesso_open_options *observer, gesso_error *error) {
    gesso_open_options o = opening_of(s, e);
    o.describe_only = true;
    o.device = "cpu";
    o.cache_dir = o.lora_dir = o.embedding_dir = NULL;
    if (observer) {
        o.user = observer->user;
        o.on_progress = observer->on_progress;
        o.should_cancel = observer->should_cancel;
    }
    gesso_model *model;
    e->role = ROLE_NONE;
    if (gesso_open(e->source, &o, &model, error)) return error->status;
    const gesso_model_info *info = gesso_model_describe(model);
    e->role = role_of(model);
    e->width = info->width;
    e->height = info->height;
    e->clip_skip = info->clip_skip;
    e->own_nets = count_parts(model, "controlnet");
    e->encodes = count_parts(model, "vae_encoder");
    e->steps = info->steps;
    e->cfg_scale = info->cfg_scale;
    COPY_TEXT(e->family, info->family);
    snprintf(e->summary, sizeof e->summary, "%.*s", (int)sizeof e->summary - 1, for_client(s, info->summary).chars);
    COPY_TEXT(e->sampler, info->sampler);
    COPY_TEXT(e->schedule, info->schedule);
    const bool usable = e->is_main ? e->role == ROLE_MODEL : e->role != ROLE_NONE;
    // Asked for a picture, the library says at once what the model lacks, and the cure.
    if (!usable) gesso_generate(model, NULL, &(gesso_image *){NULL}, error);
    gesso_close(model);
    return usable ? GESSO_OK : error->status;
}

bool entry_classify(const server *s, entry *e) {
    gesso_error error = {0};
    gesso_file_info *file = NULL;
    const bool read = S_ISDIR(e->file.st_mode) || !gesso_identify(e->source, &file, &error);
    const bool is_model = file ? file->is_model : read;
    e->role = ROLE_NONE;
    if (file && !is_model) snprintf(error.message, sizeof error.message, "it is %s", file->title);
    if (is_model) entry_examine(s, e, NULL, &error);
    // Without -m, the flags describe every model. They may bring what one lacked.
    if (is_model && !s->options->model && (e->role == ROLE_MODEL || e->role == ROLE_NONE)) {
        e->role = ROLE_MODEL;
        entry_examine(s, e, NULL, &error);
    }
    if (e->role == ROLE_NONE) e->fault = strdup(error.message);
    gesso_file_info_free(file);
    return is_model || (!read && extension_among(e->source, WEIGHT_EXTENSIONS));
}

json_t *entry_name(const entry *e) {
    return json_string(e->name);
}

const char *own_net_name(const entry *model, int index) {
    static const char *const NAMES[] = {"controlnet", "controlnet_2", "controlnet_3", "controlnet_4"};
    return index < model->own_nets && index < (int)COUNT_OF(NAMES) ? NAMES[index] : NULL;
}
