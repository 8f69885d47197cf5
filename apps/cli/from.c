// --from: the settings of a picture, or of a pasted parameters text, become the flags that were not given.
#include "from.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

bool as_it_is(const origin *o, const char *flag, const char *value) {
    if (!was_given(o->settings, flag)) set_flag(o->settings, flag, value);
    return true;
}

bool no_effect(const origin *o, const char *flag, const char *value) {
    return true;
}

// For a setting that gesso has only one way of. The table gives that value in place of a flag.
static bool only(const origin *o, const char *usual, const char *value) {
    return strcasecmp(value, usual) == 0;
}

static bool if_known(const origin *o, const char *flag, const char *value) {
    gesso_generate_options trial;
    gesso_generate_options_init(&trial);
    if (strcmp(flag, "sampler") == 0)
        trial.sampler = value;
    else
        trial.schedule = value;
    return was_given(o->settings, flag) || (!gesso_generate_check(&trial, NULL) && as_it_is(o, flag, value));
}

// A1111 rounds a side down to a multiple of 8. An upscaler's size follows from its picture.
static bool read_size(const origin *o, const char *flag, const char *value) {
    settings *s = o->settings;
    char *end;
    const long width = strtol(value, &end, 10), height = *end == 'x' ? strtol(end + 1, &end, 10) : 0;
    const int multiple = o->is_ours && (s->init_image || s->control_images.count) ? 1 : 8;
    if (*end || width < multiple || height < multiple || width > INT32_MAX || height > INT32_MAX) return false;
    if (!s->width && !s->upscaling) s->width = (int)width / multiple * multiple;
    if (!s->height && !s->upscaling) s->height = (int)height / multiple * multiple;
    return true;
}

// 0 unless the model is an engine, which has it baked in.
static int engines_clip_skip(const settings *s) {
    gesso_model *model = NULL;
    if (!s->text_encoder && is_engine(s->model)) gesso_open(s->model, NULL, &model, NULL);
    const int skip = model ? gesso_model_describe(model)->clip_skip : 0;
    gesso_close(model);
    return skip;
}

// For A1111, 1 is the model's own, whatever the family.
static bool read_clip_skip(const origin *o, const char *flag, const char *value) {
    if (was_given(o->settings, flag) || (!o->is_ours && strcmp(value, "1") == 0)) return true;
    const int baked = engines_clip_skip(o->settings);
    return baked ? baked == strtol(value, NULL, 10) : as_it_is(o, flag, value);
}

static bool read_rng(const origin *o, const char *flag, const char *value) {
    if (strcasecmp(value, "CPU") == 0) return as_it_is(o, flag, "cpu");
    return strcasecmp(value, "GPU") == 0 || strcasecmp(value, "NV") == 0 || strcasecmp(value, "cuda") == 0;
}

static bool read_noise_schedule(const origin *o, const char *flag, const char *value) {
    return strcmp(value, "Zero Terminal SNR") == 0 ? as_it_is(o, flag, "true") : strcmp(value, "Default") == 0;
}

static bool read_sigmas(const origin *o, const char *flag, const char *value) {
    return was_given(o->settings, "steps") || was_given(o->settings, "schedule") || as_it_is(o, flag, value);
}

// A picture never chooses a file outside the current folder, or a download.
bool find_model(const char *name, file_name *path) {
    static const char *const ENDINGS[] = {"", ".gesso", ".safetensors", ".ckpt", ".pth", ".gguf"};
    if (*name == '.' || strchr(name, '/')) return false;
    const char *hash = strrchr(name, '[');
    const int lengths[] = {(int)strlen(name),
                           hash && hash > name + 1 ? (int)(hash - name) - 1 : 0}; // with it, and without
    for (size_t i = 0; i < COUNT_OF(lengths) && lengths[i]; i++)
        for (size_t j = 0; j < COUNT_OF(ENDINGS); j++) {
            snprintf(path->chars, PATH_BYTES, "%.*s%s", lengths[i], name, ENDINGS[j]);
            if (access(path->chars, F_OK) == 0 || strcmp(path->chars, "demo") == 0) return true;
        }
    return false;
}

static bool read_taesd(const origin *o, const char *flag, const char *value) {
    static file_name path;
    return was_given(o->settings, flag) || (find_model(value, &path) && as_it_is(o, flag, path.chars));
}

