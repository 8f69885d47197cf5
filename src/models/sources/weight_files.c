#include "models/sources/weight_files.h"

#include "base/text.h"
#include "models/config.h"

#include <stdio.h>

enum { LFS_POINTER_BYTES = 200, NOT_WEIGHTS = 1 << 20 };
enum { NOT_DOWNLOADED = 1 << 8, NEVER_FETCHED = 1 << 9 }; // each outweighs any name's rank

typedef struct {
    const folder *folder;
    const weights_wanted *wanted;
    char best[512];
    int best_rank, candidates;
} search;

// The place of a word in a list, or the list's length.
static int place_in(const char *const *words, const char *word) {
    int place = 0;
    while (words[place] && !same_string(words[place], word)) place++;
    return place;
}

// A name is STEM[.VARIANT].FORMAT, or an index's, where tools put the variant before, amid or after ".index".
// Lower is better: by the variant, then by the format, and a whole file before shards.
static int rank_name(const char *name, dtype precision) {
    const char *const *stems = CHOICES("diffusion_pytorch_model", "model", "pytorch_model");
    const char *const *formats = CHOICES("safetensors", "bin", "pt", "ckpt", "gguf");
    const char *const *variants = precision == DTYPE_F16 ? CHOICES("fp16", "", "fp32", "ema", "bf16")
                                                         : CHOICES("", "fp32", "ema", "fp16", "bf16");
    char words[256], *rest;
    snprintf(words, sizeof words, "%s", name);
    const char *word = strtok_r(words, ".", &rest), *variant = "", *format = "";
    if (!word || *name == '.' || !stems[place_in(stems, word)] || strstr(name, "-of-")) return NOT_WEIGHTS;
    bool index = false;
    while ((word = strtok_r(NULL, ".", &rest))) {
        if (formats[place_in(formats, word)])
            format = word;
        else if (same_string(word, "index"))
            index = true;
        else if (same_string(word, "json"))
            continue;
        else if (*variant)
            return NOT_WEIGHTS;
        else
            variant = word;
    }
    if (!*format || !ends_with(name, index ? ".json" : format)) return NOT_WEIGHTS;
    return (place_in(variants, variant) * 8 + place_in(formats, format)) * 2 + index;
}

// What is here beats what has to be downloaded, and that beats what Git LFS never fetched.
static void consider(void *state, const char *file) {
    search *s = state;
    char name[sizeof s->best];
    int rank = rank_name(file, s->wanted->precision);
    if (rank == NOT_WEIGHTS || snprintf(name, sizeof name, "%s%s", s->wanted->subfolder, file) >= (int)sizeof name ||
        same_string(name, s->best) || !folder_has(s->folder, name))
        return;
    if (!folder_has_at_hand(s->folder, name))
        rank += NOT_DOWNLOADED;
    else if (!s->folder->built_in && !ends_with(name, ".json") &&
             path_examine(folder_path(s->folder, name).chars).size < LFS_POINTER_BYTES)
        rank += NEVER_FETCHED;
    s->candidates++;
    if (rank > s->best_rank || (rank == s->best_rank && strcmp(name, s->best) > 0)) return;
    s->best_rank = rank;
    memcpy(s->best, name, sizeof name);
}

static bool read_one(folder *f, const char *name, checkpoint *tensors, gesso_error *err) {
    bytes file;
    return folder_read(f, name, &file, err) && checkpoint_read(tensors, file, folder_path(f, name).chars, err);
}

// Every shard is looked for before the first is fetched.
static bool read_shards(folder *f, const char *subfolder, json_t *places, const char *index_path, checkpoint *tensors,
                        gesso_error *err) {
    json_t *shards = json_object(), *place;
    const char *key;
    file_path name;
    bool ok = json_object_size(places) || FAIL(err, GESSO_BAD_FILE, "%s: it has no weight_map", index_path);
    json_object_foreach(places, key, place) {
        const char *shard = json_string_value(place);
        if (!ok || (shard && json_object_get(shards, shard))) continue;
        ok = ((shard && !strchr(shard, '/')) ||
              FAIL(err, GESSO_BAD_FILE, "%s: the place of %s is not a file beside it", index_path, key)) &&
             path_format(&name, err, "%s%s", subfolder, shard) &&
             (folder_has(f, name.chars) ||
              FAIL(err, GESSO_NOT_FOUND, "%s: its shard %s is missing; download it too", index_path, shard)) &&
             (json_object_set_new(shards, shard, json_string(name.chars)) == 0 || FAIL_MEMORY(err));
    }
    json_object_foreach(shards, key, place) ok = ok && read_one(f, json_string_value(place), tensors, err);
    json_decref(shards);
    return ok;
}

static bool read_index(folder *f, const char *subfolder, const char *name, checkpoint *tensors, gesso_error *err) {
    const file_path path = folder_path(f, name);
    bytes file;
    json_t *index = folder_read(f, name, &file, err) ? json_read_object(file, path.chars, err) : NULL;
    const bool ok = index && read_shards(f, subfolder, json_object_get(index, "weight_map"), path.chars, tensors, err);
    json_decref(index);
    return ok;
}

bool read_weight_files(folder *f, const weights_wanted *wanted, const observer *o, checkpoint *tensors,
                       gesso_error *err) {
    search s = {f, wanted, .best_rank = NOT_WEIGHTS};
    folder_list(f, wanted->subfolder, consider, &s);
    char usual[256];
    snprintf(usual, sizeof usual, "%s%s.safetensors", wanted->subfolder, wanted->stem);
    if (!s.candidates && f->hub && !hub_was_reached(f->hub))
        return FAIL(err, GESSO_HUB_ERROR, "%s is not in the cache, and the model hub is offline or out of reach",
                    folder_path(f, usual).chars);
    if (!s.candidates)
        return FAIL(err, GESSO_NOT_FOUND, "%s is missing, and so is its fp16 variant, and any other, .bin or sharded",
                    folder_path(f, usual).chars);
    if (ends_with(s.best, ".json") ? !read_index(f, wanted->subfolder, s.best, tensors, err)
                                   : !read_one(f, s.best, tensors, err))
        return false;
    report(o, same_string(s.best, usual) && s.candidates == 1 ? GESSO_LOG_DEBUG : GESSO_LOG_NOTE, "weights from %s",
           folder_path(f, s.best).chars);
    return true;
}
