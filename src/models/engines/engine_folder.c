#include "models/engines/engine_folder.h"

#include "base/text.h"
#include "formats/engine_file.h"
#include "formats/file_kind.h"
#include "models/engines/engine.h"
#include "models/sources/names.h"

typedef struct {
    model_source *source;
    json_t *manifests[PART_COUNT]; // of the engine that holds each part
    bool failed;
    gesso_error *err;
} gathering;

// The source keeps the file from the first part that is taken.
static bool take_parts(gathering *g, json_t *manifest, bytes file, bool *taken) {
    for (part_id id = 0; id < PART_COUNT; id++) {
        if (!json_object_get(json_object_get(manifest, "parts"), PARTS[id].name)) continue;
        if (g->manifests[id])
            return FAIL(g->err, GESSO_BAD_FILE, "another engine in its folder holds a %s too; give -m one of them",
                        PARTS[id].name);
        g->manifests[id] = json_incref(manifest);
        g->source->engines[id] = file;
        *taken = true;
    }
    return true;
}

static void visit(void *state, const char *name) {
    gathering *g = state;
    const file_path path = folder_path(&g->source->files, name);
    bytes file;
    gesso_error ignored;
    if (g->failed || path_examine(path.chars).kind != PATH_FILE || !file_map(path.chars, &file, &ignored)) return;
    bool taken = false;
    if (file_kind_of(file) == FILE_ENGINE) {
        json_t *manifest = engine_read_manifest(file, g->err);
        g->failed = !manifest || !take_parts(g, manifest, file, &taken);
        if (g->failed) error_prefix(g->err, "%s", path.chars);
        json_decref(manifest);
    }
    if (!taken) file_unmap(file);
}

// Every engine has the other parts' configs too, but only its own are sure to fit its weights.
static bool describes(const char *document_name, part_id id) {
    const char *tokenizer = PARTS[id].tokenizer;
    return same_string(document_name, PARTS[id].config) ||
           (tokenizer && starts_with(document_name, name_weight("%s/", tokenizer).chars));
}

static bool add_documents(const gathering *g, part_id id, bool own_only) {
    const char *name;
    json_t *entry;
    json_object_foreach(json_object_get(g->manifests[id], "documents"), name, entry) {
        if ((own_only && !describes(name, id)) || folder_has(&g->source->files, name)) continue;
        if (!engine_add_document(g->source, g->source->engines[id], name, entry, g->err)) return false;
    }
    return true;
}

static bool join(const gathering *g, part_id leader) {
    model_source *s = g->source;
    s->manifest = json_pack("{s:s, s:{}}", "family", string_at(g->manifests[leader], "family"), "parts");
    if (!s->manifest) return FAIL_MEMORY(g->err);
    engine_adopt(s);
    for (part_id id = 0; id < PART_COUNT; id++) {
        if (!g->manifests[id]) continue;
        json_t *part = json_object_get(json_object_get(g->manifests[id], "parts"), PARTS[id].name);
        json_t *clip_skip = json_object_get(g->manifests[id], "clip_skip");
        if (json_object_set(json_object_get(s->manifest, "parts"), PARTS[id].name, part) != 0 ||
            (is_text_encoder(id) && clip_skip && json_object_set(s->manifest, "clip_skip", clip_skip) != 0))
            return FAIL_MEMORY(g->err);
        if (!add_documents(g, id, true)) return false;
    }
    return add_documents(g, leader, false);
}

bool engine_folder_open(model_source *s, gesso_error *err) {
    gathering g = {s, .err = err};
    list_folder(s->files.root.chars, visit, &g);
    // The schedule and the family belong to the UNet.
    part_id leader = PART_UNET;
    for (part_id id = 0; !g.manifests[leader] && id < PART_COUNT; id++) leader = id;
    const bool ok = !g.failed && (!g.manifests[leader] || join(&g, leader));
    for (part_id id = 0; id < PART_COUNT; id++) json_decref(g.manifests[id]);
    return ok;
}
