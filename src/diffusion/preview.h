// Small pictures from a linear map of the latents. The map is fitted to the model's own VAE, so any model has one.
#pragma once

#include "imaging/resample.h"
#include "models/model.h"
#include "runtime/session.h"

enum { MAX_PREVIEW_CHANNELS = 32 };

typedef struct {
    bool fitted;
    float weights[MAX_PREVIEW_CHANNELS + 1][RGB]; // a row for each channel, and then the offsets
} previewer;

bool can_preview(const model *m);
bool preview_fit(previewer *p, const model *m, session *s, gesso_error *err);
// An RGB pixel for each cell.
void preview_draw(const previewer *p, const planes *latents, uint8_t *pixels);
