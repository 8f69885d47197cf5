// --prompt-file: a prompt on each line, or JSON Lines whose keys are flags. Every line is checked before the first
// picture is painted.
#include "journal.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct {
    settings settings;
    int line, count;
    int first; // the index of its first picture, among those that share its output
} job;

typedef struct {
    job *items;
    int count, pictures;
    json_t *kept; // the strings that the settings point to
} job_list;

// The length of the white space at `start`, or just before `end`: any that editors leave, the no-break, ideographic and
// zero-width spaces too.
static size_t space_length(const char *start, const char *end, bool at_end) {
    static const char *const SPACES[] = {" ", "\t", "\f", "\v", "\u00a0", "\u3000", "\u200b"};
    for (size_t i = 0; i < COUNT_OF(SPACES); i++) {
        const size_t length = strlen(SPACES[i]);
        if ((size_t)(end - start) >= length && memcmp(at_end ? end - length : start, SPACES[i], length) == 0)
            return length;
    }
    return 0;
}

static char *trim(char *line) {
    char *end = line + strlen(line);
    for (size_t length; (length = space_length(line, end, false));) line += length;
    for (size_t length; (length = space_length(line, end, true));) end -= length;
    *end = 0;
    return line;
}

// A prompt may begin with a brace too, as in "{masterpiece}, a fox".
static bool is_json(const char *path, const char *text) {
    const char *dot = strrchr(path, '.');
    if (dot && (!strcasecmp(dot, ".jsonl") || !strcasecmp(dot, ".ndjson") || !strcasecmp(dot, ".json"))) return true;
    for (const char *line = text; *line; line += strcspn(line, "\n")) {
        line += strspn(line, " \t\n[");
        if (*line == '{' && line[1 + strspn(line + 1, " \t\n")] == '"') return true;
    }
    return false;
}

static const char *flag_value(const char *key, json_t *value, json_t *kept) {
    if (json_is_string(value)) return json_string_value(value);
    if (json_is_object(value) || (json_is_array(value) && strcmp(key, "sigmas") != 0))
        quit(EXIT_USAGE, "\"%s\" takes one value", key);
    char *written = must(json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)));
    size_t length = strlen(written);
    if (json_is_real(value) && strcmp(written + length - 2, ".0") == 0) length -= 2; // spreadsheets write 20 as 20.0
    json_t *string = must(json_stringn(written, length));
    json_array_append_new(kept, string);
    free(written);
    return json_string_value(string);
}

static void read_object(const char *line, settings *s, json_t *kept) {
    json_error_t error;
    json_t *object = json_loads(line, JSON_REJECT_DUPLICATES, &error), *value;
    if (!json_is_object(object))
        quit(EXIT_USAGE, "this is not one JSON object on a line of its own%s%s", object ? "" : ": ",
             object ? "" : error.text);
    json_array_append_new(kept, object);
    const char *key;
    json_object_foreach(object, key, value) {
        char flag[64];
        snprintf(flag, sizeof flag, "%s", key);
        for (char *c = flag; *c; c++) *c = (char)(*c == '_' || *c == ' ' ? '-' : tolower((unsigned char)*c));
        if (!is_picture_flag(flag))
            quit(EXIT_USAGE, "\"%s\" is not a setting of one picture; the keys are flags, such as \"negative_prompt\"",
                 key);
        if (json_is_array(value) && is_repeatable(flag)) {
            for (size_t i = 0; i < json_array_size(value); i++)
                give_flag(s, flag, (int)i, flag_value(flag, json_array_get(value, i), kept));
        } else if (!json_is_null(value)) {
            give_flag(s, flag, 0, flag_value(flag, value, kept));
        }
    }
    if (!s->prompt) quit(EXIT_USAGE, "it has no \"prompt\"");
}

static void add_job(job_list *jobs, const settings *flags, const char *line, int number, bool as_json) {
    job j = {*flags, number};
    settings *s = &j.settings;
    if (flags->seed >= 0) s->seed += jobs->pictures;
    if (as_json)
        read_object(line, s, jobs->kept);
    else
        s->prompt = line;
    j.count = s->count ? s->count : 1;
    if (j.count > MAX_PICTURES - jobs->pictures)
        quit(EXIT_USAGE, "this is past the limit of %d pictures", MAX_PICTURES);
    if (s->output == flags->output) j.first = jobs->pictures;
    generate_options(s);
    const bool own_files =
        s->output != flags->output || s->prefix != flags->prefix || s->save_latents != flags->save_latents;
    if (!jobs->count || own_files || s->seed > INT64_MAX - j.count) check_outputs(s, j.count);
    jobs->items = must(realloc(jobs->items, (jobs->count + 1) * sizeof j));
    jobs->items[jobs->count++] = j;
    jobs->pictures += j.count;
}

