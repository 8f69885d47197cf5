// A1111's prompt language, in three layers that are peeled off in this order. None knows of tokens. Each takes time in
// proportion to the prompt's length, and none recurses. Results live in the caller's arena.
//
// With `as_a1111`, malformed prompts mean what A1111 happens to make of them, so that its pictures can be repeated.
#pragma once

#include "base/arena.h"

// 1. Add-on tags: <lora:name>, <lora:name:0.8>, <lora:name:0.8:0.5>, <lora:name:te=0.8:unet=0.5>, <kind:name:...>.

typedef struct {
    const char *kind, *name;
    size_t start, end; // in the prompt
    bool is_lora;      // the kind is "lora" or "lyco"; the fields below are read only for those
    double text_weight, unet_weight;
    const char *unsupported; // the first argument that gesso does not follow, such as "lbw=...", or NULL
} prompt_tag;

typedef struct {
    const char *text; // without the tags
    prompt_tag *tags;
    int tag_count;
} tagged_prompt;

bool prompt_extract_tags(const char *prompt, arena *memory, tagged_prompt *out, gesso_error *err);

// 2. Changes during the run: [from:to:when], [to:when], [from::when] and [a|b|c].
//
// A `when` with a point is a share of the run, and one without is a number of steps.

typedef struct {
    int index, count; // the index is from 0
    // For a second pass, how many steps the first took. Numbers of steps then go on from there, and shares from 1.
    int earlier_steps;
} prompt_step;

const char *prompt_at_step(const char *prompt, prompt_step step, bool as_a1111, arena *memory, gesso_error *err);

// 3. Emphasis: (more), [less], (exactly:1.3), escapes such as \(, and BREAK.

typedef struct {
    const char *text; // NULL for a BREAK, which ends a chunk of tokens
    float weight;
} prompt_fragment;

typedef struct {
    prompt_fragment *fragments; // no text is empty, and neighbouring texts differ in weight
    int count;
} weighted_prompt;

bool prompt_weigh(const char *prompt, bool as_a1111, arena *memory, weighted_prompt *out, gesso_error *err);
