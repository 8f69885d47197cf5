#include "diffusion/prompt.h"

#include "base/text.h"
#include "formats/characters.h"

#include <math.h>

// Cuts off the first of the arguments, which colons separate.
static span next_argument(span *arguments) {
    const char *colon = memchr(arguments->start, ':', span_length(*arguments));
    const span first = {arguments->start, colon ? colon : arguments->end};
    arguments->start = first.end + 1;
    return trim_span(first);
}

static bool read_weight(const prompt_tag *tag, span number, double *weight, gesso_error *err) {
    number = trim_span(number);
    return (read_decimal(number.start, weight) == number.end && isfinite((float)*weight)) ||
           FAIL(err, GESSO_INVALID_ARGUMENT,
                "the prompt gives the LoRA %.200s the weight '%.*s', which is not a number", tag->name,
                (int)min64((int64_t)span_length(number), 40), number.start);
}

static double given_or(double weight, double otherwise) {
    return isnan(weight) ? otherwise : weight;
}

// The text encoder's weight comes first, and serves for the UNet too. One with a name wins over one without.
static bool read_lora_arguments(prompt_tag *tag, span arguments, arena *memory, gesso_error *err) {
    enum { FOR_TEXT, FOR_UNET };
    double by_place[] = {1, NAN}, by_name[] = {NAN, NAN};
    for (size_t place = 0; arguments.start <= arguments.end;) {
        const span argument = next_argument(&arguments);
        const char *equals = memchr(argument.start, '=', span_length(argument));
        double *weight = NULL;
        if (!equals && place < COUNT_OF(by_place)) weight = &by_place[place++];
        if (equals && starts_with(argument.start, "te=")) weight = &by_name[FOR_TEXT];
        if (equals && starts_with(argument.start, "unet=")) weight = &by_name[FOR_UNET];
        if (weight && !read_weight(tag, (span){equals ? equals + 1 : argument.start, argument.end}, weight, err))
            return false;
        if (!weight && !tag->unsupported &&
            !(tag->unsupported = arena_copy(memory, argument.start, span_length(argument), err)))
            return false;
    }
    tag->text_weight = given_or(by_name[FOR_TEXT], by_place[FOR_TEXT]);
    tag->unet_weight = given_or(by_name[FOR_UNET], given_or(by_place[FOR_UNET], tag->text_weight));
    return true;
}

static bool add_tag(tagged_prompt *out, span kind, span arguments, arena *memory, gesso_error *err) {
    if (!(out->tags = arena_grow(memory, out->tags, out->tag_count, sizeof *out->tags, err))) return false;
    const span name = next_argument(&arguments);
    prompt_tag *tag = &out->tags[out->tag_count++];
    *tag = (prompt_tag){arena_copy(memory, kind.start, span_length(kind), err),
                        arena_copy(memory, name.start, span_length(name), err)};
    if (!tag->kind || !tag->name) return false;
    tag->is_lora = same_string(tag->kind, "lora") || same_string(tag->kind, "lyco");
    if (tag->is_lora && !*tag->name)
        return FAIL(err, GESSO_INVALID_ARGUMENT, "the prompt has a <%s:...> without a name", tag->kind);
    return !tag->is_lora || read_lora_arguments(tag, arguments, memory, err);
}

// If a word, a colon and something other than '>' follow, returns the colon.
static const char *end_of_kind(const char *start) {
    const char *c = start;
    for (size_t length; (length = word_character_at(c));) c += length;
    return c > start && *c == ':' && c[1] != '>' ? c : NULL;
}

bool prompt_extract_tags(const char *prompt, arena *memory, tagged_prompt *out, gesso_error *err) {
    char *kept = arena_alloc(memory, strlen(prompt) + 1, 1, err);
    *out = (tagged_prompt){kept};
    if (!kept) return false;
    const char *last_close = strrchr(prompt, '>'); // spares a fruitless search from every '<' after it
    for (const char *c = prompt; *c; c++) {
        const char *colon = *c == '<' && last_close && c < last_close ? end_of_kind(c + 1) : NULL;
        if (!colon) {
            *kept++ = *c;
            continue;
        }
        const char *close = strchr(colon, '>');
        if (!add_tag(out, (span){c + 1, colon}, (span){colon + 1, close}, memory, err)) return false;
        out->tags[out->tag_count - 1].start = c - prompt;
        out->tags[out->tag_count - 1].end = close + 1 - prompt;
        c = close;
    }
    return true;
}
