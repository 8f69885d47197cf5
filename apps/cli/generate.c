#include "cli.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void check_length(int length) {
    if (length >= PATH_BYTES) quit(EXIT_USAGE, "the output's path is too long");
}

// A name with %d or %03d takes the number there. Otherwise one of several pictures takes it before the extension.
static file_name numbered(const char *pattern, int number, bool several) {
    file_name name;
    for (const char *mark = pattern; (mark = strchr(mark, '%')); mark++) {
        const size_t digits = strspn(mark + 1, "0123456789");
        if (digits > 2 || mark[1 + digits] != 'd' || (digits && mark[1] != '0')) continue;
        check_length(snprintf(name.chars, PATH_BYTES, "%.*s%0*d%s", (int)(mark - pattern), pattern,
                              (int)strtol(mark + 1, NULL, 10), number, mark + digits + 2));
        return name;
    }
    const char *dot = strrchr(pattern, '.');
    if (!dot || strchr(dot, '/')) dot = pattern + strlen(pattern);
    check_length(several ? snprintf(name.chars, PATH_BYTES, "%.*s-%d%s", (int)(dot - pattern), pattern, number, dot)
                         : snprintf(name.chars, PATH_BYTES, "%s", pattern));
    return name;
}

static bool is_slashed(const char *output) {
    return !*output || output[strlen(output) - 1] == '/';
}

bool names_folder(const settings *s) {
    struct stat found;
    return !s->output || is_slashed(s->output) || (stat(s->output, &found) == 0 && S_ISDIR(found.st_mode));
}

file_name picture_name(const settings *s, int index, int *next) {
    const char *output = s->output ? s->output : "";
    struct stat found;
    if (!names_folder(s)) return numbered(output, index + 1, s->count > 1);
    for (file_name name;; ++*next) {
        check_length(snprintf(name.chars, PATH_BYTES, "%s%s%s-%05d.%s", output, is_slashed(output) ? "" : "/",
                              s->prefix ? s->prefix : "gesso", *next, s->picture_format ? s->picture_format : "png"));
        if (lstat(name.chars, &found) != 0) return name;
    }
}

file_name latents_name(const settings *s, int index) {
    return numbered(s->save_latents, index + 1, s->count > 1);
}

gesso_generate_options generate_options(const settings *s) {
    gesso_generate_options o;
    gesso_generate_options_init(&o);
    o.prompt = s->prompt;
    o.negative_prompt = s->negative_prompt;
    o.plain_prompt = s->plain_prompt;
    o.skip_missing_loras = s->original && s->prompt == s->original->prompt;
    o.width = s->width;
    o.height = s->height;
    o.vae_tiling = s->vae_tiling;
    o.seed = s->seed;
    choose_sampling(s, &o);
    choose_inputs(s, &o);
    gesso_error error;
    check(gesso_generate_check(&o, &error), &error);
    return o;
}

void check_outputs(const settings *s, int count) {
    gesso_error error;
    int next = 1;
    if (!s->prompt) quit(EXIT_USAGE, "say what to paint, with -p \"a prompt\"");
    if (count > MAX_PICTURES) quit(EXIT_USAGE, "--count is over the limit of %d", MAX_PICTURES);
    if (s->seed > INT64_MAX - count) quit(EXIT_USAGE, "--seed is too large");
    if (s->prefix && strchr(s->prefix, '/')) quit(EXIT_USAGE, "--prefix is part of a name; give the folder with -o");
    check(gesso_image_check_path(picture_name(s, 0, &next).chars, &error), &error);
    if (s->preview) check(gesso_image_check_path(s->preview, &error), &error);
    if (s->save_latents) check(gesso_check_writable(latents_name(s, 0).chars, &error), &error);
}

typedef struct {
    painter *painter;
    const settings *settings;
    int first;
    double started;
} saving;

static gesso_status save_image(const settings *s, const gesso_image *image, const char *path, gesso_error *error) {
    gesso_save_options options;
    gesso_save_options_init(&options);
    if (s->quality) options.quality = s->quality;
    return gesso_image_save_with(image, &options, path, error);
}

// Of each batch's first picture.
static void save_preview(void *user, const gesso_preview *preview) {
    const settings *s = ((saving *)user)->settings;
    gesso_error error;
    if (!s->batch_size || preview->index % s->batch_size == 0)
        check(save_image(s, preview->image, s->preview, &error), &error);
}

