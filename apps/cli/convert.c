#include "cli.h"

#include <stdio.h>
#include <string.h>

static gesso_format parse_format(const char *name) {
    if (!name) quit(EXIT_USAGE, "say what to write, with --to diffusers or --to safetensors");
    if (strcmp(name, "diffusers") == 0) return GESSO_FORMAT_DIFFUSERS;
    if (strcmp(name, "safetensors") != 0) quit(EXIT_USAGE, "--to takes diffusers or safetensors, not '%s'", name);
    return GESSO_FORMAT_SAFETENSORS;
}

void run_convert(const settings *s) {
    const double start = seconds_now();
    gesso_error error;
    gesso_open_options opening = open_options(s);
    gesso_convert_options options;
    gesso_convert_options_init(&options);
    options.format = parse_format(s->format);
    options.precision = opening.precision ? opening.precision : GESSO_PRECISION_FP32;
    if (!s->output) quit(EXIT_USAGE, "name what to write, with -o");
    if (options.format == GESSO_FORMAT_SAFETENSORS) check(gesso_check_writable(s->output, &error), &error);
    // The precision picks among a folder's variants. An engine has only the one that it was compiled in.
    const bool engines =
        is_engine(s->model) || is_engine(s->vae) || is_engine(s->text_encoder) || is_engine(s->text_encoder_2);
    opening.precision = engines ? GESSO_PRECISION_DEFAULT : options.precision;

    gesso_model *model = open_model(s, &opening);
    check(gesso_convert(model, &options, s->output, &error), &error);
    gesso_close(model);
    if (!s->json) puts(s->output);
    print_json(s, json_pack("{s:o, s:f, s:f}", "path", json_text(s->output), "seconds", seconds_now() - start,
                            "peak_memory", peak_memory()));
}
