#include "models/imported/onnx_source.h"

#include "formats/engine_file.h"
#include "formats/file_kind.h"
#include "models/engines/engine.h"
#include "models/imported/onnx_documents.h"
#include "models/imported/onnx_roles.h"

#include <stdlib.h>

// A graph's file, and so the subfolder in which its data files are.
typedef struct {
    folder *files;
    const char *name;
} graph_place;

static int parent_length(const char *path) {
    return (int)(path_basename(path) - path);
}

static bool climbs(const char *location) {
    for (const char *part = location; *part; part += strspn(part, "/\\")) {
        const size_t length = strcspn(part, "/\\");
        if (length == 2 && starts_with(part, "..")) return true;
        part += length;
    }
    return !*location || *location == '/' || *location == '\\' || location[1] == ':';
}

static bool lies_within(const char *path, const char *root) {
    return same_string(root, "/") || (starts_with(path, root) && path[strlen(root)] == '/');
}

// In the hub's cache every file is a link into one folder of blobs, so the data may lie beside the graph's own target.
static bool stays_inside(const graph_place *p, const char *name, gesso_error *err) {
    file_path root, graph, data;
    if (!path_resolve(p->files->root.chars, &root, err) ||
        !path_resolve(folder_path(p->files, p->name).chars, &graph, err) ||
        !path_resolve(folder_path(p->files, name).chars, &data, err))
        return false;
    const int beside = parent_length(graph.chars);
    return lies_within(data.chars, root.chars) ||
           (parent_length(data.chars) == beside && memcmp(data.chars, graph.chars, beside) == 0) ||
           FAIL(err, GESSO_BAD_FILE, "its data file %s is a link that leaves the model's folder", name);
}

static bool read_data_file(void *place, const char *location, bytes *content, gesso_error *err) {
    const graph_place *p = place;
    file_path name;
    if (climbs(location))
        return FAIL(err, GESSO_BAD_FILE, "it keeps data at '%s', which is outside the model's folder", location);
    while (starts_with(location, "./")) location += 2;
    if (!path_format(&name, err, "%.*s%s", parent_length(p->name), p->name, location)) return false;
    if (!folder_has(p->files, name.chars))
        return FAIL(err, GESSO_NOT_FOUND, "its data file %s is missing; it belongs beside the graph", location);
    const int known_files = p->files->count;
    if (!folder_read(p->files, name.chars, content, err)) return false;
    if (p->files->count == known_files) return true;
    return stays_inside(p, name.chars, err) &&
           (file_kind_of(*content) != FILE_LFS_POINTER || refuse_file(*content, location, "data", err));
}

static onnx_model *open_graph(model_source *s, const char *name, gesso_error *err) {
    const file_path path = folder_path(&s->files, name);
    bytes file;
    if (!folder_read(&s->files, name, &file, err)) return NULL;
    if (file_kind_of(file) != FILE_ONNX) return NULL_AFTER(refuse_file(file, path.chars, "an ONNX graph", err));
    onnx_model *graph = onnx_open(file, (data_files){read_data_file, &(graph_place){&s->files, name}}, err);
    if (!graph) error_prefix(err, "%s", path.chars);
    return graph;
}

typedef struct {
    weight_name graph; // model.onnx, or else the first in the alphabet
    bool has_native_weights;
} folder_survey;

static void note_file(void *survey, const char *name) {
    folder_survey *found = survey;
    const char *best = found->graph.chars;
    found->has_native_weights |=
        ends_with(name, ".safetensors") || (ends_with(name, ".bin") && strstr(name, "pytorch"));
    if (!ends_with(name, ".onnx") || strchr(name, '/') || same_string(best, ONNX_FILE)) return;
    if (!*best || same_string(name, ONNX_FILE) || strcmp(name, best) < 0) found->graph = name_weight("%s", name);
}

// Gives the graph's name within the whole folder.
static folder_survey survey(const model_source *s, const char *subfolder) {
    const weight_name prefix = name_weight("%s%s", subfolder, *subfolder ? "/" : "");
    folder_survey found = {0};
    folder_list(&s->files, prefix.chars, note_file, &found);
    if (*found.graph.chars) found.graph = name_weight("%s%s", prefix.chars, found.graph.chars);
    return found;
}

bool is_onnx_folder(const model_source *s) {
    bool any = false;
    for (part_id id = 0; id <= PART_CONTROLNET; id++) {
        const folder_survey found = survey(s, id == PART_NETWORK ? "" : PARTS[id].name);
        if (found.has_native_weights && (id == PART_UNET || (id == PART_NETWORK && !any))) return false;
        any |= *found.graph.chars;
    }
    return any;
}

