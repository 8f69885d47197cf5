// All that a run's prompts say: which chunks of tokens each consists of at each moment, as its edits go by.
#pragma once

#include "diffusion/chunks.h"
#include "diffusion/request.h"
#include "diffusion/text_reader.h"

enum { MAX_PROMPTS = 2 };

typedef struct {
    const request *request;
    bool guided;       // the negative prompt is read too
    int first_step;    // of the schedule: the one from which the prompts' edits count
    int earlier_steps; // for a second pass, how many steps the first took
} text_job;

// One encoder's chunks. Each is here once, however often it occurs.
typedef struct {
    const prompt_token **chunks;
    int count;
    map known;
    int empty; // the chunk without words, if any wording needs it
} chunk_set;

// A prompt with its edits made.
typedef struct {
    int *chunks[TEXT_ENCODERS], count[TEXT_ENCODERS];
    bool blank; // nothing was typed
} wording;

typedef struct {
    text_job job;
    int prompts, positions;
    int chunks;                 // that the UNet sees of each prompt
    int period[MAX_PROMPTS];    // after how many of those a prompt repeats
    int calls, moments;         // edits count this many moments to a step, and in all
    int *timeline[MAX_PROMPTS]; // the wording at each moment
    wording *wordings;
    int wording_count;
    chunk_set sets[TEXT_ENCODERS];
    arena memory;
} script;

// With guidance, the negative prompt comes first. Free the script even after a failure.
bool script_write(script *s, const text_reader *reader, const text_job *job, gesso_error *err);
void script_free(script *s);

// The index of a prompt's wording, at a step of the schedule.
int script_wording(const script *s, int prompt, int step, bool second_call);
// The index in an encoder's set of the chunk that the UNet sees in this place.
int script_chunk(const script *s, int prompt, int wording_index, part_id encoder, int place);
