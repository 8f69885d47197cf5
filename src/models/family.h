// What a line of models has in common, and neither its configs nor the shapes of its weights tell.
#pragma once

#include "models/documents.h"
#include "models/parts.h"

// The numbers that SDXL's UNet is told about a picture.
typedef enum { ID_HEIGHT, ID_WIDTH, ID_CROP, ID_AESTHETIC_SCORE } time_id;
enum { MAX_TIME_IDS = 6, TIME_ID_WIDTH = 256 };

// Of the published text encoders.
enum { CLIP_L_WIDTH = 768, OPEN_CLIP_H_WIDTH = 1024, OPEN_CLIP_G_WIDTH = 1280 };

typedef struct {
    const char *prefix; // of its names in a single file; NULL if the family does without this encoder
    bool open_clip;     // it has OpenCLIP's names, activation and padding
} encoder_kind;

typedef struct {
    const char *name, *title;
    const char *pipeline, *inpainting_pipeline; // diffusers' classes
    const char *index_settings;                 // a JSON object: the rest of its model_index.json

    encoder_kind encoders[TEXT_ENCODERS];
    int clip_skip;
    bool raw_states;   // the context is the encoders' states side by side, with no final LayerNorm
    int absent_layers; // its diffusers folders leave this many out at the encoder's end
    int time_id_count;
    time_id time_ids[MAX_TIME_IDS];
    bool upscales; // its UNet takes a small picture, and that picture's noise level as a class label

    // The rest stands in for the configs that a single file lacks.
    int heads, head_width; // the UNet has one of them fixed
    int side, v_side;      // of its pictures; the second, unless it is 0, where the model predicts v
    int pixels_per_cell;
    double latent_scale, beta_start, beta_end;
    const char *prediction; // NULL if its files come in both kinds
} family;

enum { FAMILY_SD1, FAMILY_SD2, FAMILY_SDXL, FAMILY_REFINER, FAMILY_UPSCALER, FAMILY_COUNT };
extern const family FAMILIES[FAMILY_COUNT];

// NULL if there is none of that name.
const family *family_named(const char *name);
// Goes by the configs of the UNet (or a ControlNet) and the text encoders, or checks that they suit the family that is
// `asked` for.
const family *family_detect(const document_set *documents, const family *asked, gesso_error *err);
// For an add-on, from the width of the text states that it works with. NULL if that is none of the published ones.
const family *family_of_text_width(int64_t width);

// Whether a UNet of this config might predict either the noise or v.
bool family_leaves_prediction_open(const family *f, const json_t *unet);

// The family's usual documents.
json_t *family_index(const family *f, bool inpainting);
json_t *family_scheduler(const family *f);
json_t *family_low_res_scheduler(const family *f);
