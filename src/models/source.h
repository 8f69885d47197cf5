// Whatever -m names, seen as a diffusers pipeline: small documents such as "unet/config.json", and each part's tensors.
#pragma once

#include "formats/checkpoint.h"
#include "formats/folder.h"
#include "formats/json.h"
#include "models/parts.h"

typedef struct {
    char name[256];
    folder files;
    const char *lone_component; // set if the folder is one component's, not a pipeline's
    bytes engine;
    json_t *manifest; // set for an engine
    const observer *observer;
} model_source;

// Fills in a zeroed source, which is safe to close whatever happens.
bool source_open(model_source *s, const char *what, bool allow_network, const observer *o, gesso_error *err);
void source_close(model_source *s);

bool source_has_document(const model_source *s, const char *name);
bool source_read_document(model_source *s, const char *name, bytes *content, gesso_error *err);
file_path source_document_path(const model_source *s, const char *name);

bool source_has_part(const model_source *s, part_id part);
// Under their canonical names. `precision` picks among a folder's variants.
bool source_read_tensors(model_source *s, part_id part, dtype precision, checkpoint *tensors, gesso_error *err);
