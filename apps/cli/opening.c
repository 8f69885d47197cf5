// From flags to an open model, and the tensors that its networks take and give.
#include "cli.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static gesso_precision parse_precision(const char *name) {
    if (!name) return GESSO_PRECISION_DEFAULT;
    return GESSO_PRECISION_FP32 + choose("precision", name, "fp32|fp16|bf16|int8");
}

static size_t parse_gigabytes(double size) {
    if (size <= 0 || size > 1e6) quit(EXIT_USAGE, "--max-vram takes a size in GB, such as 6.5");
    return isnan(size) ? 0 : (size_t)ceil(size * 1e9);
}

static gesso_prediction parse_prediction(const char *name) {
    if (!name) return GESSO_PREDICTION_DEFAULT;
    if (strcmp(name, "epsilon") == 0 || strcmp(name, "eps") == 0) return GESSO_PREDICTION_EPSILON;
    if (strcmp(name, "v") == 0 || strcmp(name, "v_prediction") == 0) return GESSO_PREDICTION_V;
    if (strcmp(name, "sample") != 0) quit(EXIT_USAGE, "--prediction takes epsilon, v or sample, not '%s'", name);
    return GESSO_PREDICTION_SAMPLE;
}

static void parse_image_size(const char *text, gesso_open_options *o) {
    char *end;
    const long width = strtol(text, &end, 10), height = *end == 'x' ? strtol(end + 1, &end, 10) : width;
    if (*end || width < 1 || height < 1 || width > INT32_MAX || height > INT32_MAX)
        quit(EXIT_USAGE, "--image-size takes a side such as 512, or a size such as 768x512, not '%s'", text);
    o->image_width = (int)width;
    o->image_height = (int)height;
}

enum { JOINED_BYTES = 1024 };

static const char *with_commas(const char *flag, const string_list *items, char joined[JOINED_BYTES]) {
    for (size_t i = 0, used = 0; i < (size_t)items->count; i++) {
        used += snprintf(joined + used, JOINED_BYTES - used, "%s,", items->items[i]);
        if (used >= JOINED_BYTES) quit(EXIT_USAGE, "--%s is given more than it can take", flag);
    }
    return joined;
}

gesso_open_options open_options(const settings *s) {
    static char passes[JOINED_BYTES], dims[JOINED_BYTES], ops[3][JOINED_BYTES];
    gesso_open_options o;
    gesso_open_options_init(&o);
    o.part = s->part;
    o.vae = s->vae;
    o.text_encoder = s->text_encoder;
    o.text_encoder_2 = s->text_encoder_2;
    o.config = s->config;
    o.family = s->family;
    o.prediction = parse_prediction(s->prediction);
    o.native_size = s->native_size;
    o.in_channels = s->in_channels;
    o.ema = s->ema;
    o.control_nets = s->bundled_nets.items;
    o.control_net_count = s->bundled_nets.count;
    const int own_nets = s->bundled_nets.count ? s->bundled_nets.count : s->control_pooling.count;
    if (!s->control_nets.count) o.control_pooling = choose_pooling(s, own_nets);
    o.device = s->device;
    o.cpu_ops = with_commas("cpu-ops", &s->cpu_ops, ops[0]);
    o.device_ops = with_commas("device-ops", &s->device_ops, ops[1]);
    o.fp32_ops = with_commas("fp32-ops", &s->fp32_ops, ops[2]);
    o.no_fallback = s->no_fallback;
    o.max_vram = parse_gigabytes(s->max_vram);
    o.calibration = s->calibration;
    o.isa = s->isa;
    o.precision = parse_precision(s->precision);
    o.threads = s->threads;
    o.clip_skip = s->clip_skip;
    o.allow_network = true;
    o.keep_parts = s->keep_parts;
    o.min_shapes = s->min_shapes;
    o.opt_shapes = s->opt_shapes;
    o.max_shapes = s->max_shapes;
    o.max_batch_size = s->max_batch_size;
    if (s->image_size) parse_image_size(s->image_size, &o);
    o.cache_dir = s->cache_dir;
    o.lora_dir = s->lora_dir;
    o.embedding_dir = s->embedding_dir;
    o.no_hashes = s->no_hashes;
    o.disabled_passes = with_commas("disable-pass", &s->disabled_passes, passes);
    o.dims = with_commas("dim", &s->dims, dims);
    o.dump_ir_dir = s->dump_ir;
    o.on_log = show_log;
    o.on_progress = show_progress;
    o.should_cancel = was_interrupted;
    o.on_pass = s->pass_stats ? show_pass : NULL;
    return o;
}

gesso_model *open_model(const settings *s, const gesso_open_options *options) {
    gesso_model *model;
    gesso_error error;
    check(gesso_open(s->model ? s->model : GESSO_DEFAULT_MODEL, options, &model, &error), &error);
    const gesso_model_info *info = gesso_model_describe(model);
    if (s->verbose)
        note("%s: %s, %s, on %d threads with %s", info->name, info->kind, info->precision, info->threads, info->isa);
    const gesso_part *part;
    for (size_t i = 0; s->verbose && (part = gesso_model_part(model, i)); i++)
        if (!is_on_cpu(part)) note("%s runs on %s", part->name, part->device);
    put_on_loras(s, model);
    return model;
}

bool is_regular_file(const char *path) {
    struct stat found;
    return path && stat(path, &found) == 0 && S_ISREG(found.st_mode);
}

gesso_file_info *identify_file(const char *path) {
    gesso_file_info *info = NULL;
    gesso_error error;
    if (is_regular_file(path)) check(gesso_identify(path, &info, &error), &error);
    return info;
}

bool is_engine(const char *path) {
    gesso_file_info *file = identify_file(path);
    const bool found = file && strcmp(file->kind, "engine") == 0;
    gesso_file_info_free(file);
    return found;
}

bool is_on_cpu(const gesso_part *part) {
    return strcmp(part->device, "cpu") == 0;
}

gesso_context *create_context(gesso_model *model, const char *part) {
    gesso_context *context;
    gesso_error error;
    check(gesso_context_create(model, part, &context, &error), &error);
    return context;
}

file_name load_sample(const char *folder, const gesso_port *port, gesso_tensor *sample) {
    file_name path;
    gesso_error error;
    snprintf(path.chars, PATH_BYTES, "%s/%s.npy", folder, port->name);
    check(gesso_tensor_load(path.chars, sample, &error), &error);
    sample->name = port->name;
    return path;
}

size_t allocate_outputs(const gesso_context *context, gesso_tensor outputs[MAX_TENSORS]) {
    size_t count = 0;
    for (const gesso_tensor *output; (output = gesso_context_output(context, count)); count++) {
        if (count == MAX_TENSORS)
            quit(EXIT_FAILED, "this program takes at most %d outputs; the C API takes more", MAX_TENSORS);
        outputs[count] = *output;
        outputs[count].data = must(malloc(gesso_tensor_bytes(output) + 1));
    }
    return count;
}

void release_tensors(gesso_tensor *tensors, size_t count) {
    for (size_t i = 0; i < count; i++) free(tensors[i].data);
}
