// A model: its networks, and the documents that say how to use them.
#pragma once

#include "models/imported/imported.h"
#include "models/int8/int8.h"
#include "models/sources/names.h"
#include "models/sources/source.h"

// Zero or NULL leaves each to the model.
typedef struct {
    const char *part, *vae, *text_encoders[TEXT_ENCODERS];
    dtype precision; // DTYPE_NONE: an engine's own, or fp16
    int clip_skip;
    const char *config, *family, *prediction; // the last is a prediction_type
    int native_size, in_channels;
    bool ema, allow_network;
    const observer *observer;
    const char *const *control_nets;
    size_t control_net_count;
    unsigned control_pooling;
    const char *dims;                       // such as "batch=2,height=64"
    const char *float_layers, *calibration; // for int8: a selection, and a table's path
} model_options;

typedef struct {
    bool present;
    model_source *source;
    part_id id_in_source; // a model's second ControlNet may be a file's first
    const checkpoint *tensors;
    imported_part imported; // its graph is NULL unless it comes from ONNX
    int8_rules int8;
    weight_set weights;
    network network;
} model_part;

typedef struct {
    model_source source, vae_source, text_sources[TEXT_ENCODERS], control_sources[CONTROL_PARTS];
    document_set documents;
    const family *family;
    clip_config clip[TEXT_ENCODERS];
    unet_config unet;
    vae_config vae;
    controlnet_config controls[CONTROL_PARTS];
    model_part parts[PART_COUNT];
    int clip_skip;
    int width, height;                     // of its pictures by default
    bool prediction_unknown, size_unknown; // the documents hold a guess
    const char *prediction_evidence;       // such as "from model.yaml"; NULL if the documents needed no edit
    bool uses_ema;
    calibration_table calibration;
    arena memory;
} model;

// Reads the configs, and checks that every weight is there with the right shape. Reads none of them.
model *model_open(const char *what, const model_options *options, gesso_error *err);
void model_close(model *m);
// Brings the configs and the size up to date with the documents. The networks' structure must not have changed.
bool model_read_configs(model *m, gesso_error *err);

// Whether its source has it, which may be known before the part is opened.
bool model_has_part(const model *m, part_id id);
int model_pixels_per_cell(const model *m);
// The model that a part was taken from, here or when its engine was compiled; "" if it is the model's own.
const char *model_lender(const model *m, part_id part);
// Refuses to let a file be written that the model is read from. An engine may take a new engine of all of its parts.
bool model_check_output(const model *m, const char *path, bool as_engine, gesso_error *err);
// NULL if the model has none of that name.
const document *model_document(const model *m, const char *name);
// One that the model lacks has no keys.
config model_config(const model *m, const char *name, gesso_error *err);
// With no name, the model's only part.
model_part *model_find_part(model *m, const char *name, gesso_error *err);
// Whether a part may rightly have no use for a tensor of this canonical name.
bool model_can_spare(const model *m, part_id part, const char *name);
