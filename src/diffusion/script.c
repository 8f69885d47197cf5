#include "diffusion/script.h"

#include "base/text.h"

#include <stdlib.h>

enum { MAX_CHUNKS = 2048, MAX_REPEATED_CHUNKS = 16 };

typedef struct {
    script *script;
    const text_reader *reader;
    map wordings;
    gesso_error *err;
} writer;

// Its index, or MAP_ABSENT after an error.
static int keep_chunk(writer *w, chunk_set *set, const prompt_token *tokens) {
    arena *memory = &w->script->memory;
    const size_t size = w->script->positions * sizeof *tokens;
    const int known = map_get(&set->known, tokens, size);
    if (known != MAP_ABSENT) return known;
    if (set->count == MAX_CHUNKS) {
        error_set(w->err, GESSO_INVALID_ARGUMENT, "the prompts and their edits make over %d chunks", MAX_CHUNKS);
        return MAP_ABSENT;
    }
    const bool ok = (tokens = arena_copy(memory, tokens, size, w->err)) &&
                    (set->chunks = arena_grow(memory, set->chunks, set->count, sizeof(prompt_token *), w->err)) &&
                    map_put(&set->known, memory, tokens, size, set->count, w->err);
    if (!ok) return MAP_ABSENT;
    set->chunks[set->count] = tokens;
    return set->count++;
}

static bool keep_chunks(writer *w, const weighted_prompt *prompt, part_id id, arena *scratch, wording *out) {
    script *s = w->script;
    const request *r = s->job.request;
    const chunking how = {.vocabulary = &w->reader->vocabularies[id],
                          .positions = s->positions,
                          .at_commas = !r->options.plain_prompt,
                          .embeddings = r->embeddings,
                          .encoder = id,
                          .width = w->reader->model->clip[id].width};
    chunk_list list;
    if (!cut_into_chunks(&how, prompt, scratch, &list, w->err) ||
        !(out->chunks[id] = arena_alloc(&s->memory, list.count, sizeof(int), w->err)))
        return false;
    out->count[id] = list.count;
    for (size_t i = 0; i < (size_t)list.count; i++)
        if ((out->chunks[id][i] = keep_chunk(w, &s->sets[id], list.tokens + i * s->positions)) == MAP_ABSENT)
            return false;
    return true;
}

static bool keep_wording(writer *w, const char *words, arena *scratch, int *index) {
    script *s = w->script;
    if ((*index = map_get_name(&w->wordings, words)) != MAP_ABSENT) return true;
    *index = s->wording_count;
    weighted_prompt prompt = {&(prompt_fragment){words, 1}, 1};
    const request *r = s->job.request;
    if ((!r->options.plain_prompt && !prompt_weigh(words, as_a1111(r), scratch, &prompt, w->err)) ||
        !(words = arena_copy(&s->memory, words, strlen(words), w->err)) ||
        !map_put_name(&w->wordings, &s->memory, words, *index, w->err) ||
        !(s->wordings = arena_grow(&s->memory, s->wordings, *index, sizeof *s->wordings, w->err)))
        return false;
    wording *kept = &s->wordings[s->wording_count++];
    *kept = (wording){.blank = !*words};
    for (part_id id = 0; is_text_encoder(id); id++)
        if (uses_encoder(w->reader->model, id) && !keep_chunks(w, &prompt, id, scratch, kept)) return false;
    return true;
}

static int chunk_count(const wording *words) {
    return (int)max64(words->count[PART_TEXT_ENCODER], words->count[PART_TEXT_ENCODER_2]);
}

static bool follow_edits(writer *w, int prompt, const char *typed) {
    script *s = w->script;
    const request *r = s->job.request;
    int *timeline = s->timeline[prompt] = arena_alloc(&s->memory, s->moments, sizeof(int), w->err);
    const bool may_change = !r->options.plain_prompt && strchr(typed, '[');
    bool ok = timeline;
    for (int at = 0; ok && at < s->moments; at++) {
        arena scratch = {0};
        const prompt_step step = {at, s->moments, s->job.earlier_steps * s->calls};
        const char *words = may_change ? prompt_at_step(typed, step, as_a1111(r), &scratch, w->err) : typed;
        ok = words && keep_wording(w, words, &scratch, &timeline[at]);
        if (ok) s->period[prompt] = (int)max64(s->period[prompt], chunk_count(&s->wordings[timeline[at]]));
        arena_free(&scratch);
    }
    return ok;
}

