#include "cli.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>

// Checked beforehand, since the copy is written last.
static void require_room(const char *folder) {
    DIR *entries = opendir(folder);
    int count = 0; // with "." and ".."
    while (entries && readdir(entries)) count++;
    if (entries) closedir(entries);
    if (count > 2 || is_regular_file(folder))
        quit(EXIT_FAILED, "%s is there already, and is not an empty folder", folder);
}

static gesso_convert_options convert_options(const settings *s, gesso_precision precision) {
    gesso_convert_options o;
    gesso_convert_options_init(&o);
    if (!s->format) quit(EXIT_USAGE, "say what to write, with --to onnx, --to diffusers or --to safetensors");
    o.format = (gesso_format)choose("to", s->format, "diffusers|safetensors|onnx");
    o.precision = precision ? precision : GESSO_PRECISION_FP32;
    require_with(s, o.format == GESSO_FORMAT_ONNX, "--to onnx",
                 (const char *[]){"part", "opset", "no-optimize", "attention-slicing", "diffusers-output", NULL});
    require_with(s, !s->part, "the whole model; leave out --part", (const char *[]){"diffusers-output", NULL});
    o.opset = s->opset;
    o.no_optimize = s->no_optimize;
    o.attention_slicing = (gesso_slicing)choose("attention-slicing", s->attention_slicing, "none|auto|max");
    o.part = s->part;
    return o;
}

void run_convert(const settings *s) {
    const double start = seconds_now();
    gesso_error error;
    gesso_open_options opening = open_options(s);
    const gesso_convert_options options = convert_options(s, opening.precision);
    opening.device = "cpu";
    if (!s->output) quit(EXIT_USAGE, "name what to write, with -o");
    if (options.format == GESSO_FORMAT_SAFETENSORS || s->part) check(gesso_check_writable(s->output, &error), &error);
    if (s->diffusers_output) require_room(s->diffusers_output);
    // The precision picks among a folder's variants. An engine has only the one that it was compiled in, and an ONNX
    // folder's VAE is in fp32 whatever the rest is.
    const bool engines =
        is_engine(s->model) || is_engine(s->vae) || is_engine(s->text_encoder) || is_engine(s->text_encoder_2);
    opening.precision = options.format == GESSO_FORMAT_ONNX ? GESSO_PRECISION_FP32 : options.precision;
    if (engines) opening.precision = GESSO_PRECISION_DEFAULT;

    gesso_model *model = open_model(s, &opening);
    check(gesso_convert(model, &options, s->output, &error), &error);
    if (s->diffusers_output) {
        const gesso_convert_options copy = {sizeof copy, GESSO_FORMAT_DIFFUSERS, options.precision};
        check(gesso_convert(model, &copy, s->diffusers_output, &error), &error);
    }
    gesso_close(model);
    if (!s->json) puts(s->output);
    if (!s->json && s->diffusers_output) puts(s->diffusers_output);
    print_json(s, json_pack("{s:o, s:f, s:f}", "path", json_text(s->output), "seconds", seconds_now() - start,
                            "peak_memory", peak_memory()));
}