static bool read_model(const origin *o, const char *flag, const char *value) {
    static file_name path;
    const char *usual = strchr(o->settings->upscaling ? DEFAULT_UPSCALER : GESSO_DEFAULT_MODEL, '/') + 1;
    return was_given(o->settings, flag) || strcmp(value, usual) == 0 ||
           (find_model(value, &path) && as_it_is(o, flag, path.chars));
}

static bool by_flag_alone(const origin *o, const char *flag, const char *value) {
    return was_given(o->settings, flag);
}

// A1111's key, which does not say which tiny autoencoder it was. gesso's pictures do, in another.
static bool read_decoder(const origin *o, const char *flag, const char *value) {
    return strcasecmp(value, "Full") == 0 || was_given(o->settings, flag) || gesso_parameters_get(o->text, "TAESD");
}

// An engine has its own, which is compared afterwards.
static bool read_precision(const origin *o, const char *flag, const char *value) {
    return strcmp(value, "int8") == 0 && (is_engine(o->settings->model) || as_it_is(o, flag, value));
}

static const known_key KEYS[] = {
    {"Steps", as_it_is, "steps"},
    {"Sampler", if_known, "sampler"},
    {"Schedule type", if_known, "schedule"},
    {"CFG scale", as_it_is, "cfg-scale"},
    {"Seed", as_it_is, "seed"},
    {"Size", read_size},
    {"Model", read_model, "model"},
    {"VAE", by_flag_alone, "vae"},
    {"Text encoder", by_flag_alone, "text-encoder"},
    {"Text encoder 2", by_flag_alone, "text-encoder-2"},
    {"Clip skip", read_clip_skip, "clip-skip"},
    {"ENSD", as_it_is, "noise-seed-delta"},
    {"RNG", read_rng, "rng"},
    {"Eta", as_it_is, "eta"},
    {"Eta DDIM", as_it_is, "eta"},
    {"Noise Schedule", read_noise_schedule, "zero-terminal-snr"},
    {"Emphasis", only, "Original"},
    {"Face restoration", only, "None"},
    {"VAE Decoder", read_decoder, "taesd"},
    // gesso's own.
    {"Sigmas", read_sigmas, "sigmas"},
    {"Solver order", as_it_is, "solver-order"},
    {"Solver type", as_it_is, "solver-type"},
    {"Keep solver order", as_it_is, "no-lower-order-final"},
    {"Beta start", as_it_is, "beta-start"},
    {"Beta end", as_it_is, "beta-end"},
    {"Train timesteps", as_it_is, "train-timesteps"},
    {"Guidance rescale", as_it_is, "guidance-rescale"},
    {"Thresholding", as_it_is, "thresholding"},
    {"Threshold ratio", as_it_is, "threshold-ratio"},
    {"Threshold floor", as_it_is, "threshold-floor"},
    {"Plain prompt", as_it_is, "plain-prompt"},
    {"VAE tiling", as_it_is, "vae-tiling"},
    {"Precision", read_precision, "precision"},
    {"CFG start", as_it_is, "guidance-start"},
    {"CFG end", as_it_is, "guidance-end"},
    {"Cache interval", as_it_is, "cache-interval"},
    {"Cache depth", as_it_is, "cache-depth"},
    {"Token downsampling", as_it_is, "token-downsampling"},
    {"TAESD", read_taesd, "taesd"},
    {"Compat", as_it_is, "compat"},
    // These are compared once the new picture's are known.
    {"Model hash", no_effect},
    {"VAE hash", no_effect},
    {"Lora hashes", no_effect},
    {"TI hashes", no_effect},
    {"Version", no_effect},
    {"User", no_effect},
    {"Hashes", no_effect},
    {"Created Date", no_effect},
};

static bool honour(const origin *o, const gesso_setting *setting) {
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        if (strcasecmp(KEYS[i].key, setting->key) == 0) return KEYS[i].read(o, KEYS[i].flag, setting->value);
    const known_key *other = find_picture_key(setting->key);
    return other && other->read(o, other->flag, setting->value);
}

static bool looks_like_picture(const char *path) {
    char start[4] = "";
    FILE *file = fopen(path, "rb");
    const bool read = file && fread(start, sizeof start, 1, file) == 1;
    if (file) fclose(file);
    return read && (!memcmp(start, "\x89PNG", 4) || !memcmp(start, "\xff\xd8\xff", 3) || !memcmp(start, "RIFF", 4));
}

