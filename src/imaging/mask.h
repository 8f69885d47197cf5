// Masks: grey pictures in which white marks what is to be repainted.
#pragma once

#include "imaging/raster.h"

// Where a mask has to be all or nothing.
static inline bool is_marked(uint8_t level) {
    return level > WHITE / 2;
}

// From the picture's brightness over black, or from its transparency.
bool mask_from_picture(const raster *picture, bool by_alpha, bool inverted, raster *out, gesso_error *err);
size_t mask_count_marked(const raster *mask);
bool is_opaque(const raster *picture);

// What holds all of a mask that is not empty, with padding, and is grown toward the proportions of width by height.
region mask_surroundings(const raster *mask, int padding, int width, int height);
// Replaces what the mask covers of an RGB picture with the colours around it, as A1111's "fill" does.
bool mask_fill_in(const raster *picture, const raster *mask, gesso_error *err);
