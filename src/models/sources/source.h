// Whatever -m names, seen as a diffusers pipeline: small documents such as "unet/config.json", and each part's tensors.
#pragma once

#include "formats/checkpoint.h"
#include "formats/folder.h"
#include "models/preset.h"
#include "onnx/model.h"

typedef struct {
    bool allow_network, ema;
    const family *family; // NULL: detect it
    const observer *observer;
    const char *dims; // free axes to fix, such as "batch=2,height=64"
} source_options;

// What a file says beside its documents, and which of their settings are only guesses.
typedef struct {
    const family *family;
    const preset *preset;
    const char *prediction, *evidence; // a prediction_type, and where it was found
    bool prediction_unknown, size_unknown, has_ema;
} source_clues;

typedef struct {
    char name[256];
    const char *kind; // "engine", "diffusers folder", "ONNX folder", "ONNX file", or what classify calls a single file
    folder files;
    const char *lone_component; // set if the folder is one component's, not a pipeline's
    bool is_taesd;              // of which only the decoder is used
    bool renumbered;            // the folder has text_encoder_2 and its tokenizer in the first ones' places
    bytes file;                 // an engine or a single file
    bytes engines[PART_COUNT];  // the file that holds each part: that one, or one in a folder of engines
    json_t *manifest;           // set for an engine
    document_set made;          // for a single file, and the configs of ONNX graphs
    source_clues clues;

    bool is_onnx, stands_alone;          // the second: it is one graph, and the rest of its folder is not the model's
    onnx_model *graphs[PART_COUNT];      // an engine's too, once they are asked for
    const char *graph_files[PART_COUNT]; // within the folder
    const char *dims;                    // while it is being opened

    checkpoint stored[PART_COUNT];  // as in the files; a single file's are all in the first
    checkpoint tensors[PART_COUNT]; // views of those, under their canonical names
    int stray_count;                // a single file's tensors that belong to no component
    const char *first_stray;
    const observer *observer;
} model_source;

// Fills in a zeroed source, which is safe to close whatever happens.
bool source_open(model_source *s, const char *what, const source_options *o, gesso_error *err);
void source_close(model_source *s);

static inline bool is_single_file(const model_source *s) {
    return s->file.size && !s->manifest;
}

// Whether this is a file that the source has read.
bool source_reads(const model_source *s, const char *path);
bool source_has_document(const model_source *s, const char *name);
// Adds the document to `to`, if the source has it.
bool source_copy_document(model_source *s, const char *name, document_set *to, gesso_error *err);

bool source_has_part(const model_source *s, part_id part);
// Under their canonical names. `precision` picks among a folder's variants. They last as long as the source.
const checkpoint *source_tensors(model_source *s, part_id part, dtype precision, gesso_error *err);