// `writers` has the line that writes each path. `key` is the setting that names it.
static void reserve_path(json_t *writers, const char *path, const job *j, const char *key) {
    const json_t *other = json_object_get(writers, path);
    if (other)
        quit(EXIT_USAGE, "line %d has the same \"%s\": both would write %s", (int)json_integer_value(other), key, path);
    json_object_set_new_nocheck(writers, path, must(json_integer(j->line)));
}

static void check_distinct_files(const job_list *jobs) {
    json_t *writers = must(json_object());
    for (const job *j = jobs->items; j < jobs->items + jobs->count; j++) {
        const settings *s = &j->settings;
        const bool named = !names_folder(s);
        blame("%s, line %d", s->prompt_file, j->line);
        for (int index = j->first; index < j->first + j->count; index++) {
            if (named) reserve_path(writers, picture_name(s, index, NULL).chars, j, "output");
            if (s->save_latents) reserve_path(writers, latents_name(s, index).chars, j, "save_latents");
        }
    }
    blame(NULL);
    json_decref(writers);
}

static job_list read_jobs(const settings *flags, char *text) {
    job_list jobs = {.kept = must(json_array())};
    const bool as_json = is_json(flags->prompt_file, text);
    if (!as_json && was_given(flags, "prompt")) quit(EXIT_USAGE, "give -p or a file of prompts, not both");
    if (flags->seed > INT64_MAX - MAX_PICTURES) quit(EXIT_USAGE, "--seed is too large");
    for (int number = 1; text; number++) {
        const char *line = trim(strsep(&text, "\n"));
        blame("%s, line %d", flags->prompt_file, number);
        if (*line) add_job(&jobs, flags, line, number, as_json);
    }
    blame(NULL);
    if (!jobs.count) quit(EXIT_FAILED, "%s holds no prompts", flags->prompt_file);
    // Names are numbered where the whole file makes several pictures.
    for (job *j = jobs.items; j < jobs.items + jobs.count; j++)
        if (j->settings.output == flags->output) j->settings.count = jobs.pictures;
    check_distinct_files(&jobs);
    return jobs;
}

// In a folder, a picture may have any name.
static uint64_t fingerprint_of(const job *j, int index) {
    settings s = j->settings;
    const file_name name = names_folder(&s) ? (file_name){""} : picture_name(&s, j->first + index, NULL);
    if (*name.chars) s.output = name.chars;
    if (s.seed >= 0) s.seed += index;
    s.count = 0;
    return fingerprint_settings(&s);
}

typedef struct {
    const job *job;
    journal *finished;
} progress;

static void mark_finished(void *user, int index, const char *path) {
    const progress *of = user;
    journal_add(of->finished, fingerprint_of(of->job, index - of->job->first), path);
}

static void paint_stretch(const job *j, int from, int to, painter *p, journal *finished) {
    const settings *s = &j->settings;
    if (from == to) return;
    const gesso_open_options opening = open_options(s);
    if (!p->model) p->model = open_model(s, &opening);
    blame("%s, line %d", s->prompt_file, j->line);
    gesso_generate_options options = generate_options(s);
    suit_model(s, gesso_model_describe(p->model), &options);
    if (options.seed >= 0) options.seed += from;
    p->on_saved = mark_finished;
    p->user = &(progress){j, finished};
    paint_pictures(p, s, &options, j->first + from, to - from);
    p->user = NULL;
    blame(NULL);
}

// Unfinished pictures that follow each other are one run, so that they can share a batch.
static void run_job(const job *j, painter *p, journal *finished, json_t *earlier) {
    int from = 0;
    p->next = 1;
    for (int index = 0; index < j->count; index++) {
        file_name name;
        if (!journal_claim(finished, fingerprint_of(j, index), &name)) continue;
        json_array_append_new(earlier, json_text(name.chars));
        paint_stretch(j, from, index, p, finished);
        from = index + 1;
    }
    paint_stretch(j, from, j->count, p, finished);
}

void run_prompt_file(const settings *flags) {
    char *text = read_text_file(flags->prompt_file);
    const job_list jobs = read_jobs(flags, text);
    painter p = {.pictures = json_array()};
    const file_name any = picture_name(flags, 0, &(int){1});
    gesso_error error;
    check(gesso_check_writable(any.chars, &error), &error);
    journal finished = journal_open(any.chars);
    json_t *earlier = json_array();
    for (int i = 0; i < jobs.count; i++) run_job(&jobs.items[i], &p, &finished, earlier);
    if (json_array_size(earlier))
        note("%zu of the %d pictures were there from an earlier run", json_array_size(earlier), jobs.pictures);
    journal_close(&finished);
    gesso_close(p.model);
    print_json(flags, json_pack("{s:o, s:o, s:f}", "pictures", p.pictures, "finished_earlier", earlier, "peak_memory",
                                peak_memory()));
    for (int i = 0; i < jobs.count; i++) free_own_lists(&jobs.items[i].settings, flags);
    json_decref(jobs.kept);
    free(jobs.items);
    gesso_text_free(text);
}
