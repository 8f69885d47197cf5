// Reading an engine's manifest. What it says of a weight is checked against the network like any other file's claim.
#pragma once

#include "models/sources/source.h"
#include "runtime/network.h"

// Takes a source whose `file` is mapped, and checks its structure and its documents.
bool engine_open(model_source *s, gesso_error *err);
// The pieces of that, for a source whose manifest is set.
void engine_adopt(model_source *s);
bool engine_add_document(model_source *s, bytes file, const char *name, const json_t *entry, gesso_error *err);
bool engine_read_tensors(const model_source *s, part_id part, checkpoint *tensors, gesso_error *err);
// Reads every weight of a part, and compares it with its checksum.
bool engine_verify(const model_source *s, part_id part, gesso_error *err);

// As a manifest spells it.
const char *engine_layout_name(layout stored);

// For a source that is no engine, these give nothing.
const json_t *engine_part(const model_source *s, part_id part);
dtype engine_precision(const model_source *s, part_id part);
int engine_clip_skip(const model_source *s);
const char *engine_origin(const model_source *s);
bool engine_read_profile(const model_source *s, part_id part, network *n, gesso_error *err);