// Another run may be looking for a free name in the same folder, so an empty file holds this one for the picture.
// Returns whether there is such a file; if it cannot be made, saving will say why.
static bool claim_name(const settings *s, int index, int *next, file_name *name) {
    int claim;
    do {
        *name = picture_name(s, index, next);
        if (!names_folder(s)) return false;
        claim = open(name->chars, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (claim < 0 && errno == EEXIST);
    if (claim >= 0) close(claim);
    return claim >= 0;
}

static file_name save_as_next(painter *p, const settings *s, const gesso_image *image, int index) {
    file_name name;
    gesso_error error;
    const bool claimed = claim_name(s, index, &p->next, &name);
    const gesso_status status = save_image(s, image, name.chars, &error);
    if (status && claimed) unlink(name.chars);
    check(status, &error);
    return name;
}

static bool save_picture(void *user, const gesso_image *image, int index) {
    saving *run = user;
    const settings *s = run->settings;
    painter *p = run->painter;
    gesso_error error;
    index += run->first;
    const file_name name = save_as_next(p, s, image, index);
    if (s->save_latents) check(gesso_tensor_save(&image->latents, latents_name(s, index).chars, &error), &error);
    if (p->on_saved) p->on_saved(p->user, index, name.chars);
    const double seconds = seconds_now() - run->started;
    run->started += seconds;
    if (s->original && !json_array_size(p->pictures)) compare_with_original(s, image);
    note("%dx%d, seed %" PRId64 ", %.1f s", image->width, image->height, image->seed, seconds);
    if (!s->json) puts(name.chars);
    fflush(stdout);
    json_array_append_new(p->pictures, json_pack("{s:o, s:I, s:i, s:i, s:f, s:s}", "path", json_text(name.chars),
                                                 "seed", (json_int_t)image->seed, "width", image->width, "height",
                                                 image->height, "seconds", seconds, "parameters", image->parameters));
    return true;
}

static void check_purpose(const settings *s, const gesso_model_info *info) {
    const bool upscaler = info->family && strcmp(info->family, "x4-upscaler") == 0;
    if (s->upscaling && !upscaler)
        quit(EXIT_FAILED, "%s is not an upscaler (%s); to enlarge with it, use 'gesso generate -i' with -W", info->name,
             info->summary);
    if (upscaler && !s->upscaling && s->init_image)
        quit(EXIT_USAGE, "%s is an upscaler; use 'gesso upscale'", info->name);
}

void paint_pictures(painter *p, const settings *s, gesso_generate_options *options, int first, int count) {
    gesso_error error;
    check_purpose(s, gesso_model_describe(p->model));
    attach_models(s, options);
    saving run = {p, s, first, seconds_now()};
    options->on_preview = s->preview ? save_preview : NULL;
    options->user = &run;
    check(gesso_generate_many(p->model, options, count, save_picture, &run, &error), &error);
    options->user = NULL;
}

static void run_one_prompt(const settings *s) {
    const int count = s->count ? s->count : 1;
    gesso_generate_options options = generate_options(s);
    const gesso_open_options opening = open_options(s);
    check_outputs(s, count);
    painter p = {open_model(s, &opening), json_array(), 1};
    suit_model(s, gesso_model_describe(p.model), &options);
    paint_pictures(&p, s, &options, 0, count);
    gesso_close(p.model);
    print_json(s, json_pack("{s:o, s:f}", "pictures", p.pictures, "peak_memory", peak_memory()));
}

void run_generate(const settings *flags) {
    const settings s = repeat_settings(flags);
    if (s.prompt_file)
        run_prompt_file(&s);
    else
        run_one_prompt(&s);
    release_inputs();
    free_own_lists(&s, flags);
    gesso_parameters_free(s.original);
}

void run_upscale(const settings *flags) {
    settings s = *flags;
    s.upscaling = true;
    if (!s.model) s.model = DEFAULT_UPSCALER;
    if (!s.init_image && !s.prompt_file) quit(EXIT_USAGE, "name the picture to enlarge, with -i");
    if (!s.prompt && !s.from && !s.prompt_file) s.prompt = "";
    run_generate(&s);
}
