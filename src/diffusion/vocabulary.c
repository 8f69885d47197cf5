#include "diffusion/vocabulary.h"

#include "formats/file_kind.h"
#include "formats/plain_text.h"
#include "models/built_in.h"

#include <stdio.h>

#define START_TOKEN "<|startoftext|>"
#define END_TOKEN "<|endoftext|>"

typedef struct {
    vocabulary *v;
    bool derive_ids; // CLIP numbers its tokens in the order in which they are made
    const char *path;
    gesso_error *err;
    const model *model;
    const char *folder;
} loader;

static const document *tokenizer_file(const loader *l, const char *name) {
    return model_document(l->model, name_weight("%s/%s", l->folder, name).chars);
}

static bool add_token(loader *l, const char *spelling, int64_t id) {
    vocabulary *v = l->v;
    if (id < 0 || id > INT32_MAX)
        return FAIL(l->err, GESSO_BAD_FILE, "%s: the token %s has no valid id", l->path, spelling);
    const char *kept = arena_copy(&v->memory, spelling, strlen(spelling), l->err);
    return kept && map_put_name(&v->ids, &v->memory, kept, (int)id, l->err);
}

static int64_t id_in(const json_t *value) {
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

static bool add_tokens(loader *l, json_t *ids) {
    const char *spelling;
    json_t *id;
    json_object_foreach(ids, spelling, id) {
        if (!add_token(l, spelling, id_in(id))) return false;
    }
    return true;
}

static int32_t id_of(loader *l, const char *spelling) {
    if (l->derive_ids && map_get_name(&l->v->ids, spelling) == MAP_ABSENT)
        add_token(l, spelling, (int64_t)l->v->ids.count);
    return map_get_name(&l->v->ids, spelling);
}

static bool is_printable(int byte) {
    return (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
}

// `code` is the character that stands for the byte.
static void find_byte_token(loader *l, int place, int byte, int code) {
    const char *suffix = place == AT_END_OF_WORD ? "</w>" : "";
    char spelling[8];
    if (code < 0x80)
        snprintf(spelling, sizeof spelling, "%c%s", code, suffix);
    else
        snprintf(spelling, sizeof spelling, "%c%c%s", 0xc0 | code >> 6, 0x80 | (code & 0x3f), suffix);
    l->v->byte_ids[place][byte] = id_of(l, spelling);
}

// Printable bytes stand for themselves and come first. The others take the characters from U+0100 on.
static void find_byte_tokens(loader *l) {
    for (int place = 0; place < PLACES_IN_WORD; place++) {
        for (int byte = 0; byte < 256; byte++)
            if (is_printable(byte)) find_byte_token(l, place, byte, byte);
        for (int byte = 0, spare = 0x100; byte < 256; byte++)
            if (!is_printable(byte)) find_byte_token(l, place, byte, spare++);
    }
}

// `line` is two tokens with a space between.
static bool add_merge(loader *l, const char *line, size_t length) {
    vocabulary *v = l->v;
    const char *space = memchr(line, ' ', length);
    const size_t left = space ? (size_t)(space - line) : length, right = space ? length - left - 1 : 0;
    char joined[512];
    snprintf(joined, sizeof joined, "%.*s%.*s", (int)left, line, (int)right, line + length - right);
    const merge_rule rule = {{map_get(&v->ids, line, left), map_get(&v->ids, line + length - right, right)},
                             id_of(l, joined)};
    if (rule.pair[0] < 0 || rule.pair[1] < 0 || rule.merged < 0)
        return FAIL(l->err, GESSO_BAD_FILE, "%s: the merge '%.*s' is not in the vocabulary", l->path,
                    (int)min64((int64_t)length, 80), line);
    v->merges = arena_grow(&v->memory, v->merges, v->merge_count, sizeof rule, l->err);
    if (v->merges) v->merges[v->merge_count++] = rule;
    return v->merges;
}

static bool read_merge_lines(loader *l, bytes file) {
    if (file_kind_of(file) == FILE_LFS_POINTER || !file.size)
        return refuse_file(file, l->path, "a list of merges", l->err);
    text lines = {0};
    append_file_text(&lines, file);
    bool ok = text_finish(&lines, l->err);
    for (const char *line = lines.chars; ok && *(line += strspn(line, " \t\r\n")); line += strcspn(line, "\r\n")) {
        size_t length = strcspn(line, "\r\n");
        while (line[length - 1] == ' ' || line[length - 1] == '\t') length--;
        if (l->v->merge_count || !starts_with(line, "#version")) ok = add_merge(l, line, length);
    }
    text_free(&lines);
    return ok;
}

static bool read_merge_list(loader *l, const json_t *merges) {
    for (size_t i = 0; i < json_array_size(merges); i++) {
        const json_t *merge = json_array_get(merges, i);
        const char *left = json_string_value(json_is_array(merge) ? json_array_get(merge, 0) : merge);
        const char *right = json_string_value(json_array_get(merge, 1));
        char line[512];
        snprintf(line, sizeof line, "%s%s%s", left ? left : "", right ? " " : "", right ? right : "");
        if (!add_merge(l, line, strlen(line))) return false;
    }
    return true;
}

static bool add_whole_token(loader *l, const char *spelling, int64_t id) {
    vocabulary *v = l->v;
    // SD 2 pads with "!", but OpenCLIP, which trained it, reads a typed one like any other character.
    if (!spelling || strlen(spelling) < 2) return true;
    const added_token token = {arena_copy(&v->memory, spelling, strlen(spelling), l->err), (int32_t)id};
    if (!token.spelling || !add_token(l, spelling, id)) return false;
    v->added = arena_grow(&v->memory, v->added, v->added_count, sizeof token, l->err);
    if (v->added) v->added[v->added_count++] = token;
    return v->added;
}

static bool read_added_tokens(loader *l, json_t *root) {
    const char *spelling;
    json_t *id;
    json_object_foreach(root, spelling, id) {
        if (!add_whole_token(l, spelling, id_in(id))) return false;
    }
    return true;
}

static bool read_tokenizer_json(loader *l, json_t *root) {
    const json_t *bpe = json_object_get(root, "model"), *added = json_object_get(root, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        if (!add_whole_token(l, json_string_value(json_object_get(token, "content")),
                             id_in(json_object_get(token, "id"))))
            return false;
    }
    return add_tokens(l, json_object_get(bpe, "vocab")) && read_merge_list(l, json_object_get(bpe, "merges"));
}

static bool read_pad_token(loader *l, json_t *root) {
    const json_t *token = json_object_get(root, "pad_token");
    const char *spelling = json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
    if (spelling) l->v->pad = map_get_name(&l->v->ids, spelling);
    return l->v->pad >= 0 ||
           FAIL(l->err, GESSO_BAD_FILE, "%s: the pad token %s is not in the vocabulary", l->path, spelling);
}

static bool read_json(loader *l, const document *d, bool (*read)(loader *, json_t *)) {
    if (!d) return true;
    l->path = d->path;
    json_t *root = json_read_object(d->content, d->path, l->err);
    const bool ok = root && read(l, root);
    json_decref(root);
    return ok;
}

static bool read_tokens_and_merges(loader *l) {
    const document *ids = tokenizer_file(l, "vocab.json"), *merges = tokenizer_file(l, "merges.txt");
    const document *both = tokenizer_file(l, "tokenizer.json");
    if (ids && !merges) return FAIL(l->err, GESSO_NOT_FOUND, "%s has no merges.txt beside it", ids->path);
    l->derive_ids = !ids && !both;
    if (!(ids ? read_json(l, ids, add_tokens) : read_json(l, both, read_tokenizer_json))) return false;
    find_byte_tokens(l);
    if (!ids) return both || read_merge_lines(l, built_in_content(clip_vocabulary_files));
    l->path = merges->path;
    return read_merge_lines(l, merges->content);
}

bool vocabulary_load(vocabulary *v, const model *m, part_id encoder, gesso_error *err) {
    loader l = {v, false, "CLIP's vocabulary", err, m, PARTS[encoder].tokenizer};
    if (!read_tokens_and_merges(&l)) return false;
    for (int rank = v->merge_count - 1; rank >= 0; rank--)
        if (!map_put(&v->ranks, &v->memory, v->merges[rank].pair, sizeof v->merges->pair, rank, err)) return false;
    v->start = id_of(&l, START_TOKEN);
    v->pad = v->end = id_of(&l, END_TOKEN);
    return add_whole_token(&l, START_TOKEN, v->start) && add_whole_token(&l, END_TOKEN, v->end) &&
           read_json(&l, tokenizer_file(&l, "added_tokens.json"), read_added_tokens) &&
           read_json(&l, tokenizer_file(&l, "tokenizer_config.json"), read_pad_token) &&
           read_json(&l, tokenizer_file(&l, "special_tokens_map.json"), read_pad_token);
}

void vocabulary_free(vocabulary *v) {
    arena_free(&v->memory);
    *v = (vocabulary){0};
}