static gesso_parameters *read_parameters(const char *from) {
    const bool pasted = access(from, F_OK) != 0 && strstr(from, ": ");
    gesso_file_info *picture =
        !pasted && is_regular_file(from) && looks_like_picture(from) ? identify_file(from) : NULL;
    if (picture && !picture->parameters)
        quit(EXIT_FAILED, "%s holds no parameters text; many sites and editors remove it, and ComfyUI writes none",
             from);
    char *saved = picture || pasted ? NULL : read_text_file(from);
    gesso_parameters *text;
    gesso_error error;
    const char *typed = saved ? saved : from;
    check(gesso_parameters_read(picture ? picture->parameters : typed, &text, &error), &error);
    gesso_file_info_free(picture);
    gesso_text_free(saved);
    if (!text->count)
        quit(EXIT_FAILED, "%s does not end in a line of settings such as 'Steps: 20, Sampler: Euler, Seed: 1'",
             pasted ? "the text after --from" : from);
    return text;
}

static void note_other_noise(const char *sampler) {
    static const char *const DIFFERENT[] = {"SDE", "DDIM", "PLMS", "UniPC", "LCM"};
    for (size_t i = 0; sampler && i < COUNT_OF(DIFFERENT); i++)
        if (strcasestr(sampler, DIFFERENT[i])) {
            note("warning: %s does not take A1111's very steps or noise, so the picture will differ", sampler);
            return;
        }
}

settings repeat_settings(const settings *flags) {
    settings s = *flags;
    if (!s.from) return s;
    const gesso_parameters *text = s.original = read_parameters(s.from);
    const char *version = gesso_parameters_get(text, "Version");
    const origin o = {&s, text, version && strncmp(version, "gesso ", strlen("gesso ")) == 0};
    if (!s.prompt) s.prompt = text->prompt;
    if (!s.negative_prompt) s.negative_prompt = text->negative_prompt;
    if (!s.compat && !o.is_ours) s.compat = "a1111";
    repeat_controls(&o);
    for (const gesso_setting *setting = text->settings; setting < text->settings + text->count; setting++) {
        blame("--from: %s", setting->key);
        if (!honour(&o, setting)) note("warning: cannot honour %.80s: %.200s", setting->key, setting->value);
    }
    blame(NULL);
    note_missing_pictures(&o);
    if (!o.is_ours && !flags->sampler) note_other_noise(s.sampler);
    return s;
}

// A list such as "first: 0123456789ab, second: ba9876543210". A file may have been renamed.
static void compare_hash_lists(const char *kind, const char *theirs, const char *ours) {
    while (theirs && *(theirs += strspn(theirs, ", "))) {
        const int length = (int)strcspn(theirs, ","), name_length = (int)strcspn(theirs, ":,");
        char hash[11] = "";
        if (name_length < length) sscanf(theirs + name_length, ": %10[0-9a-f]", hash);
        if (!ours || !strstr(ours, hash))
            note("warning: the original had the %s %.*s, which is missing here or is another file", kind, name_length,
                 theirs);
        theirs += length;
    }
}

static bool differs(const gesso_parameters *a, const gesso_parameters *b, const char *key) {
    const char *first = gesso_parameters_get(a, key), *second = gesso_parameters_get(b, key);
    return first && second && strncasecmp(first, second, strlen(first)) != 0;
}

void compare_with_original(const settings *s, const gesso_image *image) {
    const gesso_parameters *theirs = s->original;
    gesso_parameters *ours;
    gesso_error error;
    check(gesso_parameters_read(image->parameters, &ours, &error), &error);
    const bool by_hash = gesso_parameters_get(theirs, "Model hash") && gesso_parameters_get(ours, "Model hash");
    const char *key = by_hash ? "Model hash" : "Model";
    if (differs(theirs, ours, key))
        note("warning: the original was made with another model: its %s is %s, not %s", key,
             gesso_parameters_get(theirs, key), gesso_parameters_get(ours, key));
    if (differs(theirs, ours, "VAE hash")) note("warning: the original was made with another VAE");
    if (gesso_parameters_get(theirs, "Precision") && !gesso_parameters_get(ours, "Precision") && !s->precision)
        note("warning: the original was made in int8, and this one is not");
    if (!s->no_hashes) {
        compare_hash_lists("LoRA", gesso_parameters_get(theirs, "Lora hashes"),
                           gesso_parameters_get(ours, "Lora hashes"));
        compare_hash_lists("embedding", gesso_parameters_get(theirs, "TI hashes"),
                           gesso_parameters_get(ours, "TI hashes"));
    }
    gesso_parameters_free(ours);
}
