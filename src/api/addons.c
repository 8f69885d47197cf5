// LoRAs, embeddings, and the hashes by which a picture names its files.
#include "api/api.h"

#include "diffusion/prompt.h"
#include "models/addons/lora_folder.h"

static bool note_file(const model_source *s, hashed_file *f, arena *memory, gesso_error *err) {
    return !is_single_file(s) || hashed_file_note(f, s->files.root.chars, memory, err);
}

bool note_model_files(gesso_model *m, gesso_error *err) {
    return note_file(&m->model->source, &m->files.model, &m->memory, err) &&
           note_file(&m->model->vae_source, &m->files.vae, &m->memory, err);
}

bool open_addons(gesso_model *m, const gesso_open_options *o, gesso_error *err) {
    m->loras = (lora_stack){m->model, &m->options.target, &m->options.observer};
    m->files.loras = &m->loras.active;
    m->no_hashes = o->no_hashes;
    if (o->lora_dir && path_examine(o->lora_dir).kind != PATH_FOLDER)
        return FAIL(err, GESSO_NOT_FOUND, "%s: there is no such folder", o->lora_dir);
    return (!o->lora_dir || (m->lora_dir = arena_format(&m->memory, err, "%s", o->lora_dir))) &&
           (!o->embedding_dir || embeddings_list(&m->embeddings, o->embedding_dir, m->model, err));
}

static bool set_loras(gesso_model *m, const gesso_lora *loras, size_t count, arena *memory, gesso_error *err) {
    if (count > MAX_LORAS) return FAIL(err, GESSO_INVALID_ARGUMENT, "there are over %d LoRAs", MAX_LORAS);
    lora_choice choices[MAX_LORAS];
    for (size_t i = 0; i < count; i++) {
        const char *path = loras[i].path;
        if (!require(path, "path of a LoRA", err)) return false;
        if (m->lora_dir && path_examine(path).kind == PATH_MISSING &&
            !(path = lora_in_folder(m->lora_dir, path, memory, err)))
            return false;
        choices[i] = (lora_choice){path, NULL, loras[i].unet_weight, loras[i].text_weight};
    }
    pthread_mutex_lock(&m->lock);
    const bool ok = lora_stack_set(&m->loras, choices, (int)count, err);
    pthread_mutex_unlock(&m->lock);
    return ok;
}

gesso_status gesso_set_loras(gesso_model *m, const gesso_lora *loras, size_t count, gesso_error *error) {
    gesso_error err;
    arena memory = {0};
    const bool ok = require(m, "model", &err) && (!count || require(loras, "list of LoRAs", &err)) &&
                    set_loras(m, loras, count, &memory, &err);
    arena_free(&memory);
    return conclude(ok, &err, error);
}

static bool choose_lora(const gesso_model *m, const prompt_tag *tag, lora_choice *c, arena *memory, gesso_error *err) {
    *c = (lora_choice){NULL, tag->name, (float)tag->unet_weight, (float)tag->text_weight};
    if (tag->unsupported)
        report(&m->options.observer, GESSO_LOG_WARNING, "LoRA %s: gesso does not follow '%s'", tag->name,
               tag->unsupported);
    if (lora_stack_find(&m->loras, tag->name) >= 0) return true;
    if (m->lora_dir) return (c->path = lora_in_folder(m->lora_dir, tag->name, memory, err)) != NULL;
    return FAIL(err, GESSO_NOT_FOUND, "the prompt asks for the LoRA %.200s; say where it is, with --lora-dir or --lora",
                tag->name);
}

static bool has_word(const char *words, const char *word) {
    for (const char *at = words; (at = strstr(at, word)); at++)
        if ((at == words || !word_character_at(at - 1)) && !word_character_at(at + strlen(word))) return true;
    return false;
}

static void note_what_stays_text(const gesso_generate_options *o, const observer *to) {
    if (has_word(o->prompt, "AND"))
        report(to, GESSO_LOG_WARNING, "gesso does not compose prompts with AND, and reads it as a word");
    if (strstr(o->negative_prompt, "<lora:"))
        report(to, GESSO_LOG_WARNING, "a <lora:...> in the negative prompt is only text, as it is in A1111");
}

static bool follow_tags(gesso_model *m, const gesso_generate_options *o, arena *memory, gesso_error *err) {
    const observer *to = &m->options.observer;
    tagged_prompt prompt = {0};
    if (!o->plain_prompt) {
        note_what_stays_text(o, to);
        if (!prompt_extract_tags(o->prompt, memory, &prompt, err)) return false;
    }
    lora_choice *choices = arena_alloc(memory, prompt.tag_count, sizeof *choices, err);
    if (!choices) return false;
    int count = 0;
    for (int i = 0; i < prompt.tag_count; i++) {
        const prompt_tag *tag = &prompt.tags[i];
        if (!tag->is_lora)
            report(to, GESSO_LOG_WARNING, "<%s:%s> is left out: gesso has no such add-ons", tag->kind, tag->name);
        else if (choose_lora(m, tag, &choices[count], memory, err))
            count++;
        else if (o->skip_missing_loras && err->status == GESSO_NOT_FOUND)
            report(to, GESSO_LOG_WARNING, "going on without a LoRA: %s", err->message);
        else
            return false;
    }
    return lora_stack_add_tags(&m->loras, choices, count, err);
}

// Hashing waits for this: by then the model's file has been read, and the picture is under way.
static bool is_sampling(void *model) {
    return ((gesso_model *)model)->model->parts[PART_UNET].weights.running;
}

bool begin_addons(gesso_model *m, request *r, gesso_error *err) {
    arena memory = {0};
    const bool ok = follow_tags(m, &r->options, &memory, err);
    arena_free(&memory);
    r->embeddings = &m->embeddings;
    for (int i = 0; i < m->embeddings.count; i++) m->embeddings.items[i].used = false;
    if (!ok || m->no_hashes) return ok;
    hashed_file **next = m->to_hash;
    *next++ = &m->files.model;
    *next++ = &m->files.vae;
    for (int i = 0; i < m->loras.active.count; i++) *next++ = &m->loras.active.items[i].file->source;
    hashing_begin(&m->hashing, m->to_hash, (int)(next - m->to_hash), is_sampling, m);
    return true;
}

bool add_parameters(gesso_model *m, const request *r, gesso_image *image, gesso_error *err) {
    if (!hashing_end(&m->hashing, true, &m->options.observer, err)) return false;
    for (int i = 0; i < m->embeddings.count && !m->no_hashes; i++)
        if (m->embeddings.items[i].used) hash_now(&m->embeddings.items[i].source);
    text parameters = {0};
    request own = *r;
    own.options.seed = image->seed;
    recipe_write(&own, m->model, &m->files, &parameters);
    const bool ok = text_finish(&parameters, err);
    image->parameters = parameters.chars;
    return ok;
}

bool end_addons(gesso_model *m, bool ok, gesso_error *err) {
    hashing_end(&m->hashing, false, &m->options.observer, err);
    return lora_stack_drop_tags(&m->loras, ok ? err : &(gesso_error){0}) && ok;
}
