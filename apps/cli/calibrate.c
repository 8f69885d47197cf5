// Runs a model in float on the user's prompts or inputs, to tune its int8 form.
#include "cli.h"

#include <stdio.h>
#include <string.h>

static bool discard_picture(void *user, const gesso_image *image, int index) {
    return true;
}

static void paint_prompts(const settings *s, gesso_model *model, const char *path) {
    gesso_error error;
    gesso_generate_options options;
    gesso_generate_options_init(&options);
    if (s->steps) options.steps = s->steps;
    suit_model(s, gesso_model_describe(model), &options);
    char *lines = read_text_file(path), *rest = lines;
    int count = 0;
    for (char *line; (line = strsep(&rest, "\n"));) {
        if (!line[strspn(line, " \t")]) continue;
        options.prompt = line;
        options.seed = count++;
        note("calibrating on prompt %d", count);
        check(gesso_generate_many(model, &options, 1, discard_picture, NULL, &error), &error);
    }
    if (!count) quit(EXIT_FAILED, "%s holds no prompt", path);
    gesso_text_free(lines);
}

static void run_sample(const settings *s, gesso_model *model, const char *folder) {
    gesso_error error;
    gesso_tensor inputs[MAX_TENSORS];
    gesso_context *context = create_context(model, s->part);
    size_t count = 0;
    for (const gesso_port *port; (port = gesso_part_input(gesso_context_part(context), count)); count++)
        load_sample(folder, port, &inputs[count]);
    check(gesso_context_run(context, inputs, count, NULL, 0, &error), &error);
    release_tensors(inputs, count);
    gesso_context_destroy(context);
}

static void note_layer(void *layers, const gesso_calibrated_layer *l) {
    if (!json_array_size(layers)) note("%-7s %-9s %-6s %s", "error", "range", "in", "weight");
    note("%5.2f%%  %-9.3g %-6s %s", 100 * l->error, l->range, l->in_int8 ? "int8" : "float", l->name);
    json_array_append_new(layers, json_pack("{s:s, s:s, s:f, s:f, s:b}", "part", l->part, "weight", l->name, "range",
                                            l->range, "error", l->error, "int8", l->in_int8));
}

json_t *calibrate(const settings *s, gesso_open_options *options) {
    static char beside[PATH_BYTES];
    gesso_error error;
    if (options->precision != GESSO_PRECISION_INT8) quit(EXIT_USAGE, "--calibrate needs --precision int8");
    snprintf(beside, sizeof beside, "%s.calibration.json", s->output);
    const char *table = s->calibration ? s->calibration : beside;
    check(gesso_check_writable(table, &error), &error);

    gesso_open_options watching = *options;
    watching.precision = GESSO_PRECISION_FP16;
    watching.calibration = NULL;
    watching.calibrate = watching.no_hashes = watching.keep_parts = true;
    gesso_model *model = open_model(s, &watching);
    const bool paints = gesso_model_describe(model)->width;
    for (int i = 0; i < s->calibrate.count; i++) {
        if (paints)
            paint_prompts(s, model, s->calibrate.items[i]);
        else
            run_sample(s, model, s->calibrate.items[i]);
    }
    json_t *layers = json_array();
    check(gesso_save_calibration(model, table, note_layer, layers, &error), &error);
    note("the table is %s", table);
    gesso_close(model);
    options->calibration = table;
    return layers;
}