// A1111 shows the UNet each prompt at its own length. To attention, a prompt that is repeated whole is the same.
static void equalise_lengths(script *s, const text_reader *reader) {
    const int first = s->period[0], last = s->period[s->prompts - 1];
    const shape_profile *profile = &reader->model->parts[PART_UNET].network.profile;
    const int64_t most = profile->given ? profile->max.of[UNET_CONDITIONS].dims[1] / s->positions : MAX_REPEATED_CHUNKS;
    s->chunks = (int)max64(first, last);
    int common = s->chunks; // their least common multiple
    while (common % first || common % last) common += s->chunks;
    if (as_a1111(s->job.request) && common <= max64(most, s->chunks)) {
        s->chunks = common;
        return;
    }
    if (as_a1111(s->job.request))
        report(reader->observer, GESSO_LOG_WARNING,
               "the prompts have %d and %d chunks; the shorter is padded, which A1111 would not do", last, first);
    for (int i = 0; i < s->prompts; i++) s->period[i] = s->chunks;
}

static bool keep_padding(writer *w, part_id id) {
    script *s = w->script;
    bool needed = false;
    for (int i = 0; i < s->prompts; i++)
        for (int at = 0; at < s->moments; at++) needed |= s->wordings[s->timeline[i][at]].count[id] < s->period[i];
    wording empty;
    if (!needed || !uses_encoder(w->reader->model, id)) return true;
    if (!keep_chunks(w, &(weighted_prompt){0}, id, &s->memory, &empty)) return false;
    s->sets[id].empty = empty.chunks[id][0];
    return true;
}

static bool note_unknown_words(const script *s, const text_reader *reader, gesso_error *err) {
    const chunk_set *set = &s->sets[PART_TEXT_ENCODER];
    token_list known;
    if (!*reader->known_words || !set->count) return true;
    if (!tokenize(&reader->vocabularies[PART_TEXT_ENCODER], reader->known_words, &known, err)) return false;
    bool found = false;
    for (int at = 0; at < s->moments && !found; at++) {
        const wording *words = &s->wordings[s->timeline[s->prompts - 1][at]];
        for (int i = 0; i < words->count[PART_TEXT_ENCODER] * s->positions; i++) {
            const prompt_token *t = &set->chunks[words->chunks[PART_TEXT_ENCODER][i / s->positions]][i % s->positions];
            for (int j = 0; j < known.count; j++) found |= t->vector || t->id == known.ids[j];
        }
    }
    free(known.ids);
    if (!found)
        report(reader->observer, GESSO_LOG_WARNING, "the prompt has none of the words that the model %s knows: %s",
               reader->model->source.name, reader->known_words);
    return true;
}

bool script_write(script *s, const text_reader *reader, const text_job *job, gesso_error *err) {
    const request *r = job->request;
    // A1111's edits count the calls of the model.
    const int calls = as_a1111(r) && r->sampling.sampler->flags & CALLS_MODEL_TWICE ? 2 : 1;
    *s = (script){.job = *job,
                  .prompts = job->guided ? 2 : 1,
                  .positions = (int)reader->model->parts[PART_UNET].network.inputs[UNET_CONDITIONS].length,
                  .calls = calls,
                  .moments = calls * r->sampling.steps};
    writer w = {s, reader, .err = err};
    tagged_prompt prompt = {r->options.prompt};
    if ((!r->options.plain_prompt && !prompt_extract_tags(r->options.prompt, &s->memory, &prompt, err)) ||
        (job->guided && !follow_edits(&w, 0, r->options.negative_prompt)) ||
        !follow_edits(&w, s->prompts - 1, prompt.text))
        return false;
    equalise_lengths(s, reader);
    return keep_padding(&w, PART_TEXT_ENCODER) && keep_padding(&w, PART_TEXT_ENCODER_2) &&
           note_unknown_words(s, reader, err);
}

void script_free(script *s) {
    arena_free(&s->memory);
}

int script_wording(const script *s, int prompt, int step, bool second_call) {
    const int moment = (step - s->job.first_step) * s->calls + (second_call && s->calls > 1);
    return s->timeline[prompt][clamp64(moment, 0, s->moments - 1)];
}

int script_chunk(const script *s, int prompt, int wording_index, part_id encoder, int place) {
    const wording *words = &s->wordings[wording_index];
    place %= s->period[prompt];
    return place < words->count[encoder] ? words->chunks[encoder][place] : s->sets[encoder].empty;
}
