// What a model holds, and how it would run.
#include "cli.h"

#include <stdio.h>
#include <string.h>

static const char *type_name(gesso_dtype type) {
    static const char *const NAMES[] = {"", "fp32", "fp16", "int8", "int32", "int64", "bool", "fp64", "uint8"};
    return NAMES[type];
}

static json_t *describe_axes(const gesso_port *p, bool print) {
    json_t *names = json_array();
    const char *separator = "   free: ";
    for (int axis = 0; axis < p->rank; axis++) {
        json_array_append_new(names, p->axis_names[axis] ? json_text(p->axis_names[axis]) : json_null());
        if (!print || !p->axis_names[axis]) continue;
        printf("%s%s", separator, p->axis_names[axis]);
        separator = ", ";
    }
    return names;
}

static json_t *describe_ports(const gesso_part *part, bool print) {
    json_t *ports = json_array();
    const gesso_port *p;
    for (size_t i = 0; (p = gesso_part_input(part, i)); i++) {
        const int numbers = port_numbers(p);
        if (print)
            printf("  input   %-22s %-5s %s%s", p->name, type_name(p->dtype), label_shape(p->rank, p->shape).chars,
                   p->is_shape_tensor ? "   a shape tensor" : "");
        json_t *port = json_pack("{s:s, s:s, s:o, s:o, s:b}", "name", p->name, "type", type_name(p->dtype), "shape",
                                 json_shape(p->rank, p->shape), "axes",
                                 describe_axes(p, print && !p->has_profile && strcmp(part->name, "network") == 0),
                                 "shape_tensor", p->is_shape_tensor);
        if (p->has_profile)
            json_object_update_new(port,
                                   json_pack("{s:o, s:o, s:o}", "min", json_shape(numbers, p->min), "opt",
                                             json_shape(numbers, p->typical), "max", json_shape(numbers, p->max)));
        json_array_append_new(ports, port);
        if (!print) continue;
        if (p->has_profile)
            printf("   min %s, opt %s, max %s", label_shape(numbers, p->min).chars,
                   label_shape(numbers, p->typical).chars, label_shape(numbers, p->max).chars);
        putchar('\n');
    }
    return ports;
}

static json_t *describe_outputs(const gesso_context *context, const gesso_tensor *first_input, bool print) {
    json_t *outputs = json_array();
    const gesso_tensor *t;
    for (size_t i = 0; (t = gesso_context_output(context, i)); i++) {
        json_array_append_new(outputs, json_pack("{s:s, s:s, s:o}", "name", t->name, "type", type_name(t->dtype),
                                                 "shape", json_shape(t->rank, t->shape)));
        if (print)
            printf("  output  %-22s %-5s %s\n", t->name, type_name(t->dtype), label_shape(t->rank, t->shape).chars);
    }
    if (print && first_input && json_array_size(outputs))
        printf("  working memory %s, with %s at %s\n", label_bytes((double)gesso_context_memory(context)).chars,
               first_input->name, label_shape(first_input->rank, first_input->shape).chars);
    return outputs;
}

static json_t *describe_layers(const gesso_context *context, bool print) {
    json_t *layers = json_array();
    const gesso_layer *l;
    if (print)
        printf("\n  %-13s %-12s %-5s %-18s %11s %11s  %s\n", "op", "kernel", "type", "result", "offset", "bytes",
               "layer");
    for (size_t i = 0; (l = gesso_context_layer(context, i)); i++) {
        json_array_append_new(layers, json_pack("{s:s, s:s, s:s, s:s, s:s, s:o, s:I, s:I}", "name", l->name, "device",
                                                l->device, "op", l->op, "kernel", l->kernel, "precision", l->precision,
                                                "shape", json_shape(l->rank, l->shape), "offset", (json_int_t)l->offset,
                                                "bytes", (json_int_t)l->bytes));
        if (print)
            printf("  %-13s %-12s %-5s %-18s %11zu %11zu  %s\n", l->op, l->kernel, l->precision,
                   label_shape(l->rank, l->shape).chars, l->offset, l->bytes, l->name);
    }
    return layers;
}

static json_t *describe_fallbacks(const gesso_context *context, size_t first, size_t end, bool print) {
    json_t *fallbacks = json_array();
    for (size_t i = first; i < end; i++) {
        const gesso_layer *l = gesso_context_layer(context, i);
        if (!l->fallback) continue;
        json_array_append_new(fallbacks,
                              json_pack("{s:s, s:s, s:s}", "name", l->name, "op", l->op, "reason", l->fallback));
        if (print) printf("            %s (%s): %s\n", l->name, l->op, l->fallback);
    }
    return fallbacks;
}

static json_t *describe_segments(const gesso_context *context, bool print) {
    json_t *segments = json_array();
    const gesso_layer *first, *l;
    for (size_t start = 0, end; (first = gesso_context_layer(context, start)); start = end) {
        size_t copied = 0, copies = 0;
        for (end = start; (l = gesso_context_layer(context, end)) && l->device == first->device; end++) {
            if (strcmp(l->kernel, "upload") != 0 && strcmp(l->kernel, "download") != 0) continue;
            copies++;
            copied += l->bytes;
        }
        if (print)
            printf("  segment %-7s %zu layers, after copying %s\n", first->device, end - start - copies,
                   label_bytes((double)copied).chars);
        json_array_append_new(segments,
                              json_pack("{s:s, s:I, s:I, s:o}", "device", first->device, "layers",
                                        (json_int_t)(end - start - copies), "copied_bytes", (json_int_t)copied,
                                        "fallbacks", describe_fallbacks(context, start, end, print)));
    }
    return segments;
}

