#include "models/sources/stowed.h"

#include "formats/plain_text.h"
#include "models/sources/names.h"

#include <stdlib.h>

#define KEY_PREFIX "gesso:"

static const char *const UNSEEN_SETTINGS[] = {
    "attention_head_dim",
    "num_attention_heads",
    "norm_num_groups",
    "norm_eps",
    "sample_size",
    "flip_sin_to_cos",
    "freq_shift",
    "upcast_attention",
    "addition_time_embed_dim",
    "scaling_factor",
    "shift_factor",
    "hidden_act",
    "layer_norm_eps",
    "eos_token_id",
    "global_pool_conditions",
    "controlnet_conditioning_channel_order",
};

// Stowed whole, like the pipeline's documents. The small ones come first.
static const char *const TOKENIZER_FILES[] = {
    "special_tokens_map.json", "tokenizer_config.json", "added_tokens.json", "vocab.json", "merges.txt",
    "tokenizer.json"};
enum { SMALL_TOKENIZER_FILES = 2 };

static bool stow_settings(const document_set *documents, const char *name, checkpoint *file, gesso_error *err) {
    if (!documents_find(documents, name)) return true;
    json_t *config = documents_parse(documents, name, err);
    if (!config) return false;
    json_t *settings = json_object();
    bool ok = settings;
    for (size_t i = 0; ok && i < COUNT_OF(UNSEEN_SETTINGS); i++) {
        json_t *value = json_object_get(config, UNSEEN_SETTINGS[i]);
        ok = json_object_set(settings, UNSEEN_SETTINGS[i], value ? value : json_null()) == 0;
    }
    char *dumped = ok ? json_print(settings, JSON_COMPACT | JSON_REAL_PRECISION(15)) : NULL;
    ok = dumped ? checkpoint_add_note(file, name_weight(KEY_PREFIX "%s", name).chars, dumped, err) : FAIL_MEMORY(err);
    free(dumped);
    json_decref(settings);
    json_decref(config);
    return ok;
}

static bool stow_whole(const document_set *documents, const char *name, checkpoint *file, gesso_error *err) {
    const document *d = documents_find(documents, name);
    if (!d) return true;
    text content = {0};
    append_file_text(&content, d->content);
    const bool ok = text_finish(&content, err) &&
                    checkpoint_add_note(file, name_weight(KEY_PREFIX "%s", name).chars, content.chars, err);
    text_free(&content);
    return ok;
}

bool stow_documents(const document_set *documents, const family *f, bool with_vocabulary, checkpoint *file,
                    gesso_error *err) {
    bool ok = checkpoint_add_note(file, KEY_PREFIX "family", f->name, err);
    for (size_t i = 0; ok && i < COUNT_OF(PIPELINE_DOCUMENTS); i++)
        ok = stow_whole(documents, PIPELINE_DOCUMENTS[i], file, err);
    for (part_id id = 0; ok && id < PART_COUNT; id++) {
        ok = stow_settings(documents, PARTS[id].config, file, err);
        const size_t count = with_vocabulary ? COUNT_OF(TOKENIZER_FILES) : SMALL_TOKENIZER_FILES;
        for (size_t i = 0; ok && is_text_encoder(id) && i < count; i++)
            ok = stow_whole(documents, name_weight("%s/%s", PARTS[id].tokenizer, TOKENIZER_FILES[i]).chars, file, err);
    }
    return ok;
}

const family *stowed_family(const checkpoint *file) {
    const char *name = checkpoint_note(file, KEY_PREFIX "family");
    return name ? family_named(name) : NULL;
}

static bytes stowed(const checkpoint *file, const char *name) {
    const char *content = checkpoint_note(file, name_weight(KEY_PREFIX "%s", name).chars);
    return (bytes){(const uint8_t *)content, content ? strlen(content) : 0};
}

// A setting that is null had its default, so the one that was guessed has to go.
static bool unstow_settings(const checkpoint *file, const char *name, document_set *documents, gesso_error *err) {
    if (!stowed(file, name).data || !documents_find(documents, name)) return true;
    json_t *settings = json_read_object(stowed(file, name), "its metadata", err);
    json_t *config = settings ? documents_parse(documents, name, err) : NULL;
    const bool parsed = config;
    for (size_t i = 0; config && i < COUNT_OF(UNSEEN_SETTINGS); i++) {
        json_t *value = json_object_get(settings, UNSEEN_SETTINGS[i]);
        if (json_is_null(value))
            json_object_del(config, UNSEEN_SETTINGS[i]);
        else if (value)
            json_put(&config, UNSEEN_SETTINGS[i], json_incref(value));
    }
    json_decref(settings);
    return parsed && documents_replace(documents, name, config, err);
}

static bool unstow_whole(const checkpoint *file, const char *name, document_set *documents, gesso_error *err) {
    return !stowed(file, name).data || documents_put(documents, name, name, stowed(file, name), err);
}

bool unstow_documents(const checkpoint *file, document_set *documents, gesso_error *err) {
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(PIPELINE_DOCUMENTS); i++)
        ok = unstow_whole(file, PIPELINE_DOCUMENTS[i], documents, err);
    for (part_id id = 0; ok && id < PART_COUNT; id++) {
        ok = unstow_settings(file, PARTS[id].config, documents, err);
        for (size_t i = 0; ok && is_text_encoder(id) && i < COUNT_OF(TOKENIZER_FILES); i++)
            ok =
                unstow_whole(file, name_weight("%s/%s", PARTS[id].tokenizer, TOKENIZER_FILES[i]).chars, documents, err);
    }
    return ok;
}
