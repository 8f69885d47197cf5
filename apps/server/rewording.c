// The library words its messages for the user of the command line. A client can give no flags, and is not to learn
// where the server keeps its files.
#include "state.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define BEFORE_A_WORD " ('\""
#define AFTER_A_PATH " )'\",;:"

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

// ---- Folders ----

static size_t without_last_slashes(const char *path, size_t length) {
    while (length && path[length - 1] == '/') length--;
    return length;
}

// Of the folder that a file, or a model's own folder, lies in.
static size_t parent_length(const char *path) {
    const char *slash = memrchr(path, '/', without_last_slashes(path, strlen(path)));
    return slash ? (size_t)(slash - path) : 0;
}

// A folder's name that stands alone, and has no slash, may as well be a word of the message.
static void match_folder(const char *text, const char *folder, size_t length, size_t *longest) {
    length = without_last_slashes(folder, length);
    if (length <= *longest || strncmp(text, folder, length) != 0) return;
    if (text[length] == '/' || (strchr(AFTER_A_PATH, text[length]) && memchr(folder, '/', length))) *longest = length;
}

// The length of the longest folder that the flags name and that the text starts with. Such a one may hold spaces, or
// be relative, so its look alone does not give it away.
static size_t known_folder_at(const server *s, const char *text) {
    const server_options *o = s->options;
    const gesso_open_options *opening = &o->opening;
    const char *folders[] = {s->catalog.folder,      o->gallery,         opening->lora_dir,
                             opening->embedding_dir, opening->cache_dir, opening->dump_ir_dir};
    const char *files[] = {o->model,        opening->vae,        opening->text_encoder, opening->text_encoder_2,
                           opening->config, opening->calibration};
    const server_list lists[] = {{files, COUNT_OF(files)}, o->control_nets, o->refiners, o->upscalers};
    size_t longest = 0;
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (folders[i]) match_folder(text, folders[i], strlen(folders[i]), &longest);
    for (const server_list *list = lists; list < lists + COUNT_OF(lists); list++)
        for (int i = 0; i < list->count; i++)
            if (list->items[i]) match_folder(text, list->items[i], parent_length(list->items[i]), &longest);
    for (size_t i = 0; i < o->lora_count; i++)
        match_folder(text, o->loras[i].path, parent_length(o->loras[i].path), &longest);
    return longest;
}

// Likewise, of the folders in any other path, such as one into a cache.
static size_t other_folder_at(const char *text) {
    if (*text != '/' && !starts_with(text, "./") && !starts_with(text, "../")) return 0;
    const char *slash = memrchr(text, '/', strcspn(text, AFTER_A_PATH));
    return slash - text;
}

// A file keeps its place within a known folder, which is how a client names it too.
static void copy_without_folders(const server *s, const char *text, buffer *out) {
    for (bool word_starts = true; *text; text++) {
        size_t folder = word_starts ? known_folder_at(s, text) : 0;
        if (word_starts && !folder) folder = other_folder_at(text);
        if (folder) {
            text += folder + strspn(text + folder, "/");
            if (strchr(AFTER_A_PATH, *text)) buffer_printf(out, "the server's folder");
            if (!*text) return;
        }
        buffer_append(out, text, 1);
        word_starts = strchr(BEFORE_A_WORD, *text);
    }
}

// ---- Flags ----

// Such as --vae, -m or 'gesso run'.
static bool is_command_line(const char *word) {
    if (starts_with(word, "--")) return isalpha((uint8_t)word[2]);
    if (*word == '-') return isalpha((uint8_t)word[1]) && strchr(" ,.'", word[2]);
    return starts_with(word, "'gesso ");
}

static char *last_before(char *text, const char *end, const char *one, const char *other) {
    char *last = NULL;
    for (char *c = text; c < end; c++)
        if (starts_with(c, one) || starts_with(c, other)) last = c;
    return last;
}

// The cause comes first. The cure is a sentence or a clause after it, or else an aside at its end.
static void cut_cure(char *text) {
    const char *word = text;
    while (*word && !(word > text && strchr(" (", word[-1]) && is_command_line(word))) word++;
    if (!*word) return;
    char *cure = last_before(text, word, "; ", ". ");
    if (!cure) cure = last_before(text, word, ", ", " (");
    if (cure) *cure = 0;
}

client_message for_client(const server *s, const char *message) {
    client_message told;
    buffer text = {0};
    copy_without_folders(s, message, &text);
    snprintf(told.chars, sizeof told.chars, "%s", text.data ? text.data : "");
    buffer_free(&text);
    cut_cure(told.chars);
    return told;
}