static json_t *describe_weights(const gesso_part *part, bool print) {
    json_t *weights = json_array();
    const gesso_weight *w;
    if (print) printf("\n  %-9s %-5s %-16s %s\n", "role", "type", "shape", "weight (layer)");
    for (size_t i = 0; (w = gesso_part_weight(part, i)); i++) {
        json_array_append_new(weights,
                              json_pack("{s:s, s:s, s:s, s:s, s:o}", "name", w->name, "layer", w->layer, "role",
                                        w->role, "precision", w->precision, "shape", json_shape(w->rank, w->shape)));
        if (print)
            printf("  %-9s %-5s %-16s %s (%s)\n", w->role, w->precision, label_shape(w->rank, w->shape).chars, w->name,
                   w->layer);
    }
    return weights;
}

static json_t *describe_part(const settings *s, gesso_model *model, const gesso_part *part) {
    const bool print = !s->json;
    gesso_error error;
    gesso_tensor inputs[MAX_TENSORS];
    gesso_context *context = create_context(model, part->name);
    const size_t count = describe_inputs(part, s->shapes, inputs);
    const gesso_status status = gesso_context_bind(context, inputs, count, &error);
    if (status == GESSO_INVALID_ARGUMENT && !s->shapes && strcmp(part->name, "network") == 0)
        note("its outputs need --shapes, since the sizes that gesso guessed do not suit it: %s", error.message);
    else
        check(status, &error);

    if (print) printf("\n%s: %s of weights", part->name, label_bytes((double)part->weight_bytes).chars);
    if (print && part->reserved_bytes)
        printf("; its profile reserves %s", label_bytes((double)part->reserved_bytes).chars);
    if (print) putchar('\n');
    json_t *result = json_pack("{s:s, s:s, s:I, s:I, s:I}", "name", part->name, "device", part->device, "weight_bytes",
                               (json_int_t)part->weight_bytes, "reserved_bytes", (json_int_t)part->reserved_bytes,
                               "working_bytes", (json_int_t)gesso_context_memory(context));
    json_object_set_new(result, "inputs", describe_ports(part, print));
    json_object_set_new(result, "outputs", describe_outputs(context, count ? inputs : NULL, print));
    if (!is_on_cpu(part)) json_object_set_new(result, "segments", describe_segments(context, print));
    if (s->list_layers) json_object_set_new(result, "layers", describe_layers(context, print));
    if (s->list_weights) json_object_set_new(result, "weights", describe_weights(part, print));
    release_tensors(inputs, count);
    gesso_context_destroy(context);
    return result;
}

// `file` is NULL for a folder or a hub name.
static void print_model(const gesso_model_info *info, const gesso_file_info *file, bool verified) {
    printf("%s: %s", info->name, info->kind);
    if (info->engine_version) printf(" of format version %d", info->engine_version);
    printf(", %s", info->precision);
    if (info->clip_skip > 1) printf(", clip skip %d", info->clip_skip);
    if (info->width && info->prediction) printf(", paints %dx%d by default", info->width, info->height);
    printf("\n%s\n", info->summary);
    if (file && file->tensors)
        printf("%lld tensors, mostly %s, in a %s file\n", (long long)file->tensors, file->precision, file->container);
    if (verified) puts("Every weight matches its checksum.");
}

void run_inspect(const settings *s) {
    if (!s->model) quit(EXIT_USAGE, "name what to inspect: gesso inspect FILE");
    gesso_open_options options = open_options(s);
    options.describe_only = true;
    gesso_file_info *file = identify_file(s->model);
    if (file && !file->is_model) {
        inspect_file(s, file);
        gesso_file_info_free(file);
        return;
    }
    gesso_model *model = open_model(s, &options);
    gesso_error error;
    if (s->shapes && gesso_model_part(model, 1)) quit(EXIT_USAGE, "--shapes is for one network; choose it with --part");
    if (s->verify) check(gesso_verify(model, &error), &error);

    const gesso_model_info *info = gesso_model_describe(model);
    if (!s->json) print_model(info, file, s->verify);
    json_t *parts = json_array();
    const gesso_part *part;
    for (size_t i = 0; (part = gesso_model_part(model, i)); i++)
        json_array_append_new(parts, describe_part(s, model, part));
    json_t *result = must(json_pack(
        "{s:o, s:s, s:s?, s:s?, s:s?, s:o, s:b, s:i, s:i, s:s, s:i, s:i, s:i, s:o}", "name", json_text(info->name),
        "kind", info->kind, "container", file ? file->container : NULL, "family", info->family, "prediction",
        info->prediction, "summary", json_text(info->summary), "has_ema", info->has_ema, "unused_tensors",
        info->unused_tensors, "engine_version", info->engine_version, "precision", info->precision, "clip_skip",
        info->clip_skip, "width", info->width, "height", info->height, "parts", parts));
    if (file && file->tensors)
        json_object_update_new(result, json_pack("{s:s, s:I, s:I}", "title", file->title, "tensors",
                                                 (json_int_t)file->tensors, "values", (json_int_t)file->values));
    print_json(s, result);
    gesso_file_info_free(file);
    gesso_close(model);
}
