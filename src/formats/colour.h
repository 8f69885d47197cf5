// Bringing a picture's colours into sRGB, which is what the models were trained on. Like a viewer, these pass over a
// profile that is damaged or that is for another kind of picture.
#pragma once

#include "imaging/raster.h"

typedef struct {
    double white[2], red[2], green[2], blue[2]; // CIE x and y
} chromaticities;

// In place. The ICC profile may be empty.
void colour_from_profile(const raster *picture, bytes profile);
void colour_from_primaries(const raster *picture, const chromaticities *c);
// From CMYK as JPEG files have it, where 0 is full ink.
bool colour_from_inks(const raster *inks, bytes profile, raster *out, gesso_error *err);
