// The stage that turns latents into pixels, whole or in tiles.
#pragma once

#include "imaging/resample.h"
#include "models/model.h"
#include "runtime/session.h"

typedef struct {
    const vae_config *vae;
    const network *whole;
    network trunk, crown; // its two halves, for tiles: see vae.h
    session *session;
    const observer *observer;
} decoder;

void decoder_describe(decoder *d, const model *m, session *s, const observer *o);
// Checks that the latents can be decoded. Sets *tiled if the whole picture would not fit in memory, and clears it if
// the picture is no larger than a tile.
bool decode_check(const decoder *d, const shape *latents, bool *tiled, gesso_error *err);
// Takes the UNet's latents, and makes an RGB picture.
bool decode(const decoder *d, const planes *latents, bool tiled, raster *out, gesso_error *err);
