#include "cli.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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
    return !output || !*output || output[strlen(output) - 1] == '/';
}

bool names_folder(const settings *s) {
    struct stat found;
    return is_slashed(s->output) || (stat(s->output, &found) == 0 && S_ISDIR(found.st_mode));
}

file_name picture_name(const settings *s, int index, int *next) {
    const char *output = s->output ? s->output : "";
    struct stat found;
    if (!names_folder(s)) return numbered(output, index + 1, s->count > 1);
    for (file_name name;; ++*next) {
        check_length(snprintf(name.chars, PATH_BYTES, "%s%s%s-%05d.png", output, is_slashed(output) ? "" : "/",
                              s->prefix ? s->prefix : "gesso", *next));
        if (lstat(name.chars, &found) != 0) return name;
    }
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
    if (s->save_latents) check(gesso_check_writable(numbered(s->save_latents, 1, count > 1).chars, &error), &error);
}

file_name paint_picture(painter *p, const settings *s, gesso_generate_options *options, int index) {
    gesso_image *image;
    gesso_error error;
    const double start = seconds_now();
    check(gesso_generate(p->model, options, &image, &error), &error);
    const file_name name = picture_name(s, index, &p->next);
    check(gesso_image_save(image, name.chars, &error), &error);
    if (s->save_latents)
        check(gesso_tensor_save(&image->latents, numbered(s->save_latents, index + 1, s->count > 1).chars, &error),
              &error);
    const double seconds = seconds_now() - start;
    if (s->original && !json_array_size(p->pictures)) compare_with_original(s, image);
    note("%dx%d, seed %" PRId64 ", %.1f s", image->width, image->height, image->seed, seconds);
    if (!s->json) puts(name.chars), fflush(stdout);
    json_array_append_new(p->pictures, json_pack("{s:o, s:I, s:i, s:i, s:f, s:s}", "path", json_text(name.chars),
                                                 "seed", (json_int_t)image->seed, "width", image->width, "height",
                                                 image->height, "seconds", seconds, "parameters", image->parameters));
    options->seed = image->seed + 1;
    gesso_image_free(image);
    return name;
}

static void paint_pictures(const settings *s) {
    const int count = s->count ? s->count : 1;
    gesso_generate_options options = generate_options(s);
    const gesso_open_options opening = open_options(s);
    check_outputs(s, count);
    painter p = {open_model(s, &opening), json_array(), 1};
    suit_model(s, gesso_model_describe(p.model), &options);
    for (int index = 0; index < count; index++) paint_picture(&p, s, &options, index);
    gesso_close(p.model);
    print_json(s, json_pack("{s:o, s:f}", "pictures", p.pictures, "peak_memory", peak_memory()));
}

void run_generate(const settings *flags) {
    const settings s = repeat_settings(flags);
    (s.prompt_file ? run_prompt_file : paint_pictures)(&s);
    gesso_parameters_free(s.original);
}