static bool refuse_axis(const model_source *s, const char *name, gesso_error *err) {
    char known[512] = "";
    for (part_id id = 0; id < PART_COUNT; id++)
        for (int i = 0; s->graphs[id] && i < s->graphs[id]->input_count; i++)
            for (int axis = 0; axis < s->graphs[id]->inputs[i].shape.rank; axis++) {
                const char *own = s->graphs[id]->inputs[i].dims[axis]->dim_param;
                if (own) list_word_once(known, sizeof known, own);
            }
    return FAIL(err, GESSO_INVALID_ARGUMENT, "%s has no free axis called '%s'; it has %s", s->name, name,
                *known ? known : "none");
}

static bool fix_axes(model_source *s, gesso_error *err) {
    for (const char *item = s->dims; item && *(item += strspn(item, ", "));) {
        const int length = (int)strcspn(item, "=,");
        const weight_name name = name_weight("%.*s", length, item);
        char *end = NULL;
        const long size = item[length] == '=' ? strtol(item + length + 1, &end, 10) : 0;
        if (size < 1 || size > INT32_MAX || (*end && *end != ','))
            return FAIL(err, GESSO_INVALID_ARGUMENT, "'%.*s' is not an axis and a size, such as batch=2",
                        (int)strcspn(item, ","), item);
        bool found = false;
        for (part_id id = 0; id < PART_COUNT; id++)
            found |= s->graphs[id] && onnx_fix_axis(s->graphs[id], name.chars, size);
        if (!found) return refuse_axis(s, name.chars, err);
        item = end;
    }
    return true;
}

static bool adopt(model_source *s, part_id part, onnx_model *graph, const char *name, gesso_error *err) {
    s->graphs[part] = graph;
    return (s->graph_files[part] = arena_format(&s->files.memory, err, "%s", name)) &&
           give_native_names(graph, part, err);
}

bool onnx_file_open(model_source *s, const char *name, gesso_error *err) {
    s->kind = "ONNX file";
    s->is_onnx = s->stands_alone = true;
    onnx_model *graph = open_graph(s, name, err);
    if (!graph) return false;
    const part_id part = recognise_part(graph);
    s->graphs[part] = graph;
    s->graph_files[part] = name;
    if (!fix_axes(s, err)) return false;
    if (part == PART_NETWORK || make_onnx_documents(s, err)) return adopt(s, part, graph, name, err);
    // It has a part's names, but does not do a part's work.
    report(s->observer, GESSO_LOG_DEBUG, "taken as a network of no pipeline: %s", err->message);
    s->graphs[part] = NULL;
    documents_free(&s->made);
    return adopt(s, PART_NETWORK, graph, name, err);
}

bool onnx_folder_open(model_source *s, gesso_error *err) {
    int parts = 0;
    for (part_id id = 0; id < PART_COUNT; id++) {
        folder_survey found = id == PART_NETWORK ? (folder_survey){0} : survey(s, PARTS[id].name);
        if (id == PART_VAE_DECODER && !*found.graph.chars) found = survey(s, PARTS[id].component); // as in the upscaler
        if (!*found.graph.chars) continue;
        onnx_model *graph = open_graph(s, found.graph.chars, err);
        if (!graph || !adopt(s, id, graph, found.graph.chars, err)) return false;
        parts++;
    }
    if (!parts) return onnx_file_open(s, survey(s, "").graph.chars, err);
    s->kind = "ONNX folder";
    s->is_onnx = true;
    return fix_axes(s, err) && make_onnx_documents(s, err);
}

bool source_graph(model_source *s, part_id part, onnx_model **graph, gesso_error *err) {
    const json_t *entry = json_object_get(engine_part(s, part), "graph");
    bytes description;
    if (entry && !s->graphs[part]) {
        if (!engine_find_blob(s->engines[part], entry, &description, err)) return false;
        if (!engine_blob_is_intact(entry, description))
            return FAIL(err, GESSO_BAD_FILE, "%s: the engine is damaged: the graph of its %s fails its checksum",
                        s->files.root.chars, PARTS[part].name);
        s->graphs[part] = onnx_open(description, (data_files){0}, err);
        if (!s->graphs[part] || !give_native_names(s->graphs[part], part, err))
            return FAIL_WITHIN(err, "%s", s->files.root.chars);
    }
    *graph = s->graphs[part];
    return true;
}

bool onnx_source_tensors(model_source *s, part_id part, part_id as, checkpoint *to, gesso_error *err) {
    graph_place place = {&s->files, s->graph_files[part]};
    return ((as == part || give_native_names(s->graphs[part], as, err)) &&
            onnx_list_weights(s->graphs[part], (data_files){read_data_file, &place}, to, err)) ||
           FAIL_WITHIN(err, "%s", folder_path(&s->files, place.name).chars);
}
